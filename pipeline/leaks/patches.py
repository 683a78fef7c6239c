"""Recognition of test pixels inside cut-outs, wherever they lie, by hashes of 8x8 patches.

This finds a cut-out that was masked and trimmed, but not one that was then resized or recompressed.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import islice

import cv2
import numpy as np

PATCH_SIDE = 8
SAMPLING_BITS = 4  # only hashes that start with this many zero bits are used, which selects equal patches alike
MAX_PATCHES = 32  # for each cut-out
MIN_COLOURS = 16  # in a patch. Unrelated images can share a patch of few colours.
MIN_SHARED_PATCHES = 3
MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # the odd number nearest to 2**64 over the golden ratio


def find_shared_patches(cutouts: Iterable[tuple[int, np.ndarray]], images: Iterable[np.ndarray]) -> dict[int, int]:
    """Map the key of each RGBA cut-out that shares pixels with one of the RGB `images` to that image's index."""
    keys_by_hash = defaultdict(list)
    for key, rgba in cutouts:
        for patch_hash in _select_patches(rgba):
            keys_by_hash[patch_hash].append(key)
    if not keys_by_hash:
        return {}
    matches: dict[int, int] = {}
    for image_index, image in enumerate(images):
        hashes = _hash_patches(_pack_colours(image))
        shared_hashes = keys_by_hash.keys() & hashes[_is_sampled(hashes)].tolist()
        counts = Counter(key for patch_hash in shared_hashes for key in keys_by_hash[patch_hash])
        matches |= {key: image_index for key, count in counts.items() if count >= MIN_SHARED_PATCHES}
    return matches


def _select_patches(rgba: np.ndarray) -> set[int]:
    """The hashes of up to MAX_PATCHES opaque, textured patches, spread over the cut-out."""
    colours = _pack_colours(rgba)
    hashes = _hash_patches(colours)
    min_alpha = cv2.erode(rgba[..., 3].copy(), np.ones((PATCH_SIDE, PATCH_SIDE), np.uint8), anchor=(0, 0))
    tops, lefts = np.nonzero(_is_sampled(hashes) & (min_alpha[: hashes.shape[0], : hashes.shape[1]] == 255))
    order = hashes[tops, lefts].argsort()  # unrelated to position
    textured_hashes = (
        int(hashes[top, left])
        for top, left in zip(tops[order], lefts[order], strict=True)
        if len(np.unique(colours[top : top + PATCH_SIDE, left : left + PATCH_SIDE])) >= MIN_COLOURS
    )
    return set(islice(textured_hashes, MAX_PATCHES))


def _pack_colours(image: np.ndarray) -> np.ndarray:
    """The RGB channels of `image` (H, W, 3 or 4) as one uint64 (H, W)."""
    red, green, blue = (image[..., channel].astype(np.uint64) for channel in range(3))
    return red << 16 | green << 8 | blue


def _hash_patches(colours: np.ndarray) -> np.ndarray:
    """The hash of the patch whose top left is at each pixel, as uint64 (H-7, W-7). Each step doubles a side."""
    hashes = colours
    for step in (1, 2, 4):
        hashes = _mix_bits(hashes[:, :-step]) + hashes[:, step:]
        hashes = _mix_bits(hashes[:-step]) + hashes[step:]
    return hashes * MULTIPLIER


def _mix_bits(values: np.ndarray) -> np.ndarray:
    products = values * MULTIPLIER
    return products ^ (products >> 32)


def _is_sampled(hashes: np.ndarray) -> np.ndarray:
    return hashes >> (64 - SAMPLING_BITS) == 0
