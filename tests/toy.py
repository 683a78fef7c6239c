"""A very small model and its batches."""

import numpy as np
import torch

from doan.model.config import ModelConfig
from doan.model.network import DOAN
from doan.parts import UNLABELLED
from doan.training.batches import Batch
from doan.training.config import TrainingConfig
from doan.training.trainer import Trainer
from tests.support import make_image


def make_toy_batches(count):
    images = torch.from_numpy(np.stack([make_image(seed, (64, 32)) for seed in range(8)]))
    labels = (torch.arange(16)[:, None] // 3).repeat(8, 1, 8).to(torch.uint8)
    labels[0] = UNLABELLED
    return [Batch(images, images, labels, torch.arange(8) // 2)] * count


def make_toy_trainer(hardware, state_file=None, backbone="test_resnet", drop_path=0.1, **settings):
    """Its epochs have three steps."""
    torch.manual_seed(0)
    config = TrainingConfig(**{"epochs": 6, "warmup_epochs": 1, "lr": 0.01, **settings})
    return Trainer(DOAN(ModelConfig(backbone, (64, 32), drop_path=drop_path), 5, 4), 3, config, hardware, state_file)
