"""The visibility head, which predicts where the person is visible and where they are hidden. Not in the paper."""

import torch
from torch import Tensor, nn


class VisibilityHead(nn.Module):
    """Classifies each cell of F_4 (B, h, w, D) as background, one of K visible parts, or one of K hidden parts."""

    def __init__(self, channels: int, part_count: int) -> None:
        super().__init__()
        self.classifier = nn.Linear(channels, 1 + 2 * part_count)

    def forward(self, features: Tensor) -> Tensor:
        """Return logits (B, 1+2K, h, w)."""
        return self.classifier(features).permute(0, 3, 1, 2)


def compute_visible_fractions(logits: Tensor) -> Tensor:
    """From the head's logits, the visible fraction of the whole person and then of each part: (B, K+1)."""
    areas = logits.float().softmax(1)[:, 1:].sum((2, 3)).unflatten(1, (2, -1))  # (B, visible or hidden, K)
    areas = torch.cat([areas.sum(2, keepdim=True), areas], 2)
    return areas[:, 0] / areas.sum(1).clamp_min(1e-12)
