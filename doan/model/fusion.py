"""The fusion block, folded so that the concatenation of upsampled stages never exists.

The paper upsamples F_1..F_4, concatenates them and applies a 1x1 convolution. Upsampling, the convolution and
mask pooling are all linear, so they may run in whichever order is cheapest.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from doan.runtime.linear import Linear, linear


def make_upsampling_matrix(input_length: int, output_length: int, like: Tensor) -> Tensor:
    """Linear interpolation along one axis, as (output_length, input_length) with the dtype and device of `like`."""
    identity = torch.eye(input_length, dtype=like.dtype, device=like.device)
    return F.interpolate(identity[None], output_length, mode="linear")[0].T


class Fusion(nn.Module):
    """One 1x1 convolution from the channels of all stages to those of the last stage."""

    def __init__(self, channels: list[int]) -> None:
        super().__init__()
        self.channels = channels
        self.linear = Linear(sum(channels), channels[-1])

    def forward(self, stages: list[Tensor]) -> Tensor:
        """Return the fused map (B, h, w, D), at the first stage's size."""
        fine_stage, *coarse_stages = stages
        batch_size, height, width, _ = fine_stage.shape
        if coarse_stages[-1].shape[1:3] == (height, width):  # a plain ViT's layers need no upsampling
            return self.linear(torch.cat(stages, 3))
        fine_weight, *coarse_weights = self.linear.weight.split(self.channels, 1)
        fine = linear(fine_stage, fine_weight, self.linear.bias).flatten(2)  # (B, h, w*D)
        full_width = [
            make_upsampling_matrix(stage.shape[2], width, weight) @ linear(stage, weight)  # (B, h_i, w, D)
            for stage, weight in zip(coarse_stages, coarse_weights, strict=True)
        ]
        # One product upsamples the coarse stages to full height and sums them.
        matrices = [make_upsampling_matrix(stage.shape[1], height, fine_weight) for stage in coarse_stages]
        to_full_height = torch.cat(matrices, 1).to(fine.dtype).expand(batch_size, -1, -1)  # (B, h, sum of h_i)
        # In place, the backward pass is slower.
        add_product = fine.baddbmm if torch.is_grad_enabled() else fine.baddbmm_
        fused = add_product(to_full_height, torch.cat(full_width, 1).flatten(2))
        return fused.unflatten(2, (width, -1))

    def pool(self, stages: list[Tensor], masks: Tensor) -> Tensor:
        """Return the means of the fused map weighted by each of `masks` (B, M, h, w), as (B, M, D)."""
        height, width = masks.shape[2:]
        masks = masks / masks.sum((2, 3), keepdim=True).clamp_min(1e-12)
        pooled = []
        stage_masks = masks
        for stage in stages:
            stage_height, stage_width = stage.shape[1:3]
            if stage_masks.shape[2:] != (stage_height, stage_width):
                row_matrix = make_upsampling_matrix(stage_height, height, masks)
                column_matrix = make_upsampling_matrix(stage_width, width, masks)
                stage_masks = row_matrix.T @ masks @ column_matrix
            pooled.append(stage_masks.flatten(2) @ stage.flatten(1, 2))  # (B, M, D_i)
        return self.linear(torch.cat(pooled, 2))
