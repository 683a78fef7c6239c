"""Removal of cut-outs that duplicate earlier ones."""

import math
from collections.abc import Iterable, Iterator
from itertools import batched, compress

import cv2
import numpy as np

from bank.records import Occluder
from bank.thumbnail_index import ThumbnailIndex
from bank.thumbnails import make_thumbnail, match_thumbnails

BATCH_SIZE = 512
MAX_ASPECT_FACTOR = 1.25  # between the height-to-width ratios of two duplicates


def drop_duplicates(occluders: Iterable[Occluder], tolerance: float) -> Iterator[Occluder]:
    """Yield each cut-out unless an earlier yielded one has a similar aspect ratio, silhouette and colours.

    `tolerance` is the RMS difference, in grey levels, between 8x8 thumbnails of the premultiplied RGBA.
    """
    kept: list[_Shard] = []
    for batch in batched(occluders, BATCH_SIZE):
        premultiplied = (cv2.cvtColor(occluder.rgba, cv2.COLOR_RGBA2mRGBA) for occluder in batch)
        thumbnails = np.stack([make_thumbnail(image).ravel() for image in premultiplied])
        log_aspects = np.array([math.log(occluder.rgba.shape[0] / occluder.rgba.shape[1]) for occluder in batch])

        is_new = np.ones(len(batch), bool)
        for shard in kept:
            is_new &= ~shard.contains(thumbnails, log_aspects, tolerance)
        is_duplicate_pair = match_thumbnails(thumbnails, thumbnails, tolerance)
        is_duplicate_pair &= _match_aspects(log_aspects[:, None], log_aspects)
        for index in range(len(batch)):
            is_new[index] &= not (is_duplicate_pair[index, :index] & is_new[:index]).any()
        yield from compress(batch, is_new)

        # A k-d tree cannot grow. Merging shards of similar length keeps their number logarithmic.
        thumbnails, log_aspects = thumbnails[is_new], log_aspects[is_new]
        while kept and len(kept[-1].index) <= 2 * len(thumbnails):
            previous = kept.pop()
            thumbnails = np.concatenate([previous.index.thumbnails, thumbnails])
            log_aspects = np.concatenate([previous.log_aspects, log_aspects])
        if len(thumbnails):
            kept.append(_Shard(thumbnails, log_aspects))


class _Shard:
    """A searchable group of kept cut-outs."""

    def __init__(self, thumbnails: np.ndarray, log_aspects: np.ndarray) -> None:
        self.index, self.log_aspects = ThumbnailIndex(thumbnails), log_aspects

    def contains(self, thumbnails: np.ndarray, log_aspects: np.ndarray, tolerance: float) -> np.ndarray:
        """Which of M cut-outs have a duplicate in this shard, as bool (M)."""

        def has_same_aspect(rows: np.ndarray, candidates: np.ndarray) -> np.ndarray:
            return _match_aspects(log_aspects[rows], self.log_aspects[candidates])

        return self.index.find_matches(thumbnails, tolerance, has_same_aspect) >= 0


def _match_aspects(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.abs(first - second) <= math.log(MAX_ASPECT_FACTOR)
