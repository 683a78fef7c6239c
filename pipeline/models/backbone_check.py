"""Checking a backbone and its weights before any stage has run."""

import sys
from dataclasses import replace
from pathlib import Path

import torch

from doan.model.backbone import Backbone, is_import_path, register_backbone
from doan.model.checkpoint import is_model_file, load_for_fine_tuning, read_header
from doan.model.config import ModelConfig
from doan.model.pretrained import IMAGENET_MEAN, IMAGENET_STD, read_backbone_weights, read_normalisation
from pipeline.models.weights import WeightsUnavailableError, fetch_weights


def check_backbone(weights: str, config: ModelConfig, project_directory: Path) -> None:
    """Raise the `InputError` that training would raise for `weights` (`train.weights`) and `config`.

    Relative paths and import paths are resolved in `project_directory`, so `config` must come from the user. Weights
    that cannot be obtained only print a warning, which lets an offline machine create a project.
    """
    register_backbone(config.backbone, project_directory)
    backbone = _build_backbone(config)  # before any download, so that a wrong name or size is reported at once
    try:
        path = fetch_weights(weights, project_directory).path
    except WeightsUnavailableError as error:
        print(f"Warning: train.weights could not be checked, and training needs them. {error}", file=sys.stderr)
        return
    if is_model_file(path):
        load_for_fine_tuning(path, config, read_header(path)["parts"], 1)
    else:
        read_backbone_weights(backbone, path)
        read_normalisation(config, path)


def _build_backbone(config: ModelConfig) -> Backbone:
    """A backbone with the right shapes. A user's own class is also run once, which checks its feature maps."""
    if not is_import_path(config.backbone):
        with torch.device("meta"):  # initialising the weights would take seconds
            return Backbone(config)
    backbone = Backbone(replace(config, mean=IMAGENET_MEAN, std=IMAGENET_STD)).eval()  # the values are irrelevant
    with torch.no_grad():
        backbone(torch.zeros(1, 3, *config.size))
    return backbone
