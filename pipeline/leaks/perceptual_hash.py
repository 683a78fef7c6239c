"""A perceptual hash that survives recompression and resizing, and from which no person can be recognised.

Checkpoints store these hashes, so their definition is part of the checkpoint format (docs/formats.md).
"""

import hashlib
from collections.abc import Iterable
from itertools import batched

import cv2
import numpy as np

GRID_HEIGHT, GRID_WIDTH = 16, 8
GRADIENT_COUNT = (GRID_HEIGHT - 1) * GRID_WIDTH + GRID_HEIGHT * (GRID_WIDTH - 1)
SIGN_BYTES, COLOUR_BYTES = 64, 6
HASH_BYTES = SIGN_BYTES + COLOUR_BYTES
WORD_BITS = 32
MAX_BIT_DISTANCE = 24  # of 512. `find_copies` needs it to be at most 31.
MAX_COLOUR_DISTANCE = 5  # grey levels
MIN_GRADIENT = 2  # grey levels RMS. Below it, the gradients are mostly rounding noise.
BATCH_SIZE = 1024


def compute_perceptual_hashes(images: Iterable[np.ndarray]) -> np.ndarray:
    """Hash RGB uint8 images of any size to uint8 (N, HASH_BYTES).

    A row has the signs of 512 fixed projections of the luma gradients on a 16x8 grid, and then the mean colours of
    the upper and lower half. It is all zero for a dark or flat image, and such a row matches nothing.
    """
    # SHAKE-256 gives the same matrix in every release of NumPy, which a seeded generator does not promise.
    stream = hashlib.shake_256(b"doan-perceptual-hash").digest(GRADIENT_COUNT * SIGN_BYTES)
    projections = np.unpackbits(np.frombuffer(stream, np.uint8)).reshape(GRADIENT_COUNT, -1).astype(np.float32) * 2 - 1
    grids = (cv2.resize(image, (GRID_WIDTH, GRID_HEIGHT), interpolation=cv2.INTER_AREA) for image in images)
    blocks = [_hash_grids(np.stack(batch), projections) for batch in batched(grids, BATCH_SIZE)]
    return np.concatenate([np.empty((0, HASH_BYTES), np.uint8), *blocks])


def match_hashes(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Whether the hashes in `first` and `second`, (..., HASH_BYTES) with broadcasting, are of the same picture."""
    bit_distances = np.bitwise_count(first[..., :SIGN_BYTES] ^ second[..., :SIGN_BYTES]).sum(-1)
    colour_distances = np.abs(first[..., SIGN_BYTES:].astype(np.int16) - second[..., SIGN_BYTES:]).max(-1)
    is_informative = first.any(-1) & second.any(-1)
    return is_informative & (bit_distances <= MAX_BIT_DISTANCE) & (colour_distances <= MAX_COLOUR_DISTANCE)


def find_copies(hashes: np.ndarray, references: np.ndarray) -> np.ndarray:
    """For each row of `hashes`, the index of a matching row of `references`, or -1.

    This is multi-index hashing (Norouzi et al., 2012), and finds what comparing all pairs finds: two hashes within
    31 bits differ by at most one bit in one of their 16 words, so only such pairs are compared.
    """
    matches = np.full(len(hashes), -1)
    pending = np.flatnonzero(hashes.any(1))
    words, reference_words = (np.ascontiguousarray(rows[:, :SIGN_BYTES]).view("<u4") for rows in (hashes, references))
    bit_flips = np.array([0, *(1 << bit for bit in range(WORD_BITS))], np.uint32)
    for column, reference_column in zip(words.T, reference_words.T, strict=True):
        order = np.argsort(reference_column, kind="stable")
        sorted_words = reference_column[order]
        for bit_flip in bit_flips:
            rows = pending[matches[pending] < 0]
            keys = column[rows] ^ bit_flip
            positions = np.searchsorted(sorted_words, keys)
            # Step through each key's run of equal words, and stop at its first match.
            while (in_run := _is_key_at(sorted_words, positions, keys)).any():
                rows, keys, positions = rows[in_run], keys[in_run], positions[in_run]
                is_match = match_hashes(hashes[rows], references[order[positions]])
                matches[rows[is_match]] = order[positions[is_match]]
                rows, keys, positions = rows[~is_match], keys[~is_match], positions[~is_match] + 1
    return matches


def _is_key_at(sorted_words: np.ndarray, positions: np.ndarray, keys: np.ndarray) -> np.ndarray:
    is_key = positions < len(sorted_words)
    is_key[is_key] = sorted_words[positions[is_key]] == keys[is_key]
    return is_key


def _hash_grids(grids: np.ndarray, projections: np.ndarray) -> np.ndarray:
    """Hash uint8 grids (B, 16, 8, 3). All sums are integers under 2**24, so every machine gives the same bits."""
    luma_weights = np.array([5, 9, 2], np.float32)  # BT.601, in sixteenths
    luma = grids @ luma_weights
    gradients = np.hstack([np.diff(luma, axis=axis).reshape(len(grids), -1) for axis in (1, 2)])
    signs = np.packbits(gradients @ projections > 0, axis=1)
    colours = grids.reshape(len(grids), 2, -1, 3).mean(2).round().astype(np.uint8).reshape(len(grids), COLOUR_BYTES)
    is_informative = np.square(gradients, dtype=np.float64).mean(1) >= (MIN_GRADIENT * luma_weights.sum()) ** 2
    return np.hstack([signs, colours]) * is_informative[:, None]
