import numpy as np
import pytest
import torch

from doan.runtime.hardware import Hardware
from doan.training.config import TrainingConfig
from doan.training.optimiser import compute_learning_rate
from tests.toy import make_toy_batches, make_toy_trainer


def test_the_schedule_warms_up_and_then_follows_a_cosine():
    rates = [compute_learning_rate(step, 10, TrainingConfig(epochs=25)) for step in range(250)]
    optimiser = torch.optim.SGD([torch.zeros(1)], 0.008)
    cosine = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 200)
    assert rates[:50] == pytest.approx(np.linspace(0.008 / 50, 0.008, 50))
    for rate in rates[50:]:
        assert rate == pytest.approx(cosine.get_last_lr()[0])
        optimiser.step()
        cosine.step()


def test_each_weight_moves_by_its_gradient_times_the_learning_rate_and_its_factor():
    settings = {"lr": 0.5, "warmup_epochs": 0, "weight_decay": 0, "backbone_lr_factor": 0.1, "decoder_lr_factor": 7}
    trainer = make_toy_trainer(Hardware.choose("cpu", "fp32"), **settings)
    weights = {name: weight for name, weight in trainer.model.named_parameters() if weight.requires_grad}
    before = {name: weight.detach().clone() for name, weight in weights.items()}
    trainer.take_step(make_toy_batches(1)[0])
    for name, weight in weights.items():
        factor = {"backbone": 0.1, "decoder": 7}.get(name.partition(".")[0], 1)
        torch.testing.assert_close(before[name] - weight.detach(), 0.5 * factor * weight.grad, atol=1e-6, rtol=1e-4)
