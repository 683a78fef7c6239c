"""Trained models as safetensors files that hold their own configuration."""

import json
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save

from bank.errors import InputError
from bank.storage.atomic import write_atomically
from doan.model.config import ModelConfig
from doan.model.network import DOAN

FORMAT = "doan-model"
VERSION = 3
REMEDY = "Make one with `doan train`."
FINGERPRINT_PREFIX = "seen."  # of the arrays that identify the training images, and are not weights
WEIGHT_INDEPENDENT_FIELDS = ("drop_path", "mirror", "calibrate", "compare_all_parts")


def save_model(model: DOAN, path: Path, provenance: Mapping[str, Any], fingerprints: Mapping[str, np.ndarray]) -> None:
    """Write `model` atomically, with a record of how it was trained and `fingerprints` of its training images."""
    header = {
        "version": VERSION,
        "config": asdict(model.config),
        "parts": model.part_count,
        "people": model.identity_count,
        "provenance": provenance,
    }
    tensors = {name: tensor.cpu().contiguous() for name, tensor in model.state_dict().items()}
    tensors |= {FINGERPRINT_PREFIX + name: torch.tensor(array) for name, array in fingerprints.items()}
    with write_atomically(path) as temporary:
        # One metadata key, since safetensors writes several in no fixed order.
        temporary.write_bytes(save(tensors, {FORMAT: json.dumps(header, sort_keys=True)}))


def read_header(path: Path) -> dict[str, Any]:
    """The `version`, `config`, `parts`, `people` and `provenance` of a checkpoint."""
    if not path.is_file():
        raise InputError(f"{path}: no such file. {REMEDY}")
    try:
        with safe_open(path, "pt") as file:
            header = json.loads(file.metadata()[FORMAT])
        is_newer = header["version"] > VERSION
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: damaged, or not a DOAN model. {REMEDY}") from error
    if is_newer:
        raise InputError(f"{path}: written in a newer format ({header['version']}). Upgrade doan-reid.")
    return header


def is_model_file(path: Path) -> bool:
    """Whether `path` is a DOAN checkpoint, as opposed to a backbone's weights."""
    try:
        with safe_open(path, "pt") as file:
            return FORMAT in (file.metadata() or {})
    except SafetensorError:
        return False


def read_fingerprints(path: Path) -> dict[str, np.ndarray]:
    """The fingerprints that a checkpoint was saved with."""
    read_header(path)
    with safe_open(path, "np") as file:
        names = [name for name in list(file.keys()) if name.startswith(FINGERPRINT_PREFIX)]
        return {name.removeprefix(FINGERPRINT_PREFIX): file.get_tensor(name) for name in names}


def load_model(path: Path) -> DOAN:
    """Load a checkpoint in evaluation mode, on the CPU. Nothing that it names is downloaded or imported."""
    header = read_header(path)
    try:
        fields: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value for name, value in header["config"].items()
        }
        arguments = ModelConfig(**fields), header["parts"], header["people"]
        state = {name: tensor for name, tensor in load_file(path).items() if not name.startswith(FINGERPRINT_PREFIX)}
        with torch.device("meta"):  # a header alone must not decide how much memory is allocated
            expected_shapes = _get_shapes(DOAN(*arguments).state_dict())
        if expected_shapes != _get_shapes(state):
            raise ValueError("the tensors do not have the configured shapes")
        model = DOAN(*arguments)
        model.load_state_dict(state)
    except (AttributeError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{path}: its weights do not fit its configuration. {REMEDY}") from error
    return model.eval()


def load_for_fine_tuning(path: Path, config: ModelConfig, part_count: int, identity_count: int) -> DOAN:
    """Load a checkpoint with new identity classifiers. `config` may differ only in `WEIGHT_INDEPENDENT_FIELDS`."""
    saved = load_model(path)
    config = replace(config, mean=config.mean or saved.config.mean, std=config.std or saved.config.std)
    model = DOAN(config, part_count, identity_count)
    differences = {
        name: value
        for name, value in asdict(saved.config).items()
        if value != getattr(config, name) and name not in WEIGHT_INDEPENDENT_FIELDS
    }
    if differences or model.part_count != saved.part_count:
        raise InputError(
            f"{path}: this model has K={saved.part_count}, and its architecture differs from the settings. To "
            f"fine-tune it, use labels of that K, and set {json.dumps(differences)} in train.model."
        )
    state = {name: tensor for name, tensor in saved.state_dict().items() if "_neck.classifier." not in name}
    state.pop("calibration", None)
    model.load_state_dict(state, strict=False)
    return model


def _get_shapes(state: Mapping[str, torch.Tensor]) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in state.items()}
