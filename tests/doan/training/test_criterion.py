import pytest
import torch
from torch import nn

from doan.model.config import ModelConfig
from doan.model.network import DOAN
from doan.runtime.hardware import Hardware
from doan.training.config import TrainingConfig
from doan.training.criterion import Criterion, WeightedLoss
from doan.training.trainer import Trainer
from tests.toy import make_toy_batches

CONFIG = TrainingConfig(epochs=2, warmup_epochs=0, lr=0.1, weight_decay=0)


class ConstantHead(nn.Module):
    def __init__(self):
        super().__init__()
        self.value = nn.Parameter(torch.tensor(3.0))

    def forward(self, outputs):
        return self.value


class SquaredHeadLoss(nn.Module):
    def forward(self, outputs, batch):
        return outputs.heads["constant"].square()


def make_trainer(state_file):
    criterion = Criterion(CONFIG, {"squared": WeightedLoss(SquaredHeadLoss(), 0.5)}, {"constant": ConstantHead()})
    model = DOAN(ModelConfig("test_resnet", (64, 32)), 5, 4)
    return Trainer(model, 1, CONFIG, Hardware.choose("cpu", "fp32"), state_file, criterion)


def test_a_users_head_is_trained_by_its_weighted_loss_and_restored_on_resume(tmp_path):
    (losses,) = make_trainer(tmp_path / "state").run(make_toy_batches(1))
    assert losses["squared"] == pytest.approx(0.5 * 3**2)
    resumed_head = make_trainer(tmp_path / "state").criterion.heads[0]
    assert resumed_head.value.item() == pytest.approx(3 - 0.1 * 3)  # the gradient of x**2 / 2 is x
