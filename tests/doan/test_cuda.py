"""These need only torch, timm, h5py and OpenCV: `pytest --noconftest tests/test_cuda.py`."""

import numpy as np
import pytest
import torch

from doan.embedder import Embedder
from doan.retrieval import Embeddings, PartDistance
from doan.runtime.hardware import Hardware
from doan.training.batches import Batch
from doan.training.calibration import fit_maps
from tests.toy import make_toy_batches, make_toy_trainer

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
SWIN = "swin_tiny_patch4_window7_224"


@pytest.mark.parametrize(("precision", "compiled"), [("auto", False), ("auto", True), ("fp16", False)])
def test_training_lowers_all_four_losses(precision, compiled):
    history = list(make_toy_trainer(Hardware.choose("cuda", precision), compile=compiled).run(make_toy_batches(18)))
    for name in ("identity", "triplet", "parsing", "recovery"):
        assert history[-1][name] < history[0][name]


def test_a_step_never_waits_for_the_device():
    trainer = make_toy_trainer(Hardware.choose("cuda"), backbone=SWIN)
    batch = Batch(*(tensor.pin_memory() for tensor in make_toy_batches(1)[0]))
    trainer.take_step(batch)
    before = trainer.model.decoder.weight.clone()
    torch.cuda.set_sync_debug_mode("error")
    try:
        trainer.take_step(batch)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert not torch.equal(before, trainer.model.decoder.weight)


def test_gradients_match_the_cpus():
    gradients = []
    for device in ("cpu", "cuda"):
        trainer = make_toy_trainer(Hardware.choose(device, "fp32"), backbone=SWIN, drop_path=0)
        trainer.take_step(make_toy_batches(1)[0])
        gradients.append(torch.cat([p.grad.cpu().flatten() for p in trainer.model.parameters() if p.requires_grad]))
    assert torch.cosine_similarity(*gradients, dim=0) > 0.999


def test_a_saved_state_is_taken_up_on_the_device(tmp_path):
    first = make_toy_trainer(Hardware.choose("cuda"), tmp_path / "state")
    list(first.run(make_toy_batches(3)))
    second = make_toy_trainer(Hardware.choose("cuda"), tmp_path / "state")
    torch.testing.assert_close(second.model.state_dict(), first.model.state_dict())
    assert len(list(second.run(make_toy_batches(15)))) == 6


def test_calibration_matches_the_cpus():
    vectors = torch.nn.functional.normalize(torch.randn(24, 3, 16), dim=2).numpy()
    embedded, people = Embeddings(vectors, np.ones((24, 3), bool)), np.arange(24) // 4
    found = [fit_maps(embedded, people, np.random.default_rng(0), torch.device(name)).cpu() for name in ("cpu", "cuda")]
    torch.testing.assert_close(*found, atol=1e-3, rtol=0)


def test_embeddings_and_distances_match_the_cpus():
    model, images = make_toy_trainer(Hardware.choose("cpu"), backbone=SWIN).model, make_toy_batches(1)[0].images.numpy()
    expected = Embedder(model, Hardware.choose("cpu", "fp32"))(images)
    found = Embedder(model, Hardware.choose("cuda"))(images)
    assert np.linalg.norm(found.embeddings - expected.embeddings, axis=2).max() < 0.05
    np.testing.assert_allclose(PartDistance(*found, "cuda")(*found), PartDistance(*found)(*found), atol=2e-3)
