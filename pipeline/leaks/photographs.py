"""Recognition of test crops and test frames among a bank's source photographs, by their 8x8 thumbnails."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bank.thumbnail_index import ThumbnailIndex
from bank.thumbnails import THUMBNAIL_SIDE
from pipeline.formats.images import ImageSet

CELL_COUNT = THUMBNAIL_SIDE**2
# The largest differences between the thumbnails of two copies, in grey levels RMS. The frames of a fixed camera
# resemble each other, and a masked thumbnail has few cells, so those two need the lower values.
CROP_TOLERANCE, FRAME_TOLERANCE, MASKED_TOLERANCE = 3.0, 1.0, 1.5
# A difference must also be small beside the thumbnail's own contrast, or all dark and flat images would match.
MAX_RELATIVE_DIFFERENCE = 0.1
MIN_CONTRAST = 10.0  # grey levels RMS
MIN_KNOWN_CELLS = 8  # of a masked thumbnail
KEY_SIDE = 2  # a masked thumbnail is looked up by one square of known cells


def find_test_photographs(photographs: np.ndarray, test: ImageSet) -> dict[int, str]:
    """Map each row of `photographs`, uint8 thumbnails (S, 192), that is a crop or frame of `test` to its name."""
    photographs = photographs.reshape(-1, CELL_COUNT, 3)
    crops = test.file["thumbnails"][()].reshape(-1, CELL_COUNT, 3)
    frames = test.frame_thumbnails.reshape(-1, CELL_COUNT, 3)
    names = dict.fromkeys(_match_whole(photographs, frames, FRAME_TOLERANCE), "a video frame")
    matches = _match_masked(photographs, crops) | _match_whole(photographs, crops, CROP_TOLERANCE)
    return names | {row: test.names[index] for row, index in matches.items()}


def _match_whole(photographs: np.ndarray, references: np.ndarray, tolerance: float) -> dict[int, int]:
    """Map rows of `photographs` to matching rows of `references`. Both are (..., 64, 3)."""
    is_known = np.ones(photographs.shape[:2], bool)
    return _match_cells(photographs, is_known, references, np.arange(CELL_COUNT), tolerance)


def _match_masked(photographs: np.ndarray, references: np.ndarray) -> dict[int, int]:
    """Like `_match_whole`, but ignore black cells: `doan bank add` zeroes the cells that are not fully opaque."""
    is_known = photographs.any(2)
    grid = np.arange(CELL_COUNT).reshape(THUMBNAIL_SIDE, THUMBNAIL_SIDE)
    squares = sliding_window_view(grid, (KEY_SIDE, KEY_SIDE)).reshape(-1, KEY_SIDE**2)
    is_square_known = is_known[:, squares].all(2)
    known_counts = is_known.sum(1)
    is_masked = (known_counts >= MIN_KNOWN_CELLS) & (known_counts < CELL_COUNT) & is_square_known.any(1)
    key_squares = is_square_known.argmax(1)
    matches: dict[int, int] = {}
    for square in np.unique(key_squares[is_masked]):
        rows = np.flatnonzero(is_masked & (key_squares == square))
        found = _match_cells(photographs[rows], is_known[rows], references, squares[square], MASKED_TOLERANCE)
        matches |= {int(rows[row]): index for row, index in found.items()}
    return matches


def _match_cells(
    photographs: np.ndarray, is_known: np.ndarray, references: np.ndarray, key_cells: np.ndarray, tolerance: float
) -> dict[int, int]:
    """Find pairs that are within `tolerance` both on the indexed `key_cells` and on all the known cells."""
    contrasts = np.sqrt(photographs.var(1, np.float32, where=is_known[..., None]).mean(1))
    usable = np.flatnonzero(contrasts >= MIN_CONTRAST)
    limits = np.minimum(tolerance, MAX_RELATIVE_DIFFERENCE * contrasts)

    def is_within_limit(queries: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        rows = usable[queries]
        squared_differences = np.square(photographs[rows].astype(np.int32) - references[candidates]).mean(2)
        return (squared_differences * is_known[rows]).sum(1) <= is_known[rows].sum(1) * limits[rows] ** 2

    key_length = 3 * len(key_cells)
    index = ThumbnailIndex(references[:, key_cells].reshape(-1, key_length))
    matches = index.find_matches(photographs[usable][:, key_cells].reshape(-1, key_length), tolerance, is_within_limit)
    return {row: match for row, match in zip(usable.tolist(), matches.tolist(), strict=True) if match >= 0}
