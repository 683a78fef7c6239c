"""DINOv2 patch features of person crops."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from transformers import Dinov2Model

from doan.images import resize
from doan.runtime.hardware import Hardware
from pipeline.models.hub_models import load_pretrained, normalise_images
from pipeline.models.weights import Weights

PATCH_GRID = (16, 8)  # rows and columns of patches in a crop


class Dinov2:
    def __init__(self, weights: Weights, hardware: Hardware) -> None:
        self.hardware = hardware
        self.model = load_pretrained(Dinov2Model, weights, hardware.device)
        hardware.cast_weights(self.model)

    @torch.no_grad()
    def __call__(self, images: Sequence[np.ndarray]) -> Tensor:
        """RGB uint8 crops of any size to unit-length features (B, *PATCH_GRID, D), on the CPU."""
        patch_size = self.model.config.patch_size
        input_size = (PATCH_GRID[0] * patch_size, PATCH_GRID[1] * patch_size)
        batch = np.stack([resize(image, input_size) for image in images])
        with self.hardware.autocast():
            tokens = self.model(normalise_images(batch, self.hardware.device)).last_hidden_state
        patch_tokens = tokens[:, 1:].float()  # without the class token
        return F.normalize(patch_tokens, dim=2).unflatten(1, PATCH_GRID).cpu()
