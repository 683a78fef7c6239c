import h5py
import numpy as np
import pytest
from PIL import Image

from benchmarks import parsing
from tests.support import make_image


@pytest.mark.parametrize("parser", ["self-supervised", "pose"])
def test_parsers_match_the_garment_labels_of_real_people(real_data, request, parser):
    """On 29 crops, which score up to 0.05 under the whole set. `benchmarks.parsing` uses all of them."""
    overrides = []
    if parser != "self-supervised":
        weights = request.getfixturevalue("pose_weights")
        overrides = ["parse.method=pose", f"parse.pose={weights}", "parse.parts=8"]
    scores = parsing.score_parser(real_data / "parsing-truth", overrides, step=7)
    assert scores.pop("silhouette") >= 0.9
    assert min(scores.values()) >= 0.82, scores  # fixed stripes get 0.73


def test_pose_finds_nobody_in_an_empty_crop(tmp_path, real_data, pose_weights):
    Image.fromarray(make_image(0)).save(tmp_path / "empty.png")
    crops = [tmp_path / "empty.png", real_data / "parsing-truth" / "images" / "0001.jpg"]
    label_maps, _ = parsing.parse_crops(crops, ["parse.method=pose", f"parse.pose={pose_weights}", "parse.tile=128"])
    assert [labels.any() for labels in label_maps] == [False, True]


def test_self_supervised_parts_are_ordered_from_head_to_feet(checkout):
    with h5py.File(checkout / "artifacts" / "parsing.h5") as file:
        assert file["labels"].dtype == np.uint8
        labels = file["labels"][()]
    heights = [np.nonzero(labels == part)[1].mean() for part in range(1, 6)]
    assert heights == sorted(heights)
    assert 0.15 < (labels > 0).mean() < 0.5
