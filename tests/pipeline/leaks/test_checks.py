import cv2
import numpy as np
import pytest
from PIL import Image

from bank import Bank
from bank.errors import InputError
from bank.records import Origin
from pipeline.inference.own_cutouts import read_cutouts
from pipeline.leaks.checks import TrainingFingerprints, check_bank
from tests.doan.retrieval_builders import save_random_model
from tests.pipeline.leaks.builders import make_dark_image, pack_images, recompress
from tests.support import make_bank, make_image, make_occluder

FRAME = make_image(50, (240, 320))
ALPHA = cv2.ellipse(np.zeros((128, 64), np.uint8), (32, 64), (24, 56), 0, 0, 360, 255, -1)


@pytest.fixture
def test_set(tmp_path):
    crops = [*map(make_image, range(3)), make_dark_image(0), FRAME[50:178, 100:164]]
    return pack_images(tmp_path / "test.h5", crops, frames=[FRAME])


def add_cutout(tmp_path, rgba):
    Image.fromarray(rgba).save(tmp_path / "cutout.png")
    cutouts = read_cutouts([tmp_path / "cutout.png"], "person", Origin("own", "", {}, {}), 256)
    return Bank.open(make_bank(tmp_path / "bank.h5", list(cutouts)))


def mask_frame():
    alpha = np.zeros(FRAME.shape[:2], np.uint8)
    alpha[50:178, 100:164] = ALPHA
    return np.dstack([FRAME, alpha])


@pytest.mark.parametrize(
    ("photograph", "name"),
    [
        (recompress(make_image(1), 80, 1.5), "1.png"),
        (make_dark_image(0), "3.png"),
        (FRAME, "a video frame"),
        (recompress(FRAME, 90, 0.5), "a video frame"),
    ],
    ids=["crop", "dark crop", "frame", "resized frame"],
)
def test_a_bank_cut_from_a_test_crop_or_frame_is_refused(tmp_path, test_set, photograph, name):
    bank = Bank.open(make_bank(tmp_path / "bank.h5", [make_occluder(20), make_occluder(21, photo=photograph)]))
    with pytest.raises(InputError, match=f":\n  photo-21.jpg = {name}$"):
        check_bank(bank, "site", test_set)


@pytest.mark.parametrize(
    ("rgba", "name"),
    [
        (np.dstack([make_image(2), ALPHA]), "2.png"),
        (np.dstack([make_image(2), ALPHA])[9:120, 9:56], "2.png"),
        (cv2.resize(np.dstack([recompress(make_image(2), 90), ALPHA]), (192, 384)), "2.png"),
        (mask_frame(), "4.png"),
    ],
    ids=["masked", "trimmed", "resized", "frame"],
)
def test_a_masked_test_image_from_bank_add_is_refused(tmp_path, test_set, rgba, name):
    with pytest.raises(InputError, match=f"cutout.png = {name}"):
        check_bank(add_cutout(tmp_path, rgba), "site", test_set)


@pytest.mark.parametrize("rgb", [make_image(9), make_dark_image(1), np.full((128, 64, 3), 1, np.uint8)])
def test_unrelated_dark_and_flat_occluders_are_no_leak(tmp_path, test_set, rgb):
    on_large_canvas = np.pad(np.dstack([rgb, ALPHA]), ((400, 400), (600, 600), (0, 0)))
    occluders = [*add_cutout(tmp_path, on_large_canvas), *add_cutout(tmp_path, np.dstack([rgb, ALPHA]))]
    bank = Bank.open(make_bank(tmp_path / "all.h5", [*occluders, make_occluder(20, photo=rgb)]))
    assert check_bank(bank, "site", test_set) is None


def save_fingerprints(tmp_path, images, photographs=(), without=None):
    sources = [make_occluder(20, photo=photograph).source for photograph in photographs]
    arrays = TrainingFingerprints.from_training_data(pack_images(tmp_path / "training.h5", images), sources)._asdict()
    arrays.pop(without, None)
    path = save_random_model(tmp_path / "model.safetensors", backbone="test_resnet", fingerprints=arrays)
    return TrainingFingerprints.from_checkpoint(path)


def test_a_checkpoint_recognises_recompressed_training_images_and_pasted_frames(tmp_path, test_set):
    with pytest.raises(InputError, match=r"(?s)training images too.*:\n  1.png$"):
        save_fingerprints(tmp_path, [make_image(9), recompress(make_image(1))]).check_test_set("site", test_set)
    with pytest.raises(InputError, match="a video frame"):
        save_fingerprints(tmp_path, [make_image(9)], [FRAME]).check_test_set("site", test_set)


def test_a_checkpoint_without_hashes_recognises_exact_copies_and_can_be_merged(tmp_path, test_set):
    old = save_fingerprints(tmp_path, [make_image(2)], without="hashes")
    with pytest.raises(InputError, match=r":\n  2.png$"):
        old.check_test_set("site", test_set)
    with pytest.raises(InputError, match=r":\n  0.png\n  2.png$"):
        old.merge(save_fingerprints(tmp_path, [recompress(make_image(0))])).check_test_set("site", test_set)
