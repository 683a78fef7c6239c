"""Nearest-neighbour search in a gallery that arrives in blocks."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch

from bank.errors import InputError
from doan.retrieval import MAX_BLOCK_DISTANCES, Embeddings, PartDistance, compute_part_distances

NO_MATCH = -1


class Hits(NamedTuple):
    """The T nearest gallery images of each of Q queries, nearest first."""

    images: np.ndarray  # (Q, T): gallery indices, or NO_MATCH where the distance is infinite
    distance: np.ndarray  # (Q, T)
    parts: np.ndarray  # (Q, T, K+1): each part's distance, or NaN where the part is hidden in either image


def search(query: Embeddings, gallery: Iterable[Embeddings], top: int, device: torch.device | str = "cpu") -> Hits:
    """Find the `top` nearest gallery images of each query. Memory does not grow with the gallery."""
    if top < 0:
        raise InputError(f"top is {top}. Give the number of results for each query.")
    query_count, slot_count = query.visible.shape
    no_distances = np.empty((query_count, 0, slot_count), np.float32)
    hits = Hits(np.empty((query_count, 0), int), no_distances[..., 0], no_distances)
    images_per_block = max(1, MAX_BLOCK_DISTANCES // max(1, query_count))
    first_index = 0
    for chunk in gallery:
        if isinstance(chunk, np.ndarray):
            raise InputError("gallery must be a list of blocks of embeddings. Pass one block as [gallery].")
        for start in range(0, len(chunk.visible), images_per_block):
            rows = slice(start, start + images_per_block)
            block = Embeddings(chunk.embeddings[rows], chunk.visible[rows])
            hits = _merge_block(hits, query, block, first_index, top, device)
            first_index += len(block.visible)
    hits.images[np.isinf(hits.distance)] = NO_MATCH
    return hits


def _merge_block(
    hits: Hits, query: Embeddings, block: Embeddings, first_index: int, top: int, device: torch.device | str
) -> Hits:
    """The `top` nearest among `hits` and the images of `block`, whose gallery indices start at `first_index`."""
    previous_count = hits.images.shape[1]
    candidates = np.hstack([hits.distance, PartDistance(*block, device)(query.embeddings, query.visible)])
    columns = torch.from_numpy(candidates).topk(min(top, candidates.shape[1]), largest=False).indices.numpy()
    images = columns - previous_count + first_index
    parts = np.empty((*columns.shape, hits.parts.shape[2]), np.float32)

    is_previous = columns < previous_count
    previous_positions = (is_previous.nonzero()[0], columns[is_previous])
    images[is_previous] = hits.images[previous_positions]
    parts[is_previous] = hits.parts[previous_positions]
    is_new = ~is_previous
    parts[is_new] = compute_part_distances(query, is_new.nonzero()[0], block, columns[is_new] - previous_count)
    return Hits(images, np.take_along_axis(candidates, columns, 1), parts)
