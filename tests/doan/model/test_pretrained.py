import json
import zipfile
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import timm
import torch

from bank.errors import InputError
from doan.model.backbone import Backbone
from doan.model.checkpoint import load_model, save_model
from doan.model.config import ModelConfig
from doan.model.network import DOAN
from doan.model.pretrained import load_backbone, read_normalisation
from tests.doan.model import reference_networks as reference
from tests.doan.model.reference_networks import DEPTH, HEAD_COUNT, WIDTH, add_prefix

RESNET = ModelConfig("test_resnet", (64, 32), drop_path=0)
VIT = ModelConfig("vit_small_patch16_224")
CLIP = ModelConfig("vit_base_patch16_clip_quickgelu_224")
SOLIDER = ModelConfig("swin_tiny_patch4_window7_224", (128, 128), reference.SWIN_WINDOW, semantic_weight=0.2)
DINOV2 = ModelConfig("vit_small_patch14_dinov2", (64, 32))
DINOV3 = ModelConfig("vit_small_patch16_dinov3", (64, 32))
EVA02 = ModelConfig("eva02_tiny_patch14_224", (64, 32))


@pytest.fixture(autouse=True)
def _small_transformers(monkeypatch):
    """Make timm build each transformer at the size of the reference networks."""
    create_model = timm.create_model

    def create_small_model(name, **options):
        if name.startswith("swin"):
            options |= {"embed_dim": WIDTH, "depths": (2,) * 4, "num_heads": (HEAD_COUNT,) * 4}
        elif name.startswith(("vit", "eva")):
            options |= {"embed_dim": WIDTH, "depth": DEPTH, "num_heads": HEAD_COUNT}
        return create_model(name, **options)

    monkeypatch.setattr(timm, "create_model", create_small_model)
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@pytest.fixture
def load(tmp_path):
    """Save a checkpoint and load it into a backbone. Returns the backbone and the unused keys."""

    def save_and_load(checkpoint, config):
        torch.save(checkpoint, tmp_path / "weights.pth")
        backbone = Backbone(config).eval()
        return backbone, load_backbone(backbone, tmp_path / "weights.pth")

    return save_and_load


