import pickle

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader

from doan.transforms import RandomMotionBlur, RandomOccluder
from tests.support import make_bank, make_image


class RepeatedImageDataset:
    def __init__(self, transform):
        self.transform = transform

    def __len__(self):
        return 8

    def __getitem__(self, _):
        return self.transform(make_image(0))


@pytest.mark.parametrize("kind", ["occluder", "blur"])
def test_transforms_follow_torchs_seed_and_differ_between_workers_and_epochs(tmp_path, kind):
    def build_transform(p):
        return RandomOccluder(make_bank(tmp_path / "bank.h5"), p) if kind == "occluder" else RandomMotionBlur(p)

    transform, image = pickle.loads(pickle.dumps(build_transform(1))), make_image(0)
    results = []
    for source in (image, Image.fromarray(image)):
        torch.manual_seed(0)
        results.append(transform(source))
    assert isinstance(results[1], Image.Image)
    np.testing.assert_array_equal(*results)
    np.testing.assert_array_equal(image, make_image(0))
    assert 0 < (results[0] != image).any(2).mean() < 0.8
    np.testing.assert_array_equal(build_transform(0)(image), image)
    loader = DataLoader(RepeatedImageDataset(transform), None, num_workers=2)
    assert len({sample.numpy().tobytes() for _ in range(2) for sample in loader}) == 16
