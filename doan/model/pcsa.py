"""Parallel channel and spatial attention (PCSA), with the pixel classifier that follows it."""

from collections.abc import Iterable, Iterator, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

# PCSA makes many passes over the fused map. A CPU processes this many elements at a time, which stay in its cache.
CHUNK_ELEMENT_COUNT = 1 << 21


class Gate(nn.Module):
    """A 3x3 convolution from a mean and a maximum, each (B, rows, columns), to weights in 0..1 of that shape."""

    def __init__(self, norm: bool) -> None:
        super().__init__()
        self.conv = nn.Conv2d(2, 1, 3, padding=1, bias=not norm)
        self.norm = nn.BatchNorm2d(1) if norm else nn.Identity()

    def forward(self, mean: Tensor, maximum: Tensor) -> Tensor:
        pair = torch.stack([mean, maximum], 3).permute(0, 3, 1, 2)  # channels-last convolves fastest
        return self.norm(self.conv(pair)).squeeze(1).sigmoid()


class AttentiveClassifier(nn.Module):
    """Maps F_n1 (B, h, w, D) through PCSA to part logits (B, K+1, h, w).

    The spatial gate is constant over channels, so it multiplies the K+1 logits and not the D features.
    """

    def __init__(self, channels: int, part_count: int, channel_attention: bool, spatial_attention: bool) -> None:
        super().__init__()
        self.channel_attention = channel_attention
        self.spatial_attention = spatial_attention
        if channel_attention:
            self.height_gate = Gate(norm=True)
            self.width_gate = Gate(norm=True)
        if spatial_attention:
            self.spatial_gate = Gate(norm=False)
        self.classifier = nn.Linear(channels, part_count + 1)

    def forward(self, features: Tensor) -> Tensor:
        chunks = self._attend_to_channels(features) if self.channel_attention else _split_batch(features, features)
        if self.spatial_attention:
            logits = self._classify_with_spatial_attention(chunks)
        else:
            logits = torch.cat([self.classifier(chunk) for chunk in chunks])
        return logits.permute(0, 3, 1, 2)

    def _attend_to_channels(self, features: Tensor) -> Iterator[Tensor]:
        """PCA: yields Y = X * A + X * C, in the chunks of `_split_batch`."""
        chunks = _split_batch(features, features)
        pooled = [_pool_rows_and_columns(chunk) for chunk in chunks]
        row_means, column_means = torch.cat([means for means, _ in pooled]).split(features.shape[1:3], 1)
        row_maxima, column_maxima = torch.cat([maxima for _, maxima in pooled]).split(features.shape[1:3], 1)
        row_gates = self.height_gate(row_means, row_maxima)[:, :, None]  # A: (B, h, 1, D)
        column_gates = self.width_gate(column_means, column_maxima)[:, None]  # C: (B, 1, w, D)
        gates = zip(_split_batch(row_gates, features), _split_batch(column_gates, features), strict=True)
        for chunk, (row_gate, column_gate) in zip(chunks, gates, strict=True):
            yield chunk * (row_gate + column_gate)

    def _classify_with_spatial_attention(self, chunks: Iterable[Tensor]) -> Tensor:
        """SA and the classifier: returns logits (B, h, w, K+1)."""
        # One more row of the classifier's weight computes the mean over channels.
        weight = F.pad(self.classifier.weight, (0, 0, 0, 1), value=1 / self.classifier.in_features)
        projections, maxima = [], []
        for chunk in chunks:
            projections.append(F.linear(chunk, weight))
            maxima.append(_max_over_channels(chunk))
        projected = torch.cat(projections)  # (B, h, w, K+2)
        spatial_gate = self.spatial_gate(projected[..., -1], torch.cat(maxima))  # (B, h, w)
        return projected[..., :-1] * spatial_gate[..., None] + self.classifier.bias


def _max_over_channels(features: Tensor) -> Tensor:
    """`amax` is faster than `max`, except in its backward pass."""
    return features.max(3).values if features.requires_grad else features.amax(3)


def _split_batch(tensor: Tensor, features: Tensor) -> Sequence[Tensor]:
    """Split `tensor` along the batch, into as many images as have `CHUNK_ELEMENT_COUNT` elements in `features`."""
    if torch.compiler.is_compiling() or not features.is_cpu:
        return [tensor]
    return tensor.split(max(1, CHUNK_ELEMENT_COUNT // features[0].numel()))


def _pool_rows_and_columns(features: Tensor) -> tuple[Tensor, Tensor]:
    """Each channel's mean and maximum in every row and then in every column of (B, h, w, D), as (B, h+w, D).

    On a CPU, `sum` is several times faster than a 16-bit `mean`, and `max_pool2d` than `max`. The backward pass of
    `max_pool2d` transposes the whole map, so the maxima are gathered by index where they need a gradient.
    """
    _, height, width, _ = features.shape
    row_means = features.sum(2, dtype=features.dtype) / width
    column_means = features.sum(1, dtype=features.dtype) / height
    means = torch.cat([row_means, column_means], 1)

    channels_first = features.detach().permute(0, 3, 1, 2)
    row_maxima, row_indices = F.max_pool2d(channels_first, (1, width), return_indices=True)
    column_maxima, column_indices = F.max_pool2d(channels_first, (height, 1), return_indices=True)
    if features.requires_grad:
        indices = torch.cat([row_indices.flatten(2).mT, column_indices.flatten(2).mT], 1)
        return means, features.flatten(1, 2).gather(1, indices)
    return means, torch.cat([row_maxima.flatten(2).mT, column_maxima.flatten(2).mT], 1)
