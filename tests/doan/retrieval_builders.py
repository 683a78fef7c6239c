"""Random embeddings and models for the tests of inference and evaluation."""

import numpy as np
import torch

from doan.model.checkpoint import save_model
from doan.model.config import ModelConfig
from doan.model.network import DOAN
from doan.retrieval import Split
from tests.support import make_image


def make_random_split(rng, count):
    visible = rng.random((count, 4)) < 0.6
    visible[:, 0] = True
    return Split(rng.normal(size=(count, 4, 3)), visible, rng.integers(4, size=count), rng.integers(3, size=count))


def save_random_model(path, seed=0, backbone="resnet18", provenance=None, fingerprints=None):
    torch.manual_seed(seed)
    model = DOAN(ModelConfig(backbone, (64, 32)), 5, 3)
    model(torch.from_numpy(np.stack([make_image(n, (64, 32)) for n in range(8)])))  # updates the batch norm statistics
    save_model(model, path, provenance or {}, fingerprints or {})
    return path
