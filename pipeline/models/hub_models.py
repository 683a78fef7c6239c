"""Loading models through transformers, and preparing their input."""

from typing import Any

import numpy as np
import torch
import transformers
from safetensors import SafetensorError
from torch import Tensor
from transformers.image_utils import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD

from bank.errors import InputError
from pipeline.models.weights import Weights


def load_pretrained(model_class: Any, weights: Weights, device: torch.device) -> Any:
    """Load a `model.safetensors` and the `config.json` beside it, in evaluation mode, with no weight left random."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    wrong_weights_error = InputError(
        f"{weights.path}: not {model_class.__name__} weights. Name a model.safetensors of that architecture, "
        "with its config.json beside it."
    )
    if weights.path.name != "model.safetensors" or not weights.path.with_name("config.json").is_file():
        raise wrong_weights_error
    try:
        model, loading_info = model_class.from_pretrained(
            weights.path.parent,
            local_files_only=True,
            use_safetensors=True,
            dtype=torch.float32,
            output_loading_info=True,
        )
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        raise wrong_weights_error from error
    if loading_info["missing_keys"]:
        raise wrong_weights_error
    # Registers change every feature, and `Dinov2Model` would load such weights without them.
    if any("register_tokens" in key for key in loading_info["unexpected_keys"]):
        raise InputError(
            f"{weights.path}: these weights have register tokens, which {model_class.__name__} does not support. "
            "Name a model without registers, such as facebook/dinov2-small."
        )
    if device.type == "cpu":  # fused attention is slower there
        model.set_attn_implementation("eager")
    return model.to(device).eval()


def normalise_images(images: np.ndarray, device: torch.device) -> Tensor:
    """RGB uint8 (B, H, W, 3) to ImageNet-normalised float32 (B, 3, H, W)."""
    pixels = torch.from_numpy(images).to(device) / 255
    normalised = (pixels - pixels.new_tensor(IMAGENET_DEFAULT_MEAN)) / pixels.new_tensor(IMAGENET_DEFAULT_STD)
    return normalised.permute(0, 3, 1, 2)
