from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch

import doan
from bank.errors import InputError
from benchmarks.literal import LiteralDOAN
from doan.model.backbone import Backbone
from doan.model.config import ModelConfig
from doan.model.network import DOAN
from doan.runtime.hardware import Hardware
from doan.training.batches import Batch
from doan.training.config import TrainingConfig
from doan.training.criterion import Criterion
from tests.support import make_image

SWIN = ModelConfig("swin_tiny_patch4_window7_224", (128, 64), drop_path=0)
RESNET = ModelConfig("resnet18", (96, 64), drop_path=0)
VIT = ModelConfig("vit_tiny_patch16_224", (64, 48), drop_path=0)


def make_images(count, size):
    return torch.from_numpy(np.stack([make_image(seed, size) for seed in range(count)]))


@pytest.mark.parametrize(
    ("config", "parts"),
    [
        (SWIN, 8),
        (RESNET, 5),
        (VIT, 5),
        (replace(RESNET, channel_attention=False, recovery=False), 5),
        (replace(RESNET, spatial_attention=False), 5),
        (replace(RESNET, pixel_classifier=False), 5),
    ],
    ids=["swin", "resnet", "vit", "SA only", "PCA only", "OAR only"],
)
def test_folded_head_equals_the_literal_model_in_outputs_and_gradients(config, parts, monkeypatch):
    monkeypatch.setattr("doan.model.pcsa.CHUNK_ELEMENT_COUNT", 3 * 24 * 16 * 512)  # the ViT's batch fits in one chunk
    torch.manual_seed(0)
    folded, literal = DOAN(config, parts, 3).double(), LiteralDOAN(config, parts, 3).double()
    for name, parameter in folded.named_parameters():  # no weight may hide a mistake by being 0 or 1
        if not name.startswith("backbone.net"):
            parameter.data += 0.05 * torch.randn_like(parameter)
    literal.load_state_dict(folded.state_dict())
    batch, identities = make_images(4, config.size), torch.tensor([0, 0, 2, 2])
    labels = torch.randint(parts + 1, (4, config.size[0] // 4, config.size[1] // 4))

    results = []
    for model in (folded, literal):
        outputs = model(batch)
        terms = Criterion(TrainingConfig(margin=50))(
            outputs, Batch(batch, batch, labels, identities), model.normalise(batch)
        )
        sum(terms.values()).backward()
        gradients = {name: p.grad for name, p in model.named_parameters() if p.requires_grad}
        results.append((outputs, gradients, dict(model.named_buffers())))

    assert all(gradient is not None for gradient in results[0][1].values())
    torch.testing.assert_close(*results, rtol=1e-7, atol=1e-9)


def test_an_optimized_swin_gives_timms_outputs_and_gradients():
    torch.manual_seed(0)
    plain = Backbone(SWIN)
    for name, table in plain.named_parameters():
        if name.endswith("bias_table"):
            table.data.normal_()
    optimized, batch, results = deepcopy(plain), torch.randn(2, 3, *SWIN.size), []
    optimized.optimize_for_device(Hardware.choose("cpu", "fp32"))
    for backbone in (plain, optimized):
        summary = backbone(batch).summary
        summary[:, 0].sum().backward()
        results.append((summary, [p.grad for p in backbone.net.parameters()]))
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-4)


def test_an_optimized_swin_compiles_as_one_graph():
    """With the backend that only traces, since a real one takes minutes."""
    model, batch = DOAN(replace(SWIN, size=(64, 64)), 5, 3), make_images(2, (64, 64))
    for stage in model.backbone.net.layers:
        stage.blocks = stage.blocks[:2]
    model.backbone.optimize_for_device(Hardware.choose("cpu", "fp32"))
    traced = torch.compile(model, backend="eager", fullgraph=True)
    torch.testing.assert_close(traced(batch).part_logits, model(batch).part_logits, atol=1e-4, rtol=1e-4)


def test_embeddings_are_the_normalised_neck_outputs_and_parts_are_visible_where_they_win():
    torch.manual_seed(0)
    model = LiteralDOAN(RESNET, 5, 3)
    batch = make_images(4, RESNET.size)
    model(batch)  # moves the necks' statistics off their starting values
    model.eval().pixel_classifier.classifier.bias.data[2] = -100
    with torch.no_grad():
        embeddings, visible, *_ = model.embed(batch)
        outputs = model(batch)
        after_neck = model.parts_neck.norm(outputs.parts.flatten(1)).view(4, 5, -1)

    for logits, seen in zip(outputs.part_logits, visible, strict=True):
        assert set(seen.nonzero()[:, 0].tolist()) == {0} | set(logits.argmax(0).unique().tolist())
    assert not visible[:, 2].any()
    shown = visible[:, 1:]
    assert shown.any()
    torch.testing.assert_close(embeddings[:, 1:][shown], (after_neck / after_neck.norm(dim=2, keepdim=True))[shown])


@torch.no_grad()
def test_with_mirror_an_image_and_its_reflection_differ_only_in_left_and_right():
    model, batch = DOAN(replace(RESNET, mirror=True), 8, 3).eval(), make_images(2, RESNET.size)
    embeddings, reflected = model.embed(batch)[0], model.embed(batch.flip(2))[0]
    torch.testing.assert_close(embeddings, reflected[:, [0, 1, 3, 2, 4, 6, 5, 8, 7]])
    assert not torch.allclose(embeddings, reflected)


def test_the_recovery_decoder_has_the_papers_parameter_count():
    with torch.device("meta"):
        model = DOAN(ModelConfig(), 8, 702)
    assert round(sum(p.numel() for p in model.decoder.parameters()) / 1e6, 1) == 3.1


def test_the_embedder_takes_any_size_but_only_rgb_bytes():
    embedder = doan.Embedder(DOAN(RESNET, 5, 3), Hardware.choose("cpu"))
    assert embedder([make_image(0, (300, 90)), make_image(1, (20, 9))]).embeddings.shape == (2, 6, 512)
    assert embedder([]).visible.shape == (0, 6)
    with pytest.raises(InputError, match="uint8"):
        embedder([make_image(0) / 255])


@torch.no_grad()
def test_the_head_gives_the_same_logits_without_gradients():
    model, batch = DOAN(RESNET, 5, 3).eval(), make_images(2, RESNET.size)
    literal = LiteralDOAN(RESNET, 5, 3).eval()
    literal.load_state_dict(model.state_dict())
    torch.testing.assert_close(model.embed(batch)[2], literal(batch).part_logits, atol=1e-4, rtol=1e-4)
