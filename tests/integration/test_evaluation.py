"""Leak checks and robustness curves, through the stages."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

from bank import Bank
from doan.images import read_image
from pipeline.common.paths import MODEL
from pipeline.leaks.checks import TrainingFingerprints
from tests.support import make_bank, make_occluder

BANK = Path("data/bank.h5")


def test_a_bank_cut_from_test_images_is_refused_under_any_name(prepared, doan):
    query = min(Path("data/people/query").iterdir())
    Image.open(query).resize((96, 192)).save("holiday.jpg", quality=80)
    make_bank(BANK, [make_occluder(0), make_occluder(1, photo=read_image(Path("holiday.jpg")))])
    doan("fuse")
    assert f"photo-1.jpg = query/{query.name}" in doan("train", ok=False)
    assert not Path("artifacts/model.safetensors").exists()

    Path("artifacts/tests/people.h5").unlink()  # as if the test set were added after training
    doan("train")
    doan("ingest")
    assert "cut from images of the test set people" in doan("evaluate", ok=False)


def test_a_test_image_that_joined_training_later_is_refused(prepared, doan):
    Image.open(min(Path("data/people/query").iterdir())).save("data/people/bounding_box_train/0001_c1_9.png")
    shutil.copy(min(Path("data/labels").iterdir()), "data/labels/0001_c1_9.png")
    for command in (["ingest", "--train"], ["parse"], ["fuse"], ["blur"]):
        doan(*command)
    assert "training images too" in doan("train", ok=False)
    assert "training images too" in doan("ingest", ok=False)


def test_robustness_uses_only_occluders_that_training_never_pasted(prepared, doan):
    command = ("evaluate", f"--set=evaluate.robustness={BANK}")
    doan("train")
    assert "raise fuse.held_out" in doan(*command, ok=False)
    doan("fuse", "--set=fuse.held_out=0.5")
    doan("train")
    with h5py.File("artifacts/occlusions.h5") as file:
        pasted = set(file["placements"]["occluder"].ravel()) - {-1}
    assert len(pasted) == 2
    assert (
        set(np.flatnonzero(TrainingFingerprints.from_checkpoint(MODEL).find_unseen_cutouts(Bank.open(BANK))))
        == {0, 1, 2, 3} - pasted
    )

    doan(*command)
    clean_map = json.loads(Path("reports/metrics.json").read_text())["people"]["mAP"]
    for change in ("occlusion", "blur"):
        curve = np.genfromtxt(f"reports/robustness/people-{change}.csv", delimiter=",", names=True)
        assert len(curve) == 7
        assert (np.diff(curve["percent"]) > 0).all()
        assert curve["mAP"][0] == pytest.approx(clean_map, abs=1e-4)
        assert len(set(curve["mAP"])) > 3
