"""The visibility-aware distance."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from bank.errors import InputError
from doan.runtime.linear import linear

MAX_BLOCK_DISTANCES = 1 << 25  # distances in memory at once
TILE_SIDE = 2048  # queries and gallery images whose distances stay in the CPU cache while the parts are summed
MAX_GATHERED_ELEMENTS = 1 << 18  # embedding values gathered at once: few enough to stay in the CPU cache


class Embeddings(NamedTuple):
    """Index 0 of the second axis is the foreground, which is visible in every image but an empty box."""

    embeddings: np.ndarray  # float32 (N, K+1, D), each of unit length, or zero for an empty box
    visible: np.ndarray  # bool (N, K+1)

    def select(self, rows: slice | np.ndarray) -> "Embeddings":
        return Embeddings(self.embeddings[rows], self.visible[rows])


class Split(NamedTuple):
    """The queries or the gallery of a test set."""

    embeddings: np.ndarray  # (N, K+1, D)
    visible: np.ndarray  # (N, K+1)
    identity_labels: np.ndarray  # (N)
    cameras: np.ndarray  # (N)

    def drop_labels(self) -> Embeddings:
        return Embeddings(self.embeddings, self.visible)


class PartDistance:
    """Eq. 8 against one gallery: the mean Euclidean distance over the embeddings visible in both images."""

    def __init__(self, gallery: np.ndarray, visible: np.ndarray, device: torch.device | str = "cpu") -> None:
        _check_shapes("gallery", gallery, visible)
        self._device = device
        self._gallery = self._to_tensor(gallery)  # (G, K+1, D)
        self._visible = self._to_tensor(visible).T.contiguous()  # (K+1, G)
        self._squared_norms = torch.linalg.vector_norm(self._gallery, dim=2).square().T.contiguous()  # (K+1, G)

    def __call__(self, queries: np.ndarray, visible: np.ndarray) -> np.ndarray:
        """Distances, float32 (Q, G). The distance is infinite if two images have no visible part in common."""
        _check_shapes("query", queries, visible)
        if np.shape(queries)[1:] != self._gallery.shape[1:]:
            raise InputError(
                f"The query embeddings are {np.shape(queries)} and the gallery's are {tuple(self._gallery.shape)}. "
                "Embed both with the same model."
            )
        distances = self._gallery.new_empty(len(queries), len(self._gallery))
        for rows in _split_evenly(len(queries), TILE_SIDE):
            self._fill_distances(distances[rows], self._to_tensor(queries[rows]), self._to_tensor(visible[rows]))
        return distances.cpu().numpy()

    def _fill_distances(self, distances: Tensor, queries: Tensor, visible: Tensor) -> None:
        """Use |q - g|^2 = |q|^2 + |g|^2 - 2 q.g, on only the queries in which each part is visible."""
        rows_by_part = [column.nonzero()[:, 0] for column in visible.T]
        scaled_queries = [queries[rows, part].mul_(-2) for part, rows in enumerate(rows_by_part)]
        squared_norms = [scaled.square().sum(1, keepdim=True) / 4 for scaled in scaled_queries]
        for tile in _split_evenly(len(self._gallery), TILE_SIDE if visible.is_cpu else 16 * TILE_SIDE):
            shared_counts = visible @ self._visible[:, tile]
            sums = torch.zeros_like(shared_counts)
            for part, rows in enumerate(rows_by_part):
                squared = linear(scaled_queries[part], self._gallery[tile, part], self._squared_norms[part, tile])
                part_distances = squared.add_(squared_norms[part]).clamp_min_(0).sqrt_()
                sums.index_add_(0, rows, part_distances.mul_(self._visible[part, tile]))
            distances[:, tile] = sums.div_(shared_counts).masked_fill_(shared_counts == 0, torch.inf)

    def _to_tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, dtype=torch.float32, device=self._device)


def iterate_distance_blocks(
    query: Embeddings, gallery: Embeddings, device: torch.device | str = "cpu"
) -> Iterator[np.ndarray]:
    """Yield the distances (Q, G) in blocks of rows."""
    distance = PartDistance(*gallery, device)
    rows_per_block = max(1, MAX_BLOCK_DISTANCES // max(1, len(gallery.visible)))
    for rows in _split_evenly(len(query.visible), rows_per_block):
        yield distance(*query.select(rows))


def compute_part_distances(first: Embeddings, rows: np.ndarray, second: Embeddings, columns: np.ndarray) -> np.ndarray:
    """Each part's distance (P, K+1) for P pairs of indices, or NaN where the part is hidden in either image."""
    distances = np.empty((len(rows), first.visible.shape[1]), np.float32)
    pairs_per_block = max(1, MAX_GATHERED_ELEMENTS // math.prod(first.embeddings.shape[1:]))
    for block in _split_evenly(len(rows), pairs_per_block):
        differences = np.subtract(first.embeddings[rows[block]], second.embeddings[columns[block]], dtype=np.float32)
        distances[block] = np.sqrt(np.vecdot(differences, differences))
    return np.where(np.logical_and(first.visible[rows], second.visible[columns]), distances, np.float32("nan"))


def _check_shapes(side: str, embeddings: np.ndarray, visible: np.ndarray) -> None:
    if np.ndim(embeddings) != 3 or np.shape(visible) != np.shape(embeddings)[:2]:
        raise InputError(
            f"The {side} embeddings are {np.shape(embeddings)} and their visibility is {np.shape(visible)}. "
            "Give them as (N, K+1, D) and (N, K+1)."
        )


def _split_evenly(count: int, max_length: int) -> list[slice]:
    """The fewest slices of up to `max_length` that cover `range(count)`, with nearly equal lengths."""
    slice_count = math.ceil(count / max_length)
    return [slice(count * index // slice_count, count * (index + 1) // slice_count) for index in range(slice_count)]
