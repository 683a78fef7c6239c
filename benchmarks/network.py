"""Swin-B at 256x128 with K=8 and random weights, against the literal model at the same precision."""

from functools import partial

import numpy as np
import torch
from torch.nn import functional as F

from benchmarks.literal import LiteralDOAN
from benchmarks.timing import (
    Figures,
    Work,
    compare_speeds,
    measure_peak_gib,
    measure_seconds,
    measure_share_of_peak,
    run_in_new_process,
)
from doan.embedder import Embedder
from doan.model.config import ModelConfig
from doan.model.network import DOAN
from doan.runtime.hardware import Hardware
from doan.training.batches import Batch
from doan.training.config import TrainingConfig
from doan.training.criterion import Criterion
from doan.training.trainer import Trainer

PART_COUNT, IDENTITY_COUNT = 8, 702
LITERAL_CONFIG = ModelConfig(window=7)


def measure_train_step() -> Figures:
    hardware = Hardware.choose()
    on_gpu = hardware.device.type == "cuda"
    small, large = (16, 64) if on_gpu else (8, 16)  # a CPU's literal step of 64 would take over 20 GiB
    memory = {variant: sum(measure_peak_gib(_prepare_step, variant, large)) for variant in ("ours", "backbone")}
    figures = {
        n: compare_speeds(_prepare_step("ours", n), _prepare_step("literal", n), n, *((20, 5) if on_gpu else (3, 1)))
        for n in (small, large)
    }
    if not on_gpu:
        figures[large]["ratio_to_untuned_memory"] = figures[large]["per_second"] / run_in_new_process(
            _measure_literal_rate, large
        )
    return figures[large] | {
        "share_of_peak": measure_share_of_peak(_prepare_step("ours", large), hardware),
        "small": figures[small],
        "peak_gib": memory["ours"],
        "heads_over_backbone_memory": memory["ours"] / memory["backbone"] - 1,
    }


def measure_embed() -> Figures:
    hardware = Hardware.choose()
    embedder = Embedder(DOAN(ModelConfig(), PART_COUNT, IDENTITY_COUNT), hardware)
    literal = LiteralDOAN(LITERAL_CONFIG, PART_COUNT, IDENTITY_COUNT).to(hardware.device).eval()

    @torch.inference_mode()
    def forward(images: torch.Tensor) -> None:
        for batch in images.split(64 if hardware.device.type == "cuda" else 16):
            with hardware.autocast():
                literal(batch.to(hardware.device)).parts.cpu()

    small_images, large_images = (
        make_batch(count).images for count in (4, 1024 if hardware.device.type == "cuda" else 32)
    )
    small, large = (
        compare_speeds(partial(embedder, images.numpy()), partial(forward, images), len(images))
        for images in (small_images, large_images)
    )
    return large | {
        "share_of_peak": measure_share_of_peak(partial(embedder, large_images.numpy()), hardware),
        "small": small,
    }


def _measure_literal_rate(size: int) -> float:
    step = _prepare_step("literal", size)
    return size / min(measure_seconds(step) for _ in range(2))


def make_batch(size: int) -> Batch:
    rng = np.random.default_rng(0)
    images = torch.from_numpy(rng.integers(256, size=(size, *LITERAL_CONFIG.size, 3), dtype=np.uint8))
    labels = torch.from_numpy(rng.integers(PART_COUNT + 1, size=(size, 64, 32), dtype=np.uint8))
    return Batch(images, images, labels, torch.arange(size) // 4)


def _prepare_step(variant: str, size: int) -> Work:
    """One update of our model, of the literal one, or of our backbone alone."""
    hardware, config = Hardware.choose(), TrainingConfig()
    batch = Batch(*(tensor.to(hardware.device) for tensor in make_batch(size)))
    if variant == "ours":
        trainer = Trainer(DOAN(ModelConfig(), PART_COUNT, IDENTITY_COUNT), 100, config, hardware)
        return _warm_up(partial(trainer.take_step, batch))
    model = (
        LiteralDOAN(LITERAL_CONFIG, PART_COUNT, IDENTITY_COUNT)
        if variant == "literal"
        else DOAN(ModelConfig(), PART_COUNT, IDENTITY_COUNT)
    )
    if variant == "backbone":
        model.backbone.optimize_for_device(hardware)
    optimiser = torch.optim.SGD(model.to(hardware.device).parameters(), 1e-5, config.momentum, weight_decay=1e-4)

    criterion = Criterion(config)

    def step() -> None:
        optimiser.zero_grad()
        with hardware.autocast():
            outputs = model(batch.images) if variant == "literal" else model.backbone(model.normalise(batch.images))
        if variant == "literal":
            terms = criterion(outputs, batch, model.normalise(batch.clean))
            torch.stack(list(terms.values())).sum().backward()
        else:
            F.cross_entropy(outputs.summary.float(), batch.identity_labels).backward()
        optimiser.step()

    return _warm_up(step)


def _warm_up(step: Work) -> Work:
    step()  # the optimiser makes its buffers
    return step
