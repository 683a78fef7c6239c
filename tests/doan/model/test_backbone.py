import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from bank.errors import InputError
from doan.model import backbone as backbone_module
from doan.model.backbone import Backbone, register_backbone
from doan.model.checkpoint import load_model, save_model
from doan.model.config import ModelConfig
from doan.model.network import DOAN
from doan.model.pretrained import load_backbone

CUSTOM = ModelConfig("user_networks.Pyramid", (64, 32), mean=(0.5,) * 3, std=(0.5,) * 3)
USER_MODULE = """
from itertools import accumulate
from torch import nn

class Pyramid(nn.Module):
    channels = (4, 8, 16, 16)

    def __init__(self):
        super().__init__()
        self.stages = nn.ModuleList([nn.Conv2d(3, 4, 4, 4), nn.Conv2d(4, 8, 2, 2), nn.Conv2d(8, 16, 2, 2)])
        self.head = nn.Conv2d(16, 16, 2, 2)

    def forward(self, images):
        return list(accumulate([*self.stages, self.head], lambda x, layer: layer(x), initial=images))[1:]

class WrongChannels(Pyramid):
    channels = (4, 8, 16, 32)
"""


@pytest.fixture
def user_module(tmp_path, monkeypatch):
    """`user_networks.py` in the current directory, which is not on `sys.path`."""
    (tmp_path / "user_networks.py").write_text(USER_MODULE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(backbone_module, "_custom_backbones", {})
    yield
    sys.modules.pop("user_networks", None)


@pytest.mark.parametrize(
    ("name", "frozen_layer", "trained_layer"),
    [
        ("test_resnet", "layer1.0", "layer4.0"),
        ("test_vit", "blocks.2", "blocks.3"),
        (CUSTOM.backbone, "stages.1", "stages.2"),
    ],
)
def test_freezing_affects_only_the_first_layers(user_module, name, frozen_layer, trained_layer):
    register_backbone(name)
    backbone = Backbone(replace(CUSTOM, backbone=name))
    backbone.freeze(0.5)
    is_trainable = [weight.requires_grad for weight in backbone.net.parameters()]
    assert is_trainable == sorted(is_trainable)
    assert not any(weight.requires_grad for weight in backbone.net.get_submodule(frozen_layer).parameters())
    assert all(weight.requires_grad for weight in backbone.net.get_submodule(trained_layer).parameters())


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (ModelConfig("swin_huge"), "no backbone named 'swin_huge'"),
        (ModelConfig("test_resnet", (100, 64)), r"test_resnet needs a size in multiples of 32, not \[100, 64\]"),
        (ModelConfig("vgg11"), "vgg11.*drop_path"),
        (ModelConfig("test_vit", layers=7), "layers to null"),
        (ModelConfig("test_resnet", layers=4), "layers to null"),
        (ModelConfig("test_resnet", ics_stem=True), "ics_stem to false"),
        (ModelConfig("test_vit", semantic_weight=0.2), "semantic_weight to null"),
    ],
)
def test_an_unusable_configuration_is_explained(config, message):
    with pytest.raises(InputError, match=message):
        Backbone(config)


def test_a_checkpoint_with_a_custom_backbone_loads_only_after_registration(user_module, monkeypatch):
    search_path = list(sys.path)
    register_backbone(CUSTOM.backbone)
    assert sys.path == search_path
    model = DOAN(CUSTOM, 5, 3).eval()
    save_model(model, Path("model.safetensors"), {}, {})

    del sys.modules["user_networks"]
    backbone_module._custom_backbones.clear()
    monkeypatch.syspath_prepend(Path.cwd())
    with pytest.raises(InputError, match="doan --backbone IMPORT_PATH"):
        load_model(Path("model.safetensors"))
    assert "user_networks" not in sys.modules

    register_backbone(CUSTOM.backbone)
    images = torch.randint(256, (2, *CUSTOM.size, 3), dtype=torch.uint8)
    torch.testing.assert_close(load_model(Path("model.safetensors")).embed(images), model.embed(images))


def test_every_weight_of_a_custom_backbone_is_loaded_even_one_named_head(user_module):
    register_backbone(CUSTOM.backbone)
    state = Backbone(CUSTOM).net.state_dict()
    torch.save({f"encoder.{key}": tensor for key, tensor in state.items()}, "weights.pth")
    backbone = Backbone(CUSTOM)
    assert load_backbone(backbone, Path("weights.pth")) == []
    torch.testing.assert_close(backbone.net.state_dict(), state)
    del state["head.weight"]
    torch.save(state, "weights.pth")
    with pytest.raises(InputError, match=r"head\.weight: missing"):
        load_backbone(backbone, Path("weights.pth"))


@pytest.mark.parametrize(
    ("import_path", "message"),
    [
        ("user_networks.Absent", "cannot be imported"),
        ("absent_package.Pyramid", "cannot be imported"),
        ("torch.nn.Linear", "without arguments"),
        ("torch.nn.Identity", "`channels` attribute"),
        ("user_networks.WrongChannels", r"\(32, 2, 1\)\], but returned.*\(16, 2, 1\)\]"),
    ],
)
def test_an_invalid_custom_backbone_is_explained(user_module, import_path, message):
    def run_backbone():
        register_backbone(import_path)
        Backbone(replace(CUSTOM, backbone=import_path))(torch.zeros(1, 3, *CUSTOM.size))

    with pytest.raises(InputError, match=message):
        run_backbone()


def test_a_timm_name_with_a_tag_is_not_an_import_path():
    register_backbone("test_resnet.r160_in1k")
    assert not Backbone(ModelConfig("test_resnet.r160_in1k")).is_custom
