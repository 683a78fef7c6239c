"""Two gloo processes against one."""

import socket
import sys
from pathlib import Path

import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

from doan.model.checkpoint import load_model, read_header
from doan.runtime.distributed import get_rank, get_world_size
from doan.runtime.hardware import Hardware
from doan.training.batches import Batch
from pipeline.common import paths
from tests.support import ROOT, make_image, run_command
from tests.toy import make_toy_batches, make_toy_trainer

CALIBRATED = "--set=train.model.calibrate=true"
TWO_PROCESSES = "--set=launch.processes=2"


def compute_gradients():
    """Of this process's shard of one batch, with batch normalisation and drop-path frozen."""
    trainer = make_toy_trainer(Hardware.choose("cpu", "fp32"), drop_path=0, margin=50)
    trainer.model.eval()
    trainer.take_step(Batch(*(rows[get_rank() :: get_world_size()] for rows in make_toy_batches(1)[0])))
    return {name: weight.grad.clone() for name, weight in trainer.model.named_parameters() if weight.requires_grad}


def test_two_processes_give_one_processs_gradients(tmp_path):
    """Each holds one image of each person, so the triplets exist only across them. One has the unlabelled image."""
    run_command(
        "torchrun",
        "--standalone",
        "--nproc-per-node=2",
        "-m",
        "tests.integration.test_processes",
        tmp_path / "two",
        cwd=ROOT,
    )
    torch.testing.assert_close(load_file(tmp_path / "two"), compute_gradients(), rtol=1e-4, atol=1e-5)


def test_a_parameter_distributes_training_and_a_batch_that_does_not_divide_is_refused(prepared, doan, monkeypatch):
    assert run_command("doan", "train", TWO_PROCESSES, CALIBRATED, cwd=prepared).count("Training resnet18") == 1
    assert load_model(paths.MODEL).calibration.any()
    assert [row["epoch"] for row in read_header(paths.MODEL)["provenance"]["losses"]] == [1, 2]
    monkeypatch.setattr("doan.training.batches.get_world_size", lambda: 3)
    assert "cannot take equal shares" in doan("train", ok=False)


@pytest.mark.parametrize("command", ["segment", "parse", "evaluate", "embed"])
def test_shards_give_the_same_bytes(prepared, doan, yolo_weights, command):
    """Each gets three chunks, so that one process has none in the last round."""
    if command == "segment":
        Path("data/photos").mkdir()
        for seed in range(260):
            Image.fromarray(make_image(seed, (16, 16) if seed % 37 else (200, 160))).save(f"data/photos/{seed:03}.png")
        settings = ("method=yolo", f"yolo={yolo_weights}", "photos=[photos]", "classes=[person]", "min_size=45")
        output, arguments, parallel_option = (
            paths.BANK,
            [f"--set=segment.{setting}" for setting in settings],
            TWO_PROCESSES,
        )
    elif command == "parse":
        output, arguments, parallel_option = paths.PARSING, (), TWO_PROCESSES
        for seed in range(500):
            Image.fromarray(make_image(seed, (16, 8))).save(f"data/people/bounding_box_train/0001_c1_{seed}.png")
            Image.fromarray(make_image(seed, (16, 8))[..., 0] // 43).save(f"data/labels/0001_c1_{seed}.png")
    else:
        output, arguments, parallel_option = paths.METRICS, (), TWO_PROCESSES
        doan("train", "--set=train.model.size=[32, 32]")
        for seed in range(1030):
            Image.fromarray(make_image(seed, (16, 8))).save(f"data/people/bounding_box_test/0007_c1_{seed}.png")
    if command == "embed":
        output, parallel_option = Path("a.npz"), "--processes=2"
        arguments = (paths.MODEL, "data/people", "-o", output)
    doan("ingest")
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    doan(command, *arguments)
    torch.set_num_threads(thread_count)
    single_process_bytes = output.read_bytes()
    output.unlink()
    run_command("doan", command, *arguments, parallel_option, cwd=prepared, env={"OMP_NUM_THREADS": "1"})
    assert output.read_bytes() == single_process_bytes


def test_a_node_whose_peer_never_starts_gets_a_message(prepared):
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        port = listener.getsockname()[1]
    settings = ("nodes=2", f"rendezvous=127.0.0.1:{port}", "timeout=2")
    output = run_command("doan", "train", *(f"--set=launch.{setting}" for setting in settings), cwd=prepared, ok=False)
    assert "launch.timeout (2 seconds)" in output


if __name__ == "__main__":
    torch.distributed.init_process_group("gloo")
    gradients = compute_gradients()
    if not get_rank():
        save_file(gradients, sys.argv[1])
    torch.distributed.destroy_process_group()
