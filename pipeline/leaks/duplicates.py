"""Copies of training images in a test set, and of queries in a gallery. This module does not import torch."""

from collections.abc import Iterable

import numpy as np

from bank.errors import InputError, format_list
from pipeline.formats.images import ImageSet
from pipeline.leaks.perceptual_hash import compute_perceptual_hashes, find_copies, match_hashes

DIGEST_PREFIX_BYTES = 12


def check_no_shared_images(training: ImageSet, test: ImageSet, test_name: str) -> None:
    """Raise InputError if `test` has an exact, recompressed or resized copy of an image of `training`."""
    digests, hashes = pack_digests(training.digests), compute_perceptual_hashes(training.images)
    copies = find_shared_images(digests, hashes, test)
    if pairs := [f"{test.names[index]} = {training.names[original]}" for index, original in copies.items()]:
        raise InputError(
            f"{len(pairs):,} images of the test set {test_name} are training images too, as exact, recompressed or "
            f"resized copies. Remove one image of each pair (test = training):{format_list(pairs)}"
        )


def check_no_shared_frames(training: ImageSet, test: ImageSet, test_name: str) -> None:
    """Raise InputError if both sets were cropped from one video. It is not for two splits of one dataset."""
    frames = zip(test.frame_digests, map(is_single_colour, test.frame_thumbnails), strict=True)
    test_digests = {digest for digest, is_blank in frames if not is_blank}
    if shared_digests := test_digests.intersection(training.frame_digests):
        raise InputError(
            f"The test set {test_name} shares {len(shared_digests):,} video frames with the training data, so it "
            "is a second annotation of the same people. Test on another video."
        )


def find_shared_images(digests: np.ndarray, hashes: np.ndarray, test: ImageSet) -> dict[int, int]:
    """Map the index of each image of `test` that is a copy to the row of `digests` or `hashes` that it matches."""
    matches = find_copies(compute_perceptual_hashes(test.images), hashes)
    row_by_digest = {digest.tobytes(): row for row, digest in enumerate(digests)}
    for index, digest in enumerate(pack_digests(test.digests)):
        row = row_by_digest.get(digest.tobytes())
        if row is not None and not is_single_colour(test.images[index]):
            matches[index] = row
    return {index: int(matches[index]) for index in np.flatnonzero(matches >= 0).tolist()}


def find_query_copies(test: ImageSet) -> dict[int, np.ndarray]:
    """Map the index of each query to the gallery indices of its copies, among the images of its own identity.

    A copy with another identity label stays in the gallery, as a wrong match, so it cannot raise a score.
    """
    digests, hashes = pack_digests(test.digests), compute_perceptual_hashes(test.images)
    gallery_labels = test.identity_labels[test.queries :]
    copies = {}
    for query_index in range(test.queries):
        candidates = np.flatnonzero(gallery_labels == test.identity_labels[query_index])
        rows = test.queries + candidates
        is_copy = (digests[rows] == digests[query_index]).all(1) | match_hashes(hashes[rows], hashes[query_index])
        if is_copy.any():
            copies[query_index] = candidates[is_copy]
    return copies


def pack_digests(digests: Iterable[str]) -> np.ndarray:
    """The first bytes of hexadecimal SHA-256 digests, as uint8 (N, DIGEST_PREFIX_BYTES)."""
    prefixes = b"".join(bytes.fromhex(digest)[:DIGEST_PREFIX_BYTES] for digest in digests)
    return np.frombuffer(prefixes, np.uint8).reshape(-1, DIGEST_PREFIX_BYTES)


def is_single_colour(image: np.ndarray) -> bool:
    """Whether all pixels are equal. Such an image, a blank frame for example, shows nobody and cannot leak."""
    return bool((image == image[0, 0]).all())
