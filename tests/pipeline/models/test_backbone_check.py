from dataclasses import replace

import pytest
import timm
import torch

from bank.errors import InputError
from doan.model.checkpoint import save_model
from doan.model.config import ModelConfig
from doan.model.network import DOAN
from pipeline.models.backbone_check import check_backbone
from pipeline.models.weights import pin_weights

CONFIG = ModelConfig("test_resnet", (64, 32), mean=(0.5,) * 3, std=(0.5,) * 3)
ABSENT_WEIGHTS = "weights/absent.pth@0123456789ab"


def test_weights_in_the_project_are_checked_against_the_backbone(tmp_path, capsys):
    torch.save(timm.create_model(CONFIG.backbone).state_dict(), tmp_path / "model.pth.tar")
    weights = pin_weights("model.pth.tar", tmp_path / "model.pth.tar")
    check_backbone(weights, CONFIG, tmp_path)
    assert not capsys.readouterr().err
    for spec, config, message in (
        (weights, replace(CONFIG, backbone="test_vit"), "do not fit test_vit"),
        (weights, replace(CONFIG, mean=None, std=None), r"train\.model\.mean"),
        ("model.pth.tar@0123456789ab", CONFIG, "do not have the digest"),
    ):
        with pytest.raises(InputError, match=message):
            check_backbone(spec, config, tmp_path)


def test_unavailable_weights_only_warn_and_the_architecture_is_still_checked(tmp_path, capsys):
    check_backbone(ABSENT_WEIGHTS, CONFIG, tmp_path)
    assert f"{tmp_path / 'weights/absent.pth'}: no such weights file" in capsys.readouterr().err
    for config, message in (
        (replace(CONFIG, backbone="swin_huge"), "no backbone named"),
        (replace(CONFIG, backbone="absent_package.Network"), "cannot be imported"),
        (replace(CONFIG, size=(100, 64)), "multiples of 32"),
    ):
        with pytest.raises(InputError, match=message):
            check_backbone(ABSENT_WEIGHTS, config, tmp_path)


def test_a_checkpoint_to_fine_tune_must_have_the_configured_architecture(tmp_path):
    save_model(DOAN(CONFIG, 5, 3), tmp_path / "model.safetensors", {}, {})
    weights = pin_weights("model.safetensors", tmp_path / "model.safetensors")
    check_backbone(weights, replace(CONFIG, mean=None, std=None), tmp_path)
    with pytest.raises(InputError, match='"recovery": true'):
        check_backbone(weights, replace(CONFIG, recovery=False), tmp_path)
