"""Synthetic files of each released format. They are never regenerated: a later release must open them as they are."""

import json

import numpy as np
from PIL import Image
from safetensors.numpy import load_file

from bank import Bank
from doan import Embedder
from tests.support import ROOT, make_image, make_occluder

STORED = ROOT / "tests" / "stored"
CROPS = [make_image(seed, (32, 32)) for seed in range(3)]


def test_a_bank_of_format_1_has_its_original_contents():
    bank = Bank.open(STORED / "bank-1.h5")
    bank.verify()
    for actual, expected in zip(
        bank, [make_occluder(0, size=(24, 9), score=0.5), make_occluder(1, "car", (8, 20), 1)], strict=True
    ):
        np.testing.assert_allclose(actual.rgba, expected.rgba, atol=1)
        assert (actual.label, actual.score, actual.source.origin) == (
            expected.label,
            expected.score,
            expected.source.origin,
        )


def test_a_checkpoint_of_format_1_gives_its_original_embeddings():
    actual, stored = (
        Embedder.load(STORED / "model-1.safetensors", "cpu", "fp32")(CROPS),
        np.load(STORED / "embeddings-1.npz"),
    )
    np.testing.assert_allclose(actual.embeddings, stored["embeddings"], atol=1e-4)
    np.testing.assert_array_equal(actual.visible, stored["visible"])


def test_a_checkpoint_of_format_2_applies_its_calibration():
    path, uncalibrated = STORED / "model-2.safetensors", np.load(STORED / "embeddings-1.npz")["embeddings"]
    expected = uncalibrated + np.einsum("nkd,kde->nke", uncalibrated, load_file(path)["calibration"])
    expected /= np.linalg.norm(expected, axis=2, keepdims=True)
    assert np.abs(expected - uncalibrated).max() > 0.01
    np.testing.assert_allclose(Embedder.load(path, "cpu", "fp32")(CROPS).embeddings, expected, atol=1e-4)


def test_a_checkpoint_of_format_3_compares_all_parts_and_has_a_visibility_head():
    """It has the weights of format 1, and a constant head with odds of 3 to 1 for visible against hidden."""
    embedder = Embedder.load(STORED / "model-3.safetensors", "cpu", "fp32")
    embeddings, visible = embedder(CROPS)
    np.testing.assert_allclose(embeddings, np.load(STORED / "embeddings-1.npz")["embeddings"], atol=1e-4)
    assert visible.all()
    np.testing.assert_allclose(embedder.estimate_visibility(CROPS), 0.75, atol=1e-5)


def test_embeddings_of_format_1_are_searched(tmp_path, doan):
    Image.fromarray(CROPS[1]).save(tmp_path / "query.png")
    files = (STORED / "model-1.safetensors", tmp_path / "query.png", STORED / "embeddings-1.npz")
    (result,) = json.loads(doan("search", *files, "--json", "--precision=fp32"))
    assert (len(result["matches"]), result["matches"][0]["image"]) == (3, "1.png")
    assert result["matches"][0]["distance"] < 0.01
