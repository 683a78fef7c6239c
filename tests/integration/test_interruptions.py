"""Kills, signals, full disks and runs that overlap."""

import contextlib
import itertools
import os
import random
import resource
import shutil
import signal
import subprocess
import time
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
import torch
from PIL import Image

from doan.model.checkpoint import load_model
from doan.runtime.hardware import Hardware
from doan.training import criterion
from doan.training import trainer as training
from pipeline.common import paths
from pipeline.execution.locks import acquire_stage_lock
from pipeline.execution.staleness import compute_provenance
from pipeline.models.detectors.yolo import YoloSeg
from pipeline.stages.parse.imported import ImportedLabels
from tests.support import make_environment, make_image, run_command, run_repro
from tests.toy import make_toy_batches, make_toy_trainer


class Killed(Exception):
    pass


@contextlib.contextmanager
def record_calls(owner, name, fail_at=None):
    """Yield the list of calls of a method, and raise `Killed` in the call whose number is `fail_at`."""
    original, calls = getattr(owner, name), []

    def record_call(*arguments):
        calls.append(arguments)
        if len(calls) == fail_at:
            raise Killed
        return original(*arguments)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed) if fail_at else contextlib.nullcontext():
        patch.setattr(owner, name, record_call)
        yield calls


def read_outputs(directory):
    files = [*directory.glob("artifacts/**/*.*"), *directory.glob("reports/*.*")]
    return {path.relative_to(directory): path.read_bytes() for path in files if path.is_file()}


