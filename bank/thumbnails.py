"""8x8 thumbnails, which identify an image under any file name, size and compression."""

import cv2
import numpy as np

THUMBNAIL_SIDE = 8


def make_thumbnail(image: np.ndarray) -> np.ndarray:
    """The mean colours of `image` (H, W, C) on an 8x8 grid, as uint8 (8, 8, C)."""
    return cv2.resize(image, (THUMBNAIL_SIDE, THUMBNAIL_SIDE), interpolation=cv2.INTER_AREA)


def match_thumbnails(first: np.ndarray, second: np.ndarray, tolerance: float) -> np.ndarray:
    """Which pairs of flattened thumbnails, (M, D) and (N, D), differ by at most `tolerance` grey levels RMS.

    This compares all pairs and returns bool (M, N). For large sets, use `bank.thumbnail_index.ThumbnailIndex`.
    """
    # Centring keeps every sum under 2**24, so float32 is exact and all machines agree.
    first_centred, second_centred = first.astype(np.float32) - 128, second.astype(np.float32) - 128
    squared_norms = np.square(first_centred).sum(1)[:, None] + np.square(second_centred).sum(1)
    squared_distances = squared_norms - 2 * (first_centred @ second_centred.T)
    return squared_distances <= tolerance**2 * first.shape[1]
