"""The optimiser and its learning-rate schedule."""

import math
from typing import Any

import torch
from torch import nn

from doan.model.network import DOAN
from doan.training.config import TrainingConfig


def compute_learning_rate(step: int, steps_per_epoch: int, config: TrainingConfig) -> float:
    """A linear warm-up, then a cosine decay to zero."""
    step_count = config.epochs * steps_per_epoch
    warmup_step_count = min(config.warmup_epochs * steps_per_epoch, step_count // 2)
    if step < warmup_step_count:
        return config.lr * (step + 1) / warmup_step_count
    progress = (step - warmup_step_count) / (step_count - warmup_step_count)
    return config.lr * (1 + math.cos(math.pi * progress)) / 2


def build_optimiser(model: DOAN, criterion: nn.Module, config: TrainingConfig, scaled: bool) -> torch.optim.Optimizer:
    """Each parameter group has an `lr_factor`. `scaled` says whether a GradScaler drives the optimiser."""
    lr_factors = {"backbone": config.backbone_lr_factor, "decoder": config.decoder_lr_factor}
    modules = {**dict(model.named_children()), "criterion": criterion}
    groups: list[dict[str, Any]] = [
        {"params": module.parameters(), "lr_factor": lr_factors.get(name, 1)} for name, module in modules.items()
    ]
    if config.optimiser == "adamw":
        return torch.optim.AdamW(groups, betas=(config.momentum, 0.999), weight_decay=config.weight_decay, fused=True)
    # Fused SGD leaves its momentum uninitialised when the scaler skips the first step, as it often does.
    return torch.optim.SGD(groups, momentum=config.momentum, weight_decay=config.weight_decay, fused=not scaled)


def set_learning_rate(optimiser: torch.optim.Optimizer, learning_rate: float) -> None:
    for group in optimiser.param_groups:
        group["lr"] = group["lr_factor"] * learning_rate
