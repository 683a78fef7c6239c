"""Building the user's own losses, heads and augmentations from their import paths."""

import importlib
import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from torch import nn

from bank.errors import InputError
from doan.data.augment import Sample
from doan.model.network import DOAN
from doan.training.criterion import Criterion, WeightedLoss
from pipeline.stages.train.params import AugmentationParams, ExtensionParams, TrainParams


class UserAugmentation(NamedTuple):
    name: str
    transform: Callable[[Sample, np.random.Generator], Sample]
    probability: float

    def apply(self, sample: Sample, rng: np.random.Generator) -> None:
        """With its probability, replace the contents of `sample`'s arrays by the transform's result."""
        if rng.random() >= self.probability:
            return
        result = self.transform(Sample(*(array.copy() for array in sample)), rng)
        expected = [(array.shape, array.dtype) for array in sample]
        if not isinstance(result, Sample) or [(array.shape, array.dtype) for array in result] != expected:
            raise InputError(
                f"train.augmentations.{self.name} must return a Sample of uint8 arrays with the shapes that it was "
                "given. Use `sample._replace(image=...)`."
            )
        for array, replacement in zip(sample, result, strict=True):
            array[:] = replacement


def build_criterion(params: TrainParams, model: DOAN) -> Criterion:
    """DOAN's criterion, with the heads and losses that `params` names."""
    sizes = {
        "channels": model.backbone.channels[-1],
        "part_count": model.part_count,
        "identity_count": model.identity_count,
    }
    heads = {name: _build_module(f"train.heads.{name}", head, sizes) for name, head in params.heads.items()}
    losses = {
        name: WeightedLoss(_build_module(f"train.losses.{name}", loss, sizes), loss.weight)
        for name, loss in params.losses.items()
    }
    return Criterion(params, losses, heads)


def build_augmentations(augmentations: Mapping[str, AugmentationParams]) -> list[UserAugmentation]:
    return [
        UserAugmentation(name, _instantiate(f"train.augmentations.{name}", params, {}), params.probability)
        for name, params in sorted(augmentations.items())  # DVC does not notice a change of order in a mapping
    ]


def _build_module(key: str, params: ExtensionParams, sizes: Mapping[str, int]) -> nn.Module:
    module = _instantiate(key, params, sizes)
    if not isinstance(module, nn.Module):
        raise InputError(f"{key}: {params.target} is not a torch.nn.Module. Derive it from that class.")
    return module


def _instantiate(key: str, params: ExtensionParams, sizes: Mapping[str, int]) -> Any:
    """Construct `params.target` from `params.arguments`, and from those `sizes` that its constructor names."""
    module_name, _, class_name = params.target.rpartition(".")
    try:
        target = getattr(importlib.import_module(module_name), class_name)
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"{key}: cannot import {params.target} ({error}). Put its module in the project's directory, or correct "
            "the import path."
        ) from error
    if not inspect.isclass(target):
        raise InputError(f"{key}: {params.target} is not a class. Name a class whose instances are callable.")
    signature = inspect.signature(target)
    arguments = {name: size for name, size in sizes.items() if name in signature.parameters} | params.arguments
    try:
        signature.bind(**arguments)
    except TypeError as error:
        raise InputError(f"{key}: {params.target}{signature}: {error}. Correct {key}.arguments.") from error
    return target(**arguments)