def assert_tokens_match(maps, expected_tokens, prefix_count=1):
    torch.testing.assert_close(maps.summary, expected_tokens[:, 0], atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(maps.stages[-1].flatten(1, 2), expected_tokens[:, prefix_count:], atol=1e-4, rtol=1e-4)


def randomise_parameters(network):
    for parameter in network.parameters():
        parameter.add_(0.2 * torch.randn_like(parameter))
    return network.eval()


@pytest.mark.parametrize(
    ("container", "prefix"), [("state_dict", "module."), ("state_dict", "model.base."), ("teacher", "backbone.")]
)
def test_a_training_checkpoint_with_numpy_scalars_gives_its_backbone(load, container, prefix):
    state = randomise_parameters(timm.create_model(RESNET.backbone)).state_dict()
    metadata = {"epoch": np.int64(60), "rank1": np.float32(0.9), "mAP": np.float64(0.8), "args": Namespace(lr=0.1)}
    checkpoint = {container: add_prefix(prefix, state) | {"bottleneck.weight": torch.ones(3)}, **metadata}
    backbone, unused_keys = load(checkpoint, RESNET)
    assert set(unused_keys) == {"fc.weight", "fc.bias", "bottleneck.weight"}
    for key, tensor in backbone.net.state_dict().items():
        assert torch.equal(tensor, state[key])


def test_a_scalar_pickled_by_numpy_1_loads(tmp_path):
    state = timm.create_model(RESNET.backbone).state_dict()
    torch.save({"state_dict": state, "rank1": np.float32(0.9)}, tmp_path / "new.pth")
    with zipfile.ZipFile(tmp_path / "new.pth") as new, zipfile.ZipFile(tmp_path / "model.pth.tar-60", "w") as old:
        for name in new.namelist():
            old.writestr(name, new.read(name).replace(b"numpy._core.", b"numpy.core."))
    assert b"numpy.core.multiarray" in (tmp_path / "model.pth.tar-60").read_bytes()
    assert load_backbone(Backbone(RESNET), tmp_path / "model.pth.tar-60") == ["fc.weight", "fc.bias"]


def test_loading_never_runs_pickled_code(tmp_path, load):
    class Payload:
        def __reduce__(self):
            return Path.touch, (tmp_path / "executed",)

    state = timm.create_model(RESNET.backbone).state_dict()
    for extra in (Payload(), np.array([Payload()], object)):
        with pytest.raises(InputError, match="plain tensors"):
            load({"state_dict": state, "extra": extra}, RESNET)
    assert not (tmp_path / "executed").exists()


def test_weights_that_do_not_match_the_backbone_are_refused(load):
    state = timm.create_model(RESNET.backbone).state_dict()
    incomplete = {key: tensor for key, tensor in state.items() if key != "layer3.0.conv1.weight"}
    for checkpoint, config, message in (
        (incomplete, RESNET, r"layer3\.0\.conv1\.weight: missing"),
        (state | {"bn1.weight": torch.ones(7)}, RESNET, r"bn1\.weight: \[7\] in the file"),
        (state | {"layer4.2.conv1.weight": torch.ones(1)}, RESNET, "not in the model"),
        (state, VIT, "do not fit vit_small_patch16_224"),
    ):
        with pytest.raises(InputError, match=message):
            load(checkpoint, config)


@pytest.mark.parametrize("ics_stem", [False, True])
def test_a_transreid_ssl_checkpoint_matches_the_reference(load, ics_stem):
    state = reference.make_transreid_state(ics_stem=ics_stem)
    student = reference.make_transreid_state(ics_stem=ics_stem)
    checkpoint = {"student": add_prefix("module.backbone.", student), "teacher": add_prefix("backbone.", state)}
    backbone, unused_keys = load(checkpoint, replace(VIT, ics_stem=ics_stem))
    assert unused_keys == ["fc.weight", "fc.bias"]
    images = torch.randn(2, 3, *VIT.size)
    assert_tokens_match(backbone(images), reference.run_transreid(state, images))


def test_transreid_with_a_jigsaw_module_gives_its_trained_last_block(load):
    state = reference.make_transreid_state()
    branch = add_prefix("b1.0.", reference.make_transreid_block()) | reference.make_layers(b1__1=(WIDTH,))
    backbone, unused_keys = load(add_prefix("base.", state | {"sie_embed": torch.ones(6, 1, WIDTH)}) | branch, VIT)
    assert "sie_embed" in unused_keys
    images = torch.randn(2, 3, *VIT.size)
    assert_tokens_match(backbone(images), reference.run_transreid(state | branch, images, "b1.0", "b1.1"))


@pytest.mark.parametrize("grid", [(16, 8), (24, 8), (21, 10), (22, 11), (31, 10), (14, 14)])
def test_a_position_grid_keeps_its_rows_and_columns_when_resampled(load, grid):
    rows, columns = torch.meshgrid(*((torch.arange(side) + 0.5) / side for side in grid), indexing="ij")
    state = reference.make_transreid_state(rows.numel())
    state["pos_embed"][0, 1:, :2] = torch.stack([rows, columns], 2).flatten(0, 1)
    backbone, _ = load(state, replace(VIT, size=(128, 64)))
    positions = backbone.net.pos_embed[0]
    assert torch.equal(positions[0], state["pos_embed"][0, 0])
    expected = torch.cartesian_prod((torch.arange(8) + 0.5) / 8, (torch.arange(4) + 0.5) / 4)
    torch.testing.assert_close(positions[1:, :2], expected, atol=0.02, rtol=0)


def test_an_unusual_position_grid_loads_at_its_own_image_size(load):
    state = reference.make_transreid_state(20 * 7)
    with pytest.raises(InputError, match=r"140 position embeddings.*train\.model\.size"):
        load(state, VIT)
    backbone, _ = load(state, replace(VIT, size=(320, 112)))
    assert torch.equal(backbone.net.pos_embed, state["pos_embed"])


def test_a_clip_reid_checkpoint_matches_the_reference(load):
    state = reference.make_clip_state()
    checkpoint = add_prefix("image_encoder.", state) | {"text_encoder.positional_embedding": torch.ones(77, 8)}
    backbone, _ = load(checkpoint, CLIP)
    images = torch.randn(2, 3, *CLIP.size)
    assert_tokens_match(backbone(images), reference.run_clip(state, images))
    overlapping, _ = load(add_prefix("image_encoder.", reference.make_clip_state(21 * 10)), CLIP)
    assert overlapping.net.pos_embed.shape == (1, 1 + 16 * 8, WIDTH)


@pytest.mark.parametrize(("prefix", "semantic_weight"), [("backbone.", 0.2), ("base.", 0.0)])
def test_a_solider_checkpoint_matches_the_reference(load, prefix, semantic_weight):
    state = reference.make_solider_state()
    backbone, _ = load(add_prefix(prefix, state), replace(SOLIDER, semantic_weight=semantic_weight))
    images = torch.randn(1, 3, *SOLIDER.size)
    expected = reference.run_solider(state, images, semantic_weight)
    torch.testing.assert_close(backbone(images).stages[-1].flatten(1, 2), expected, atol=1e-4, rtol=1e-4)


def test_weights_that_need_a_setting_name_it(load):
    for checkpoint, config, message in (
        (reference.make_transreid_state(ics_stem=True), VIT, "ics_stem to true"),
        (reference.make_solider_state(), replace(SOLIDER, semantic_weight=None), r"semantic_weight, to 0\.2"),
        (
            add_prefix("image_encoder.", reference.make_clip_state()),
            ModelConfig("vit_base_patch16_clip_224"),
            CLIP.backbone,
        ),
    ):
        with pytest.raises(InputError, match=message):
            load(checkpoint, config)


def test_dinov2_registers_are_loaded_or_refused_but_never_dropped(load):
    config = replace(DINOV2, backbone="vit_small_patch14_reg4_dinov2")
    timm_state = randomise_parameters(timm.create_model(config.backbone, img_size=56)).state_dict()
    meta_state = {key.replace("reg_token", "register_tokens"): tensor for key, tensor in timm_state.items()}
    meta_state |= {"mask_token": torch.zeros(1, WIDTH), "pos_embed": torch.randn(1, 1 + 4 * 4, WIDTH)}
    for state in (timm_state, meta_state):
        assert torch.equal(load(state, config)[0].net.reg_token, timm_state["reg_token"])
        with pytest.raises(InputError, match="register tokens"):
            load(state, DINOV2)


def test_dinov3_matches_timm_from_timms_and_metas_keys(load):
    original = randomise_parameters(timm.create_model(DINOV3.backbone))
    renames = {"reg_token": "storage_tokens", "gamma_1": "ls1.gamma", "gamma_2": "ls2.gamma"}
    meta_state = original.state_dict()
    for timm_name, meta_name in renames.items():
        meta_state = {key.replace(timm_name, meta_name): tensor for key, tensor in meta_state.items()}
    meta_state |= {"mask_token": torch.zeros(1, WIDTH), "blocks.0.attn.qkv.bias": torch.zeros(3 * WIDTH)}
    images = torch.randn(2, 3, *DINOV3.size)
    for state in (original.state_dict(), meta_state):
        assert_tokens_match(load(state, DINOV3)[0](images), original.forward_features(images), prefix_count=5)
    with pytest.raises(InputError, match="_qkvb"):
        load(meta_state | {"blocks.0.attn.qkv.bias": torch.ones(3 * WIDTH)}, DINOV3)


def test_eva02_matches_timm_followed_by_a_layer_norm(load):
    original = randomise_parameters(timm.create_model(EVA02.backbone))
    backbone, _ = load(original.state_dict(), replace(EVA02, size=(224, 224), patch=14))
    images = torch.randn(1, 3, 224, 224)
    assert_tokens_match(backbone(images), torch.layer_norm(original.forward_features(images), [WIDTH]))
    assert load(original.state_dict(), EVA02)[0].net.pos_embed.shape == (1, 1 + 4 * 2, WIDTH)


@pytest.mark.parametrize(
    "config", [replace(VIT, size=(64, 32), ics_stem=True), SOLIDER, DINOV3, EVA02], ids=lambda config: config.backbone
)
def test_a_model_with_each_new_backbone_is_restored_from_its_checkpoint(tmp_path, config):
    model = randomise_parameters(DOAN(config, 5, 3))
    save_model(model, tmp_path / "model.safetensors", {}, {})
    images = torch.randint(256, (2, *config.size, 3), dtype=torch.uint8)
    torch.testing.assert_close(load_model(tmp_path / "model.safetensors").embed(images), model.embed(images))


def test_a_truncated_vit_computes_the_first_layers_of_the_original(load):
    original = timm.create_model("test_vit").eval()
    state = original.state_dict()
    config = ModelConfig("test_vit", (160, 160), layers=4)
    backbone, unused_keys = load(state, config)
    assert "blocks.4.norm1.weight" in unused_keys
    with pytest.raises(InputError, match=r"blocks\.0\.ls1"):
        load(state | {"blocks.0.ls1.gamma": torch.ones(64)}, config)
    original.blocks = original.blocks[:4]
    images = torch.randn(1, 3, 160, 160)
    assert_tokens_match(backbone(images), original.forward_features(images))


def test_normalisation_is_never_guessed(tmp_path):
    with pytest.raises(InputError, match=r"train\.model\.mean"):
        read_normalisation(RESNET, tmp_path / "weights.pth")
    (tmp_path / "config.json").write_text(json.dumps({"pretrained_cfg": {"mean": [0, 0, 0], "std": [1, 1, 1]}}))
    assert read_normalisation(RESNET, tmp_path / "weights.pth") == ((0, 0, 0), (1, 1, 1))
    explicit = replace(RESNET, mean=(0.5,) * 3, std=(0.25,) * 3)
    assert read_normalisation(explicit, tmp_path / "weights.pth") == ((0.5,) * 3, (0.25,) * 3)
    pixel = torch.tensor([[[[0, 255, 51]]]], dtype=torch.uint8)
    assert DOAN(explicit, 5, 3).normalise(pixel).flatten().tolist() == pytest.approx([-2, 2, -1.2])
