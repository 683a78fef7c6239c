"""Embedding, searching, scoring and exporting, from a checkpoint alone."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from PIL import Image

from doan import Embedder
from pipeline.cli.main import PIPELINE_EXTRA_MODULES
from tests.doan.retrieval_builders import make_random_split, save_random_model
from tests.support import make_image, run_command

FP32 = ("--precision", "fp32")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_random_model(tmp_path_factory.mktemp("model") / "model.safetensors")


@pytest.fixture(scope="module")
def embedder(model):
    return Embedder.load(model, "cpu", "fp32")


@pytest.fixture
def crops(tmp_path, monkeypatch):
    """Seven crops of different sizes, in the directory `crops` of the working directory."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DOAN_DEVICE", "cpu")
    Path("crops/deeper").mkdir(parents=True)
    names = [*(f"{n}.png" for n in range(6)), "deeper/é 人.png"]
    for seed, name in enumerate(names):
        Image.fromarray(make_image(seed, (50 + 20 * seed, 30))).save(f"crops/{name}")
    return names


def test_embed_streams_a_directory_into_a_plain_npz(crops, model, embedder, doan, monkeypatch):
    monkeypatch.setattr("pipeline.inference.crops.BLOCK_SIZE", 3)
    doan("embed", model, "crops", "-o", "a.npz", *FP32)
    expected, file = embedder([f"crops/{name}" for name in crops]), np.load("a.npz")
    assert file["names"].tolist() == crops
    np.testing.assert_allclose(file["embeddings"], expected.embeddings, atol=1e-5)
    np.testing.assert_array_equal(file["visible"], expected.visible)
    assert "--force" in doan("embed", model, "crops", "-o", "a.npz", ok=False)

    for name in ("1.png", "5.png"):
        Path("crops", name).write_bytes(b"")
    message = doan("embed", model, "crops", "-o", "b.npz", ok=False)
    assert all(name in message for name in ("1.png", "5.png"))
    assert sorted(path.name for path in Path().iterdir()) == ["a.npz", "crops"]


def test_search_takes_directories_or_saved_embeddings_and_applies_a_threshold(crops, model, doan, monkeypatch):
    def run_search(*arguments):
        return json.loads(doan("search", model, *arguments, "--json", *FP32))

    doan("embed", model, "crops", "-o", "a.npz", *FP32)
    monkeypatch.setattr("pipeline.inference.embedding_file.BLOCK_SIZE", 3)
    for sides in (("crops", "crops"), ("a.npz", "a.npz")):
        assert [(r["query"], r["matches"][0]["image"]) for r in run_search(*sides)] == list(
            zip(crops, crops, strict=True)
        )
    (result,) = run_search("crops/2.png", "a.npz", "--top", "4")
    distances = [match["distance"] for match in result["matches"]]
    assert (len(distances), distances) == (4, sorted(distances))
    assert list(result["matches"][0]["parts"])[:2] == ["foreground", "head"]
    assert (
        run_search("crops/2.png", "a.npz", "--threshold", np.mean(distances[1:3]))[0]["matches"]
        == result["matches"][:2]
    )
    assert f"{distances[1]:.3f}" in doan("search", model, "crops/2.png", "a.npz", *FP32)
    assert "2.png: no match" in doan("search", model, "crops/2.png", "a.npz", "--threshold", "0")


def test_foreign_damaged_and_newer_embeddings_are_refused(crops, model, doan):
    doan("embed", model, "crops", "-o", "a.npz")
    shutil.copy(model, "renamed.safetensors")
    doan("search", "renamed.safetensors", "crops/0.png", "a.npz")
    assert "another model" in doan(
        "search", save_random_model(Path("other.safetensors"), 1), "crops/0.png", "a.npz", ok=False
    )
    original = Path("a.npz").read_bytes()
    np.savez("newer.npz", **{**np.load("a.npz"), "version": 2})
    assert "newer format" in doan("search", model, "crops/0.png", "newer.npz", ok=False)
    for damaged in (original[:-50], original[:5000] + bytes([original[5000] ^ 1]) + original[5001:], b""):
        Path("a.npz").write_bytes(damaged)
        assert "a.npz: damaged" in doan("search", model, "crops/0.png", "a.npz", ok=False)


def test_a_model_is_used_and_exported_with_no_extra_and_no_network(crops, model, embedder):
    # torch also needs filelock, and typer also needs pydantic.
    script = f"""
import socket, sys
sys.modules.update(dict.fromkeys({sorted(PIPELINE_EXTRA_MODULES - {"filelock", "pydantic"} | {"dvc"})}))
socket.socket.connect = socket.getaddrinfo = lambda *_: sys.exit("a connection was tried")
from pipeline.cli.main import app
for command in ("embed M crops -o a.npz", "search M crops a.npz --html a.html", "export M -o a.onnx"):
    app([{str(model)!r} if word == "M" else word for word in command.split()], standalone_mode=False)
"""
    run_command(sys.executable, "-c", script, cwd=".")
    assert sys.prefix.encode() not in Path("a.onnx").read_bytes()
    session = onnxruntime.InferenceSession("a.onnx")
    for count in (1, 5):
        images = np.stack([make_image(seed, (64, 32)) for seed in range(count)])
        for actual, expected in zip(
            session.run(["embeddings", "visible"], {"images": images}), embedder(images), strict=True
        ):
            np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_search_replaces_a_page_only_with_force(crops, model, doan):
    Path("notes.html").write_text("notes")
    command = ("search", model, "crops/0.png", "crops/1.png", "--html", "notes.html")
    assert "--force" in doan(*command, ok=False)
    assert Path("notes.html").read_text() == "notes"
    doan(*command, "--force")
    assert "1.png" in Path("notes.html").read_text()


def save_score_file(path, query, gallery, /, **changes):
    suffixes = ("", "_visible", "_id", "_camera")
    sides = {"query": query, "gallery": gallery}
    arrays = {side + suffix: split[i] for side, split in sides.items() for i, suffix in enumerate(suffixes)}
    np.savez(path, **{key: value for key, value in (arrays | changes).items() if value is not None})
    return path


def test_score_shows_the_caveat_of_few_queries_and_otherwise_none(tmp_path, doan):
    rng = np.random.default_rng(0)
    for query_count, has_caveat in ((3, True), (40, False)):
        query, gallery = (
            make_random_split(rng, count)._replace(identity_labels=np.arange(count) % 8) for count in (query_count, 80)
        )
        path = save_score_file(tmp_path / "scores.npz", query, gallery)
        assert ("caveat" in json.loads(doan("score", path, "--json"))) == has_caveat
        assert ("Too few queries" in doan("score", path, "--rerank")) == has_caveat


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"gallery_camera": None}, "lacks gallery_camera"),
        ({"query_id": np.arange(3)}, "query arrays do not fit"),
        ({"gallery": np.zeros((30, 4, 5))}, "gallery arrays do not fit"),
        ({"query": np.full((9, 4, 3), np.nan)}, "not finite"),
        ({"query_visible": np.full((9, 4), 0.3)}, "other than 0 and 1"),
        ({"query_id": np.array([{}] * 9)}, "plain arrays"),
        ({"query_id": np.full(9, 99)}, "No query has a match"),
    ],
)
def test_score_explains_a_bad_file(tmp_path, doan, changes, message):
    rng = np.random.default_rng(0)
    path = save_score_file(tmp_path / "e.npz", make_random_split(rng, 9), make_random_split(rng, 30), **changes)
    assert message in doan("score", path, ok=False)
