import json

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from bank.errors import InputError
from doan import Embedder
from doan.model import network
from doan.model.checkpoint import VERSION, load_model, read_header, save_model
from doan.model.config import ModelConfig
from tests.support import make_image


@pytest.fixture
def model():
    return network.DOAN(ModelConfig("test_resnet", (96, 64)), 5, 3).eval()


@pytest.fixture
def path(tmp_path, model):
    save_model(model, tmp_path / "model.safetensors", {"note": "kept"}, {"images": np.zeros((0, 12), np.uint8)})
    return tmp_path / "model.safetensors"


def rewrite_header(path, **changes):
    header = read_header(path) | changes
    tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
    save_file(tensors, path, {"doan-model": json.dumps(header)})


def test_a_saved_model_gives_the_same_embeddings_at_any_batch_size(model, path):
    images = np.stack([make_image(seed, (96, 64)) for seed in range(5)])
    embeddings, visible = Embedder.load(path, "cpu", "fp32")(images, batch_size=2)
    expected = model.embed(torch.from_numpy(images))
    np.testing.assert_allclose(embeddings, expected[0].detach(), atol=1e-5)
    np.testing.assert_array_equal(visible, expected[1])
    assert read_header(path)["provenance"] == {"note": "kept"}


def test_a_truncated_checkpoint_is_refused(path):
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match="damaged"):
        load_model(path)


def test_a_newer_checkpoint_is_refused(path):
    rewrite_header(path, version=VERSION + 1)
    with pytest.raises(InputError, match="newer format"):
        load_model(path)


def test_a_header_that_does_not_fit_the_weights_allocates_no_memory(path, monkeypatch):
    devices, original_init = set(), network.BNNeck.__init__

    def record_device(neck, *arguments):
        original_init(neck, *arguments)
        devices.add(neck.classifier.weight.device.type)

    monkeypatch.setattr(network.BNNeck, "__init__", record_device)
    rewrite_header(path, people=1000)
    with pytest.raises(InputError, match="do not fit"):
        load_model(path)
    assert devices == {"meta"}
