"""Fuse, blur, train and evaluate, run by hand on imported labels."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

from doan.data.config import AugmentConfig
from doan.model.checkpoint import load_model, read_header
from pipeline.common.paths import MODEL
from pipeline.config.file import load_params
from pipeline.leaks.checks import TrainingFingerprints
from pipeline.project.catalogue import load_study
from pipeline.stages.train.samples import TrainingSamples
from tests.support import make_bank, make_image, make_occluder

BANK = Path("data/bank.h5")


@pytest.mark.parametrize(("stage", "output"), [("fuse", "occlusions"), ("blur", "blur")])
def test_the_seed_decides_the_output(prepared, doan, stage, output):
    path = Path(f"artifacts/{output}.h5")
    first = path.read_bytes()
    doan(stage, "--set", f"{stage}.seed=1")
    assert path.read_bytes() != first
    doan(stage)
    assert path.read_bytes() == first


def test_the_number_of_workers_does_not_change_the_model(prepared, doan):
    models = []
    for workers in (0, 2):
        doan("train", "--workers", workers)
        models.append(Path("artifacts/model.safetensors").read_bytes())
    assert models[0] == models[1]


def test_stale_and_missing_inputs_name_the_stage_to_run(prepared, doan):
    assert "doan train" in doan("evaluate", ok=False)
    doan("train")
    doan("blur", "--set=blur.seed=1")
    assert "another blur.h5. Run `doan train`" in doan("evaluate", ok=False)
    doan("blur")
    make_bank(BANK, [make_occluder(7)])
    assert "doan fuse" in doan("train", ok=False)
    assert "another bank.h5. Run `doan fuse`" in doan("evaluate", ok=False)
    min(Path("data/people/bounding_box_train").iterdir()).unlink()
    doan("ingest")
    assert "doan parse" in doan("fuse", ok=False)


def test_fuse_checks_the_whole_bank(prepared, doan):
    with h5py.File(BANK, "r+") as file:
        file["pixels"][0] ^= 1
    assert "wrong digest" in doan("fuse", ok=False)


def test_an_image_with_nobody_is_counted_and_stays_in_training(project, doan):
    empty = min(Path("data/labels").iterdir())
    Image.new("L", (64, 128)).save(empty)
    doan("ingest")
    assert "Nobody found in 1 of 24" in doan("parse")
    assert json.loads(Path("reports/parsing.json").read_text())["nobody"] == [f"bounding_box_train/{empty.stem}.jpg"]
    doan("fuse")
    doan("blur")
    batch = TrainingSamples(str(BANK), (64, 32), AugmentConfig(occlude=1))[[(0, 0, 0, 0), (1, 0, 0, 1)]]
    assert (batch.labels == 255).flatten(1).float().mean(1).tolist() == [1, 0]


def test_a_plain_baseline_needs_no_bank_and_no_parser(tmp_path, tiny_data, doan, monkeypatch):
    switches = [f"--set={switch}" for switch in load_study("table4").rows["1"].set]
    doan(
        "init",
        tmp_path,
        "--preset=tiny",
        "--train",
        tiny_data / "people",
        "--set=ingest.split.validation=0.3",
        *switches,
    )
    monkeypatch.chdir(tmp_path)
    assert (load_params().segment.photos, load_params().parse.method) == ((), "none")
    for stage in ("ingest", "parse", "fuse", "blur", "train", "evaluate"):
        doan(stage)
    assert list(json.loads(Path("reports/metrics.json").read_text())) == ["validation", "people"]
    assert read_header(MODEL)["people"] == 4


def test_a_fine_tuned_model_starts_from_the_old_one_and_remembers_what_that_saw(prepared, doan, monkeypatch):
    doan("train")
    old, new = MODEL.resolve(), prepared.with_name("new")
    for image in range(24):
        (new / "crops" / str(image % 6)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(make_image(image)).save(new / "crops" / str(image % 6) / f"{image}.png")
        (new / "labels").mkdir(exist_ok=True)
        shutil.copy(min(Path("data/labels").iterdir()), new / "labels" / f"{image}.png")
    settings = ("train.lr=1e-7", "train.epochs=1", "parse.method=png", "parse.labels=labels")
    data = ("--train", new / "crops", "--bank", BANK, "--model", old)
    doan("init", new, "--preset=tiny", *data, *(f"--set={setting}" for setting in settings))
    monkeypatch.chdir(new)
    for stage in ("ingest", "parse", "fuse", "blur", "train", "evaluate"):
        doan(stage)
    before, after = load_model(old), load_model(MODEL)
    assert (before.identity_count, after.identity_count) == (6, 4)
    for name, weight in before.named_parameters():
        if "_neck.classifier" not in name:
            np.testing.assert_allclose(after.get_parameter(name).detach(), weight.detach(), atol=1e-4)
    assert "architecture differs" in doan("train", "--set=train.model.recovery=false", ok=False)
    assert len(TrainingFingerprints.from_checkpoint(MODEL).images) == 24 + 16
