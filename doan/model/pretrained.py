"""Loading pre-trained weights into a backbone, with no weight left random."""

import json
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import torch
from timm.models import load_state_dict

from bank.errors import InputError, format_list
from doan.model.backbone import Backbone
from doan.model.config import Colour, ModelConfig
from doan.model.conversion import IncompatibleWeightsError, StateDict, convert_to_network, rename_reid_checkpoint

IMAGENET_MEAN: Colour = (0.485, 0.456, 0.406)
IMAGENET_STD: Colour = (0.229, 0.224, 0.225)
TIMM_HEAD_NAMES = {"head", "fc", "classifier"}  # modules after the last stage, which are never run
SELF_SUPERVISED_KEYS = ("teacher", "student")  # DINO-style training saves both networks; the teacher is preferred
MIN_PREFIX_COVERAGE = 0.1  # fraction of the network's keys; fewer than this match by coincidence


def load_backbone(backbone: Backbone, path: Path) -> list[str]:
    """Fill every weight of `backbone` from a safetensors or torch file, and return the file's unused keys."""
    state, unused_keys = read_backbone_weights(backbone, path)
    backbone.net.load_state_dict(state, strict=False)
    return unused_keys


def read_backbone_weights(backbone: Backbone, path: Path) -> tuple[StateDict, list[str]]:
    """The tensors of `path` under the names of `backbone.net`, and the unused keys.

    Raises `InputError` unless they cover the whole network. Only the shapes of `backbone` are read, so it may be on
    the meta device.
    """
    network = backbone.net
    ignored_modules = set() if backbone.is_custom else TIMM_HEAD_NAMES
    expected = {key: tensor for key, tensor in network.state_dict().items() if _get_root(key) not in ignored_modules}
    mismatch = f"{path}: these weights do not fit {backbone.name}"
    remedy = "Set train.model.backbone to the architecture that they were trained with"

    checkpoint = _read_state_dict(path)
    try:
        if not backbone.is_custom:
            checkpoint = rename_reid_checkpoint(checkpoint, network, backbone.config)
        prefix = _find_prefix(checkpoint, expected)
        state = {key.removeprefix(prefix): tensor for key, tensor in checkpoint.items() if key.startswith(prefix)}
        if not backbone.is_custom:
            state = convert_to_network(state, network, backbone.config)
    except IncompatibleWeightsError as error:
        raise InputError(f"{mismatch}: {error}.") from error
    except (AttributeError, IndexError, KeyError, RuntimeError, ValueError, AssertionError) as error:
        raise InputError(f"{mismatch} ({error}). {remedy}.") from error

    if differences := _list_differences(state, expected, backbone.pruned_prefixes):
        raise InputError(f"{mismatch}. {remedy}:{format_list(differences, 8)}")
    unused_keys = [key for key in state if key not in expected]
    unused_keys += [key for key in checkpoint if not key.startswith(prefix)]
    return {key: tensor for key, tensor in state.items() if key in expected}, unused_keys


def read_normalisation(config: ModelConfig, path: Path) -> tuple[Colour, Colour]:
    """The RGB mean and standard deviation of pre-training: from `config`, or timm's `config.json` beside `path`."""
    if config.mean and config.std:
        return config.mean, config.std
    try:
        pretrained_config = json.loads(path.with_name("config.json").read_bytes())["pretrained_cfg"]
        return tuple(pretrained_config["mean"]), tuple(pretrained_config["std"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path}: the input normalisation of these weights is unknown. Set train.model.mean and train.model.std "
            f"as in their pre-training; ImageNet's are {list(IMAGENET_MEAN)} and {list(IMAGENET_STD)}."
        ) from error


def _read_state_dict(path: Path) -> StateDict:
    """Read the tensors of a checkpoint, in torch's restricted (`weights_only`) mode."""
    try:
        with torch.serialization.safe_globals(_list_numpy_scalar_globals()):
            state = load_state_dict(str(path), weights_only=True)
        state = next((state[key] for key in SELF_SUPERVISED_KEYS if key in state), state)
        return {key: value for key, value in state.items() if torch.is_tensor(value)}
    except Exception as error:  # unpickling can raise any exception
        raise InputError(
            f"{path}: damaged, or contains Python objects other than plain tensors and numbers, which are unsafe to "
            "load. Download it again, or save only its state_dict."
        ) from error


def _list_numpy_scalar_globals() -> list[Any]:
    """What a pickled NumPy number refers to. Training code often saves a score beside the weights."""
    construct_scalar = np.float32().__reduce__()[0]
    numeric_codes = "?" + np.typecodes["AllInteger"] + np.typecodes["Float"]
    dtype_classes = {type(np.dtype(code)) for code in numeric_codes}
    numpy_1_alias = (construct_scalar, "numpy.core.multiarray.scalar")
    return [construct_scalar, numpy_1_alias, np.dtype, *dtype_classes]


def _find_prefix(checkpoint_keys: Collection[str], expected_keys: Collection[str]) -> str:
    """The prefix, such as `module.base.`, under which a checkpoint has the most expected keys."""
    match_counts: Counter[str] = Counter()
    for key in checkpoint_keys:
        name_starts = [0, *(index + 1 for index, character in enumerate(key) if character == ".")]
        prefixes = [key[:start] for start in name_starts if key[start:] in expected_keys]
        # Count only the shortest: in a ResNet, `layer1.0.conv1.weight` also ends in the key `conv1.weight`.
        match_counts.update(prefixes[:1])
    prefix = max(match_counts, key=match_counts.__getitem__, default="")
    return prefix if match_counts[prefix] >= MIN_PREFIX_COVERAGE * len(expected_keys) else ""


def _list_differences(state: StateDict, expected: StateDict, pruned_prefixes: tuple[str, ...]) -> list[str]:
    """Describe each tensor that is missing, has another shape, or belongs to a layer that the network lacks."""
    missing = [f"{key}: missing" for key in expected if key not in state and not key.endswith("num_batches_tracked")]
    wrong_shapes = [
        f"{key}: {list(state[key].shape)} in the file, {list(tensor.shape)} in the model"
        for key, tensor in expected.items()
        if key in state and state[key].shape != tensor.shape
    ]
    expected_roots = set(map(_get_root, expected))
    unexpected = [
        f"{key}: not in the model"
        for key in state
        if key not in expected and _get_root(key) in expected_roots and not key.startswith(pruned_prefixes)
    ]
    return missing + wrong_shapes + unexpected


def _get_root(key: str) -> str:
    """The top-level module of a state dict key."""
    return key.partition(".")[0]
