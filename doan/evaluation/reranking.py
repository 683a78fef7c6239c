"""k-reciprocal re-ranking (Zhong et al., 2017) over the part distance, without a matrix of all pairs."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import torch
from scipy import sparse
from tqdm import tqdm

from bank.errors import InputError
from doan.retrieval import (
    MAX_BLOCK_DISTANCES,
    Embeddings,
    PartDistance,
    compute_part_distances,
    iterate_distance_blocks,
)

K1, K2, ORIGINAL_WEIGHT = 20, 6, 0.3  # the paper's k1, k2 and lambda
Sides = tuple[Embeddings, Embeddings]  # the queries and then the gallery, indexed as one set of N images


def iterate_reranked_blocks(
    query: Embeddings, gallery: Embeddings, device: torch.device | str = "cpu"
) -> Iterator[np.ndarray]:
    """Yield the re-ranked distances (Q, G) in blocks of rows."""
    if not (query.visible[:, 0].all() and gallery.visible[:, 0].all()):
        raise InputError("Re-ranking needs a distance between every pair. Mark index 0, the foreground, as visible.")
    neighbours, max_distances = _find_neighbours((query, gallery), device)
    features = _encode_features(_expand_reciprocal_sets(neighbours), max_distances, (query, gallery))  # (N, N)
    closest = neighbours[:, :K2]
    features = (_build_adjacency(closest) @ features / closest.shape[1]).tocsr()  # local query expansion
    gallery_features = features[len(query.visible) :].tocsc()
    first_row = 0
    for block in iterate_distance_blocks(query, gallery, device):
        np.square(block, out=block)
        block *= ORIGINAL_WEIGHT / max_distances[first_row : first_row + len(block), None] ** 2
        for row, distances in enumerate(block, first_row):
            distances += (1 - ORIGINAL_WEIGHT) * _compute_jaccard_distances(features, row, gallery_features)
        first_row += len(block)
        yield block


def _find_neighbours(sides: Sides, device: torch.device | str) -> tuple[np.ndarray, np.ndarray]:
    """Each image followed by its K1 nearest neighbours (N, K1+1), and its distance to the farthest image (N)."""
    side_distances = [PartDistance(*side, device) for side in sides]
    image_count = sum(len(side.visible) for side in sides)
    rows_per_block = max(1, MAX_BLOCK_DISTANCES // image_count)
    neighbours = np.empty((image_count, min(K1 + 1, image_count)), np.int32)
    max_distances = np.empty(image_count, np.float32)
    first_row = 0
    with tqdm(desc="re-rank", total=image_count, unit="image", leave=False, mininterval=2, delay=2) as progress:
        for side in sides:
            for start in range(0, len(side.visible), rows_per_block):
                images = side.select(slice(start, start + rows_per_block))
                block = np.hstack([distance(*images) for distance in side_distances])
                rows = first_row + np.arange(len(block))
                max_distances[rows] = block.max(1).clip(1e-12)
                block[np.arange(len(block)), rows] = -1  # an image ranks first, even among copies of itself
                neighbours[rows] = torch.from_numpy(block).topk(neighbours.shape[1], largest=False).indices.numpy()
                first_row += len(block)
                progress.update(len(block))
    return neighbours, max_distances


def _build_adjacency(neighbours: np.ndarray) -> sparse.csr_array:
    """The (N, N) matrix with a one at each image's `neighbours`."""
    row_starts = np.arange(0, neighbours.size + 1, neighbours.shape[1])
    ones = np.ones(neighbours.size, np.float32)
    return sparse.csr_array((ones, neighbours.flatten(), row_starts), (len(neighbours), len(neighbours)))


def _find_reciprocal_sets(neighbours: np.ndarray) -> sparse.csr_array:
    adjacency = _build_adjacency(neighbours)
    return adjacency * adjacency.T


def _expand_reciprocal_sets(neighbours: np.ndarray) -> sparse.coo_array:
    """R*(p, K1): R(p, K1), united with each member's R(q, K1/2) that has over two thirds of its images in it."""
    full_sets = _find_reciprocal_sets(neighbours)
    half_sets = _find_reciprocal_sets(neighbours[:, : round(K1 / 2) + 1])
    overlaps = ((full_sets @ half_sets.T) * full_sets).tocsr()
    overlaps.data = (3 * overlaps.data > 2 * half_sets.sum(1)[overlaps.indices]).astype(np.float32)
    overlaps.eliminate_zeros()
    return (full_sets + overlaps @ half_sets).tocoo()


def _encode_features(pairs: sparse.coo_array, max_distances: np.ndarray, sides: Sides) -> sparse.csr_array:
    """Weight each pair by a Gaussian kernel of its distance, and normalise each row to a sum of one."""
    query_count = len(sides[0].visible)
    distances = np.empty(pairs.nnz, np.float32)
    for row_side, column_side in product((0, 1), repeat=2):
        is_selected = ((pairs.row >= query_count) == row_side) & ((pairs.col >= query_count) == column_side)
        rows = pairs.row[is_selected] - row_side * query_count
        columns = pairs.col[is_selected] - column_side * query_count
        distances[is_selected] = np.nanmean(
            compute_part_distances(sides[row_side], rows, sides[column_side], columns), 1
        )
    weights = np.exp(-((distances / max_distances[pairs.row]) ** 2))
    weights /= np.bincount(pairs.row, weights)[pairs.row]
    return sparse.csr_array((weights, (pairs.row, pairs.col)), pairs.shape)


def _compute_jaccard_distances(features: sparse.csr_array, row: int, gallery_features: sparse.csc_array) -> np.ndarray:
    """The Jaccard distances (G) of one row of `features`. Rows sum to one, so the union is 2 - the intersection."""
    entries = slice(*features.indptr[row : row + 2])
    overlapping = gallery_features[:, features.indices[entries]]
    minima = np.minimum(overlapping.data, features.data[entries].repeat(np.diff(overlapping.indptr)))
    intersections = np.bincount(overlapping.indices, minima, gallery_features.shape[0])
    return 1 - intersections / (2 - intersections)
