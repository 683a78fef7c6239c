"""Exact range search over thumbnails, without comparing all pairs."""

from collections.abc import Callable

import numpy as np
from scipy.spatial import KDTree

COMPONENT_COUNT = 16
MAX_FIT_ROWS = 2048
MAX_PAIRS = 1 << 15  # compared at once, which bounds the memory
ROUNDING_MARGIN = 0.01  # grey levels, added to the search radius for the float32 projection

# Takes P query indices and P thumbnail indices, and returns bool (P).
PairPredicate = Callable[[np.ndarray, np.ndarray], np.ndarray]


class ThumbnailIndex:
    """A k-d tree over the leading principal components of flattened uint8 thumbnails (N, D).

    An orthonormal projection never lengthens a distance, so the tree returns every true match as a candidate.
    """

    def __init__(self, thumbnails: np.ndarray) -> None:
        self.thumbnails = thumbnails
        sample = thumbnails[:: len(thumbnails) // MAX_FIT_ROWS + 1].astype(np.float64)
        sample -= sample.sum(0) / max(1, len(sample))
        self._components = np.linalg.eigh(sample.T @ sample).eigenvectors[:, -COMPONENT_COUNT:].astype(np.float32)
        self._tree = KDTree(thumbnails @ self._components)

    def __len__(self) -> int:
        return len(self.thumbnails)

    def find_matches(self, queries: np.ndarray, tolerance: float, accept: PairPredicate | None = None) -> np.ndarray:
        """For each row of `queries` (M, D), the index of a thumbnail within `tolerance` grey levels RMS, or -1.

        With `accept`, only the pairs for which it returns True can match.
        """
        matches = np.full(len(queries), -1)
        max_squared_distance = tolerance**2 * queries.shape[1]
        radius = max_squared_distance**0.5 + ROUNDING_MARGIN
        projected = queries @ self._components
        # Asking for few neighbours first keeps a large group of near-identical thumbnails cheap.
        pending, neighbour_count = np.arange(len(queries)), 2
        while len(pending):
            unresolved = []
            batch_size = max(1, MAX_PAIRS // neighbour_count)
            for start in range(0, len(pending), batch_size):
                batch = pending[start : start + batch_size]
                neighbours = self._tree.query(projected[batch], neighbour_count, distance_upper_bound=radius)[1]
                is_candidate = neighbours < len(self)  # SciPy pads with the number of points
                rows, candidates = batch[is_candidate.nonzero()[0]], neighbours[is_candidate]
                differences = queries[rows].astype(np.int32) - self.thumbnails[candidates]
                is_match = np.vecdot(differences, differences) <= max_squared_distance
                if accept:
                    is_match &= accept(rows, candidates)
                matches[rows[is_match]] = candidates[is_match]
                unresolved.append(batch[is_candidate[:, -1] & (matches[batch] < 0)])
            pending, neighbour_count = np.concatenate(unresolved), 8 * neighbour_count
        return matches
