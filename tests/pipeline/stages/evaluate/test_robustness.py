import numpy as np
import pytest

from bank import Bank
from bank.placer import make_default_silhouette
from pipeline.stages.evaluate.robustness import BLUR_PERCENTS, OCCLUSION_PERCENTS, QueryOccluder, blur_horizontally
from tests.support import make_bank, make_occluder


@pytest.mark.parametrize("percent", OCCLUSION_PERCENTS)
def test_each_level_hides_its_share_of_the_person_with_usable_cutouts_only(tmp_path, percent):
    cutouts = [make_occluder(0), make_occluder(1, "car", (60, 140)), make_occluder(2)]
    for cutout, colour in zip(cutouts, [(255, 0, 0), (255, 0, 0), (0, 255, 0)], strict=True):
        cutout.rgba[..., :3] = colour
    bank = Bank.open(make_bank(tmp_path / "bank.h5", cutouts))
    query_occluder = QueryOccluder(bank, np.array([True, True, False]), percent)
    images = np.stack(list(query_occluder.occlude_images(np.zeros((20, 128, 64, 3), np.uint8))))
    silhouette = make_default_silhouette().repeat(2, 0).repeat(2, 1)
    measured_percents = 100 * images[:, silhouette, 0].mean(1) / 255
    np.testing.assert_allclose(query_occluder.hidden_percents, measured_percents, atol=2)
    assert measured_percents.mean() == pytest.approx(percent, abs=4)
    assert not images[..., 1].any()


@pytest.mark.parametrize("width", [64, 200])
@pytest.mark.parametrize("percent", BLUR_PERCENTS)
def test_blur_spreads_a_point_horizontally_over_its_length(percent, width):
    image = np.zeros((5, width, 3), np.float32)
    image[2, width // 2] = 1
    blurred = blur_horizontally(image, percent)[..., 0]
    assert blurred[2].sum() == pytest.approx(1, abs=1e-4)
    assert np.abs(np.delete(blurred, 2, 0)).max() < 1e-6
    assert 1 / blurred.max() == pytest.approx(percent / 100 * width, rel=1e-3)
    assert blurred[2] @ np.arange(width) == pytest.approx(width // 2, abs=0.01)
