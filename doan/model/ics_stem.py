"""The IBN-based convolution stem (ICS) of TransReID-SSL, as a replacement for a ViT's patch embedding."""

from typing import Any

import torch
from timm.layers import PatchEmbed
from torch import Tensor, nn

STEM_CHANNELS = 64
STEM_STRIDE = 2


class InstanceBatchNorm(nn.Module):
    """IBN: instance normalisation of the first half of the channels, and batch normalisation of the second."""

    def __init__(self, channel_count: int) -> None:
        super().__init__()
        self.instance_norm = nn.InstanceNorm2d(channel_count // 2, affine=True)
        self.batch_norm = nn.BatchNorm2d(channel_count // 2)

    def forward(self, features: Tensor) -> Tensor:
        first_half, second_half = features.chunk(2, 1)
        return torch.cat([self.instance_norm(first_half), self.batch_norm(second_half)], 1)


class IcsPatchEmbed(PatchEmbed):
    """Three convolutions that halve the image size, then a projection of patches of half the usual size."""

    def __init__(self, *, patch_size: int, embed_dim: int, **options: Any) -> None:
        super().__init__(patch_size=patch_size, embed_dim=embed_dim, **options)
        self.conv = nn.Sequential(
            nn.Conv2d(3, STEM_CHANNELS, 7, STEM_STRIDE, padding=3, bias=False),
            InstanceBatchNorm(STEM_CHANNELS),
            nn.ReLU(),
            nn.Conv2d(STEM_CHANNELS, STEM_CHANNELS, 3, padding=1, bias=False),
            InstanceBatchNorm(STEM_CHANNELS),
            nn.ReLU(),
            nn.Conv2d(STEM_CHANNELS, STEM_CHANNELS, 3, padding=1, bias=False),
            nn.BatchNorm2d(STEM_CHANNELS),
            nn.ReLU(),
        )
        kernel_size = patch_size // STEM_STRIDE
        self.proj = nn.Conv2d(STEM_CHANNELS, embed_dim, kernel_size, stride=kernel_size)

    def forward(self, images: Tensor) -> Tensor:
        """Normalised images (B, 3, H, W) to patch tokens (B, h*w, D), or (B, h, w, D) for a ViT of dynamic size."""
        tokens = self.proj(self.conv(images)).permute(0, 2, 3, 1)
        return tokens.flatten(1, 2) if self.flatten else tokens
