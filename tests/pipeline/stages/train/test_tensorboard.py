import json
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from doan.model.checkpoint import load_model
from pipeline.common import paths
from pipeline.stages.train.tensorboard import LOG_DIRECTORY, log_to_tensorboard
from tests.support import replace_in

RECORD = {"settings": {"model": {"backbone": "resnet18"}, "lr": 0.001, "epochs": 4, "seed": 7}}


def read_scalars(tag):
    (run_directory,) = LOG_DIRECTORY.iterdir()
    return [(event.step, event.value) for event in EventAccumulator(str(run_directory)).Reload().Scalars(tag)]


def test_validation_scores_equal_evaluates_and_leave_the_model_unchanged(project, doan):
    replace_in(Path("params.yaml"), "validation: 0.0", "validation: 0.3")
    for stage in ("ingest", "parse", "fuse", "blur"):
        doan(stage)
    doan("train", "--set=train.validate_every=1")
    assert [epoch for epoch, _ in read_scalars("validation/rank1")] == [1, 2]
    logged_map = read_scalars("validation/mAP")[-1][1]
    doan("evaluate")
    assert logged_map == pytest.approx(json.loads(paths.METRICS.read_text())["validation"]["mAP"], abs=1e-4)

    validated = load_model(paths.MODEL).state_dict()
    doan("train")
    assert all(tensor.equal(validated[name]) for name, tensor in load_model(paths.MODEL).state_dict().items())


def test_a_resumed_run_keeps_the_earlier_epochs_under_one_readable_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    epochs = [{"epoch": epoch, "total": 1 / epoch} for epoch in (1, 2, 3, 4)]
    list(log_to_tensorboard(epochs[:2], RECORD, "code", 0, lambda epoch: {"mAP": 10}))
    assert list(log_to_tensorboard(epochs, RECORD, "code", 2, lambda epoch: {"mAP": 20})) == epochs
    assert read_scalars("validation/mAP") == [(1, 10), (2, 10), (3, 20), (4, 20)]
    assert next(LOG_DIRECTORY.iterdir()).name.startswith("resnet18-lr0.001-4ep-seed7-")