@pytest.mark.parametrize(("optimiser", "precision"), [("sgd", "fp32"), ("adamw", "auto"), ("sgd", "fp16")])
def test_training_resumes_from_any_step_to_the_same_weights(tmp_path, monkeypatch, optimiser, precision):
    monkeypatch.setattr(training, "SAVE_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(training, "MAX_SAVE_TIME_SHARE", 1e9)
    options = {"hardware": Hardware.choose("cpu", precision), "optimiser": optimiser, "epochs": 3}
    uninterrupted = make_toy_trainer(**options)
    history = list(uninterrupted.run(make_toy_batches(9)))
    for start, stop in ((0, 1), (1, 3), (3, 8), (8, 9)):
        trainer = make_toy_trainer(state_file=tmp_path / "state", **options)
        assert trainer.step == start
        resumed = list(trainer.run(make_toy_batches(9)[start:stop]))
    assert resumed == history
    torch.testing.assert_close(trainer.model.state_dict(), uninterrupted.model.state_dict(), rtol=0, atol=0)


def test_train_resumes_only_its_own_state(prepared, doan, monkeypatch):
    doan("train")
    uninterrupted = read_outputs(prepared)
    with record_calls(training.Trainer, "take_step", fail_at=2):
        doan("train")
    for other in ("--set=train.lr=0.001", "--set=train.precision=fp16"):
        with record_calls(training.Trainer, "take_step", fail_at=1) as calls:
            doan("train", other)
        assert calls[0][0].step == 0
    with monkeypatch.context() as patch, record_calls(training.Trainer, "take_step", fail_at=1) as calls:
        patch.setattr(
            "pipeline.execution.runner.compute_provenance",
            lambda *a: replace(compute_provenance(*a), code_digest="edited"),
        )
        doan("train")
    assert calls[0][0].step == 0
    doan("blur", "--set=blur.seed=1")
    with record_calls(training.Trainer, "take_step", fail_at=1) as calls:
        doan("train")
    assert calls[0][0].step == 0

    doan("blur")
    assert "Resuming from step 1 of 2" in doan("train")
    assert read_outputs(prepared) == uninterrupted


def test_divergence_names_the_step_and_keeps_the_last_good_model(prepared, doan, monkeypatch):
    original, step_numbers = criterion.compute_parsing_loss, itertools.count(1)

    def diverge_at_third_step(*arguments):
        return original(*arguments) * (torch.inf if next(step_numbers) == 3 else 1)

    monkeypatch.setattr(criterion, "compute_parsing_loss", diverge_at_third_step)
    message = doan("train", "--set=train.epochs=4", ok=False)
    assert "step 3: the loss is not finite (parsing)" in message
    assert f"step 1 is kept as {paths.LAST_GOOD}" in message
    assert all(weight.isfinite().all() for weight in load_model(paths.LAST_GOOD).parameters())
    assert not paths.MODEL.exists()


def test_a_failed_calibration_keeps_the_trained_model(prepared, doan, monkeypatch):
    def fail(*_):
        raise torch.OutOfMemoryError("No memory.")

    monkeypatch.setattr("doan.training.calibration.fit_maps", fail)
    assert f"kept as {paths.LAST_GOOD}" in doan("train", "--set=train.model.calibrate=true", ok=False)
    assert not load_model(paths.LAST_GOOD).calibration.any()
    assert not paths.MODEL.exists()


def test_parse_resumes_from_its_last_chunk(prepared, doan, monkeypatch):
    monkeypatch.setattr("pipeline.stages.parse.stage.CHUNK_SIZE", 5)
    for seed, path in enumerate(Path("data/labels").iterdir()):
        Image.fromarray(make_image(seed)[..., 0] // 43).save(path)
    doan("parse")
    uninterrupted = read_outputs(prepared)
    with record_calls(ImportedLabels, "__call__", fail_at=4):
        doan("parse")
    with record_calls(ImportedLabels, "__call__") as calls:
        doan("parse")
    assert len(calls) == 2
    assert read_outputs(prepared) == uninterrupted


def test_segment_resumes_from_its_last_chunk(project, doan, monkeypatch, yolo_weights):
    monkeypatch.setattr("pipeline.stages.segment.stage.CHUNK_SIZE", 2)
    monkeypatch.setattr("pipeline.stages.segment.boxes.MAX_OCCLUDED_FRACTION", 1)  # these boxes overlap everywhere
    Path("data/photos").mkdir()
    for seed in range(5):
        Image.fromarray(make_image(seed, (200, 160))).save(f"data/photos/{seed}.png")
    settings = ("method=yolo", f"yolo={yolo_weights}", "photos=[photos]", "classes=[person]", "min_size=45")
    command = ("segment", *(f"--set=segment.{setting}" for setting in settings))
    output, uninterrupted = doan(*command), read_outputs(project)
    with record_calls(YoloSeg, "__call__", fail_at=4):
        doan(*command)
    with record_calls(YoloSeg, "__call__") as calls:
        assert doan(*command) == output
    assert len(calls) == 3
    assert read_outputs(project) == uninterrupted


def kill_during_a_stage(skipped_stage_count, delay_seconds):
    """Run `dvc repro`, and kill it `delay_seconds` after a stage starts. Returns whether that killed a stage."""
    options = {"env": make_environment(), "stdout": subprocess.PIPE, "text": True, "start_new_session": True}
    with psutil.Popen(["dvc", "repro"], stderr=subprocess.DEVNULL, **options) as dvc:
        commands = (line for line in dvc.stdout if line.startswith("> ") and "ingest-check" not in line)
        next(itertools.islice(commands, skipped_stage_count, None), None)
        time.sleep(delay_seconds)
        os.killpg(dvc.pid, signal.SIGSTOP)  # so that no stage starts or ends between the next two lines
        stage_was_running = bool(dvc.children())
        os.killpg(dvc.pid, signal.SIGKILL)
    assert dvc.returncode in (0, -signal.SIGKILL)
    return stage_was_running


def test_kills_at_random_moments_change_nothing(project, tmp_path):
    """Set DOAN_TEST_KILLS for more attempts."""
    reference = shutil.copytree(project, tmp_path / "reference", symlinks=True)
    start_time = time.monotonic()
    stage_count = len(run_repro(reference))
    mean_seconds, rng = (time.monotonic() - start_time) / stage_count, random.Random(0)
    attempt_count = int(os.environ.get("DOAN_TEST_KILLS", 3))
    kills = [kill_during_a_stage(rng.randint(0, 2), rng.uniform(0, mean_seconds)) for _ in range(attempt_count)]
    assert any(kills)
    run_repro(project)
    finished_outputs = {path: data for path, data in read_outputs(project).items() if ".progress" not in path.parts}
    assert finished_outputs == read_outputs(reference)


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_a_write_cleanly(prepared, signal_number):
    before = read_outputs(prepared)
    with subprocess.Popen(
        ["doan", "fuse", "--set=fuse.placements=256"],
        env=make_environment(),
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as stage:
        while stage.poll() is None and not list(paths.ARTIFACTS.glob("*.partial")):
            time.sleep(0.005)
        stage.send_signal(signal_number)
        output = stage.communicate()[1]
    assert stage.returncode == 128 + signal_number
    assert "Stopped" in output
    assert "Traceback" not in output
    assert read_outputs(prepared) == before


def test_a_full_disk_is_named_and_changes_no_output(prepared, doan):
    before, limits = read_outputs(prepared), resource.getrlimit(resource.RLIMIT_FSIZE)
    for stage in ("ingest", "parse", "fuse", "blur", "train"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
        try:
            message = doan(stage, ok=False)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert message.startswith("Error: artifacts/")
        assert "Make room" in message
        assert read_outputs(prepared) == before


def test_a_stage_does_not_run_twice_at_once(prepared, doan):
    with acquire_stage_lock("blur"):
        assert "already running" in run_command("doan", "blur", cwd=prepared, ok=False)
        doan("fuse")
    doan("blur")


def test_a_killed_sweeps_settings_are_not_taken_for_the_users(prepared, doan):
    shutil.copy("params.yaml", "params.before-sweep.yaml")
    for command in ("ingest-check", "blur", "sweep"):
        assert "mv params.before-sweep.yaml params.yaml" in doan(command, ok=False)
