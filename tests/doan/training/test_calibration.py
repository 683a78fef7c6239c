import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from doan import Embedder
from doan.evaluation.metrics import compute_scores
from doan.export import export_onnx
from doan.model.checkpoint import load_for_fine_tuning, load_model, save_model
from doan.model.config import ModelConfig
from doan.model.network import DOAN, apply_calibration
from doan.retrieval import Embeddings, Split
from doan.runtime.hardware import Hardware
from doan.training import calibration
from pipeline.config.file import load_params
from tests.support import ROOT, make_bank, make_image

CONFIG = ModelConfig("resnet18", (32, 32), drop_path=0, calibrate=True)


def normalise(vectors):
    return (vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)).astype(np.float32)


def test_the_loss_sets_each_match_against_all_mismatches_over_shared_slots():
    rng, people = np.random.default_rng(0), [0, 0, 0, 1, 1, 2]
    vectors, visible = normalise(rng.normal(size=(6, 3, 4))), rng.random((6, 3)) < (1, 0.6, 0.6)

    def compute_odds(i, j):
        shared = visible[i] & visible[j]
        return math.exp(np.vecdot(vectors[i], vectors[j])[shared].mean() / calibration.TEMPERATURE)

    terms = [
        -math.log(
            compute_odds(i, j)
            / (compute_odds(i, j) + sum(compute_odds(i, k) for k in range(6) if people[k] != people[i]))
        )
        for i, j in np.ndindex(6, 6)
        if i != j and people[i] == people[j]
    ]
    assert calibration.compute_ranking_loss(*map(torch.tensor, (vectors, visible, people))) == pytest.approx(
        np.mean(terms), 1e-4
    )


def test_it_learns_to_overlook_the_viewpoint_of_people_it_has_never_seen():
    rng, people = np.random.default_rng(0), np.arange(600) // 6
    vectors = rng.normal(size=(100, 2, 16))[people] + 0.3 * rng.normal(size=(600, 2, 16))
    vectors[:, 0, :3] += 3 * rng.normal(size=(600, 3))  # each slot has viewpoint directions of its own
    vectors[:, 1, -3:] += 3 * rng.normal(size=(600, 3))
    vectors, visible = normalise(vectors), np.ones((600, 2), bool)
    maps = calibration.fit_maps(Embeddings(vectors[:300], visible[:300]), people[:300], rng, torch.device("cpu"))

    def measure_map(embeddings):
        split = Split(embeddings, visible[300:], people[300:], np.arange(300))
        return compute_scores(split, split).summarize()["mAP"]

    assert measure_map(vectors[300:]) < 50
    assert measure_map(apply_calibration(torch.from_numpy(vectors[300:]), maps).numpy()) > 80


def test_people_with_one_image_each_leave_the_embeddings_as_they_are():
    embedded = Embeddings(normalise(np.random.default_rng(0).normal(size=(5, 2, 8))), np.ones((5, 2), bool))
    assert not calibration.fit_maps(embedded, np.arange(5), np.random.default_rng(0), torch.device("cpu")).any()


def test_it_changes_only_the_maps_which_are_saved_and_start_afresh_for_new_people(tmp_path, monkeypatch):
    monkeypatch.setattr(calibration, "STEP_COUNT", 3)
    monkeypatch.setattr(calibration, "MAX_IMAGES_PER_IDENTITY", 3)
    model, requested = DOAN(CONFIG, 5, 3), []
    before = {name: value.clone() for name, value in model.state_dict().items()}
    calibration.calibrate_model(
        model, lambda i: requested.append(i) or make_image(i), np.arange(12) % 3, Hardware.choose(), 0
    )
    assert np.bincount(np.array(requested) % 3).tolist() == [3, 3, 3]
    assert [name for name, value in model.state_dict().items() if not value.equal(before[name])] == ["calibration"]

    save_model(model, path := tmp_path / "model", {}, {})
    assert Embedder.load(path, "cpu").model.calibration.equal(model.calibration)
    assert not load_for_fine_tuning(path, CONFIG, 5, 4).calibration.any()
    assert "calibration" not in load_for_fine_tuning(path, replace(CONFIG, calibrate=False), 5, 4).state_dict()


def test_a_calibrated_model_is_exported(tmp_path):
    assert export_onnx(load_model(ROOT / "tests/stored/model-2.safetensors"), tmp_path / "model.onnx") < 1e-4


def test_a_project_that_fine_tunes_an_uncalibrated_model_can_calibrate(tmp_path, tiny_data, doan):
    model, bank = ROOT / "tests/stored/model-1.safetensors", make_bank(tmp_path / "bank.h5")
    doan("init", tmp_path / "run", "--preset=cpu", "--model", model, "--train", tiny_data / "people", "--bank", bank)
    config = load_params(tmp_path / "run/params.yaml").train.model
    assert config == replace(load_model(model).config, calibrate=True)
