import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from bank import Bank
from bank.paste import Placement, compute_occluder_mask, paste
from bank.placer import Placer, PlacerConfig
from tests.support import make_bank, make_image, make_occluder

PERSON = np.zeros((128, 64), bool)
PERSON[4:124, 16:48] = True


@pytest.fixture(scope="module")
def bank(tmp_path_factory):
    return Bank.open(make_bank(tmp_path_factory.mktemp("bank") / "bank.h5"))


@given(st.integers(-40, 120), st.integers(-20, 60), st.booleans())
def test_paste_at_whole_pixels_equals_pillows(top, left, flip):
    rgba = np.random.default_rng(0).integers(256, size=(48, 24, 4), dtype=np.uint8)
    expected, layer = Image.fromarray(make_image(1)), Image.fromarray(rgba[:, ::-1] if flip else rgba)
    expected.paste(layer, (left, top), layer)
    result = paste(make_image(1), rgba, Placement(0, top / 128, left / 64, 48 / 128, 24 / 64, flip))
    assert np.abs(result.astype(int) - expected).max() <= 1


@given(st.integers(64, 900), st.sampled_from([(64, 32), (128, 64), (256, 128)]), st.booleans())
def test_a_placement_covers_its_box_at_any_resolution(side, size, flip):
    rgba = np.full((side, side, 4), 255, np.uint8)
    expected = np.zeros(size, bool)
    expected[size[0] // 4 : size[0] // 2, size[1] // 2 :] = True
    np.testing.assert_array_equal(
        compute_occluder_mask(rgba, Placement(0, 0.25, 0.5, 0.25, 0.75, flip), size), expected
    )


def test_transparent_pixels_leave_no_fringe():
    rgba = make_occluder(0).rgba.copy()
    rgba[..., :3] = np.where(rgba[..., 3:] > 0, 200, 0)
    result = paste(np.full((128, 64, 3), 200, np.uint8), rgba, Placement(0, 0.11, 0.13, 0.77, 0.61, False))
    assert np.abs(result.astype(int) - 200).max() <= 2


@given(st.integers(0, 10**6))
def test_placements_are_plausible_and_leave_the_person_partly_visible(bank, seed):
    placement, mask = Placer(bank, PlacerConfig()).draw(PERSON, np.random.default_rng(seed))
    rgba, label = bank.cutouts[placement.occluder], bank.labels[placement.occluder]
    assert 0 < mask[PERSON].mean() <= 0.6
    assert placement.height * 128 / (placement.width * 64) == pytest.approx(rgba.shape[0] / rgba.shape[1])
    if label == "handbag":  # held by somebody outside the crop
        assert placement.height < 0.5
        assert placement.left <= 0 or placement.left + placement.width >= 1 - 1e-9
    else:  # it stands on the ground
        assert placement.top + placement.height >= 1
    white = np.dstack([np.full_like(rgba[..., :3], 255), rgba[..., 3]])
    drawn = paste(np.zeros((128, 64, 3), np.uint8), white, placement)[..., 0]
    assert (drawn[mask] >= 127).all()
    assert (drawn[~mask] <= 128).all()


def test_the_share_of_people_follows_the_config(bank):
    placer, rng = Placer(bank, PlacerConfig(people=0.8)), np.random.default_rng(0)
    labels = [bank.labels[placer.draw(PERSON, rng)[0].occluder] for _ in range(400)]
    assert labels.count("person") / 400 == pytest.approx(0.8, abs=0.06)


def test_no_placement_is_made_when_none_leaves_the_person_visible(bank):
    one_pixel = np.zeros((128, 64), bool)
    one_pixel[100, 32] = True
    assert Placer(bank, PlacerConfig()).draw(one_pixel, np.random.default_rng(0)) is None
