"""What the two CPU-specific optimisations gain: oneDNN's linear layers, and glibc's allocator settings.

Each variant runs in a new process, because the allocator settings cannot be undone.
"""

import statistics
from functools import partial
from unittest.mock import patch

from benchmarks.network import IDENTITY_COUNT, PART_COUNT, make_batch
from benchmarks.timing import Figures, Work, measure_seconds, run_in_new_process
from doan.embedder import Embedder
from doan.model.config import ModelConfig
from doan.model.network import DOAN
from doan.runtime.hardware import Hardware
from doan.training.config import TrainingConfig
from doan.training.trainer import Trainer
from pipeline.execution import process

CONFIG = ModelConfig("swin_tiny_patch4_window7_224")
BATCH_SIZE = 8
ROUND_COUNT = 2


def measure_cpu_tuning() -> Figures:
    """For a training step and for embedding, the time without each optimisation over the time with both."""
    variants = {"both": (True, True), "onednn_linear": (False, True), "allocator": (True, False)}
    rounds = [
        {name: run_in_new_process(_measure_variant, *switches) for name, switches in variants.items()}
        for _ in range(ROUND_COUNT)
    ]
    return {
        f"{name}_{task}_ratio": statistics.median(times[name][task] / times["both"][task] for times in rounds)
        for name in ("onednn_linear", "allocator")
        for task in ("train", "embed")
    }


def _measure_variant(onednn_linear: bool, tuned_allocator: bool) -> dict[str, float]:
    if tuned_allocator:
        process.configure_process()
    hardware = Hardware.choose("cpu")
    batch = make_batch(BATCH_SIZE)
    trainer = Trainer(DOAN(CONFIG, PART_COUNT, IDENTITY_COUNT), 100, TrainingConfig(), hardware)
    embedder = Embedder(DOAN(CONFIG, PART_COUNT, IDENTITY_COUNT), hardware)
    tasks: dict[str, Work] = {
        "train": partial(trainer.take_step, batch),
        "embed": partial(embedder, batch.images.numpy()),
    }
    with patch("doan.runtime.linear.USE_ONEDNN", onednn_linear):
        return {name: min(measure_seconds(task) for _ in range(3)) for name, task in tasks.items()}
