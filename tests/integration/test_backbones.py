import re
import sys
from pathlib import Path

import huggingface_hub.constants
import pytest
import timm
import torch
from safetensors.torch import load_file, save_file

from doan.model.backbone import Backbone
from doan.model.checkpoint import load_model
from doan.model.config import ModelConfig
from doan.model.network import DOAN
from doan.model.pretrained import load_backbone
from pipeline.models.backbone_check import check_backbone
from pipeline.models.weights import fetch_weights
from pipeline.project.catalogue import load_preset
from tests.support import ROOT


@pytest.mark.parametrize(
    ("name", "size", "options"),
    [
        ("swin_tiny_patch4_window7_224", (224, 224), {"window": 7}),
        ("swinv2_tiny_window8_256", (256, 256), {}),
        ("convnext_atto", (128, 64), {}),
        ("resnet18", (128, 64), {}),
        ("vit_tiny_patch16_224", (224, 224), {}),
    ],
)
@torch.no_grad()
def test_a_loaded_backbone_matches_timms_own_model(tmp_path, name, size, options):
    torch.manual_seed(0)
    original = timm.create_model(name).eval()
    save_file(original.state_dict(), tmp_path / "model.safetensors")
    backbone = Backbone(ModelConfig(name, size, **options)).eval()
    unused_keys = load_backbone(backbone, tmp_path / "model.safetensors")
    assert {key.split(".")[0] for key in unused_keys} <= {"head", "fc"}

    images = torch.randn(1, 3, *size)
    maps = backbone(images)
    expected = original.forward_features(images)
    if backbone.is_plain_vit:
        torch.testing.assert_close(maps.summary, expected[:, 0])
        torch.testing.assert_close(maps.stages[-1].flatten(1, 2), expected[:, 1:])
    else:
        expected = expected if name.startswith("swin") else backbone.norms[-1](expected.permute(0, 2, 3, 1))
        torch.testing.assert_close(maps.stages[-1], expected)

    # At the size of a re-ID crop, windows and position embeddings are resampled.
    model = DOAN(ModelConfig(name, (128, 64)), 5, 3).eval()
    load_backbone(model.backbone, tmp_path / "model.safetensors")
    embeddings, *_ = model.embed(torch.randint(256, (2, 128, 64, 3), dtype=torch.uint8))
    torch.testing.assert_close(embeddings.norm(dim=2), torch.ones(2, 6))


def test_the_cpu_presets_backbone_contains_its_published_weights():
    params = load_preset("cpu").train
    backbone = Backbone(params.model)
    path = fetch_weights(params.weights).path
    assert load_backbone(backbone, path) == []
    published_state = load_file(path)
    for key in ("cls_token", "blocks.5.mlp.fc2.weight", "blocks.11.ls2.gamma", "norm.bias"):
        assert torch.equal(backbone.net.state_dict()[key], published_state[key])


def test_the_documented_custom_backbone_trains_from_pretrained_weights(prepared, doan, monkeypatch, request):
    (source,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/backbones.md").read_text(), re.DOTALL)
    Path("backbone_example.py").write_text(source)
    request.addfinalizer(lambda: sys.modules.pop("backbone_example", None))
    monkeypatch.setattr("doan.model.backbone._custom_backbones", {})
    weights = load_preset("tiny").train.weights
    check_backbone(weights, ModelConfig("backbone_example.MyNet", (64, 32)), prepared)

    doan("train", "--set=train.model.backbone=backbone_example.MyNet", "--set=train.frozen=0.5")
    network = load_model(Path("artifacts/model.safetensors")).backbone.net
    published_state = load_file(fetch_weights(weights).path)
    assert type(network).__name__ == "MyNet"
    assert torch.equal(network.conv1.weight, published_state["conv1.weight"])
    assert not torch.equal(network.layer4[1].conv2.weight, published_state["layer4.1.conv2.weight"])


def test_missing_hub_weights_give_a_remedy_and_no_output(prepared, doan, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(prepared / "empty"))
    message = doan("train", ok=False)
    assert "https://huggingface.co/timm/resnet18" in message
    assert len(message.splitlines()) == 1
    assert not Path("artifacts/model.safetensors").exists()
