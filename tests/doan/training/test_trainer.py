from copy import deepcopy

import numpy as np
import pytest
import torch

from bank.errors import InputError
from doan import Embedder
from doan.evaluation.metrics import compute_scores
from doan.model.config import ModelConfig
from doan.model.network import DOAN
from doan.retrieval import Split
from doan.runtime.hardware import Hardware
from doan.training.batches import Batch
from doan.training.config import TrainingConfig
from doan.training.trainer import Trainer
from tests.toy import make_toy_batches, make_toy_trainer


@pytest.mark.parametrize("precision", ["fp32", "auto", "fp16"])
def test_training_lowers_all_four_losses(precision):
    history = list(make_toy_trainer(Hardware.choose("cpu", precision)).run(make_toy_batches(18)))
    assert [row["epoch"] for row in history] == [1, 2, 3, 4, 5, 6]
    for name in ("identity", "triplet", "parsing", "recovery"):
        assert history[-1][name] < history[0][name]


def test_divergence_stops_training():
    with pytest.raises(InputError, match="not finite"):
        list(make_toy_trainer(Hardware.choose("cpu", "fp32"), lr=1e30).run(make_toy_batches(18)))


def test_a_trained_model_beats_chance_and_its_untrained_self_on_new_identities():
    rng = np.random.default_rng(0)
    identity_colours = rng.uniform(60, 195, (48, 2, 1, 3))  # a top and trousers

    def draw_images(identities):
        """Each image has its identity's colours in the middle, between random background colours."""
        images = rng.uniform(0, 255, (len(identities), 2, 4, 3))
        images[:, :, 1:3] = identity_colours[identities]
        return images.astype(np.uint8).repeat(32, 1).repeat(8, 2)

    def make_batch():
        identities = rng.choice(32, 8, replace=False).repeat(2)
        images = torch.from_numpy(draw_images(identities))
        labels = torch.zeros(16, 16, 8, dtype=torch.uint8)
        labels[:, :8, 2:6], labels[:, 8:, 2:6] = 2, 4
        return Batch(images, images, labels, torch.from_numpy(identities))

    test_identities = np.arange(32, 48).repeat(3)
    test_images = draw_images(test_identities)
    hardware = Hardware.choose("cpu", "fp32")

    def measure_map(model):
        split = Split(*Embedder(deepcopy(model), hardware)(test_images), test_identities, np.arange(48))
        return compute_scores(split, split).summarize()["mAP"]

    torch.manual_seed(0)
    model = DOAN(ModelConfig("test_resnet", (64, 32)), 5, 32)
    untrained_map = measure_map(model)
    config = TrainingConfig(epochs=1, warmup_epochs=0, optimiser="adamw", lr=0.002)
    list(Trainer(model, 80, config, hardware).run(make_batch() for _ in range(80)))
    assert untrained_map < 30  # chance is about 11
    assert measure_map(model) > 50
