"""Refusal of test sets whose images reach training, either as samples or as occluders."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from bank.errors import InputError, format_list
from bank.reader import Bank
from bank.records import Source
from bank.thumbnail_index import ThumbnailIndex
from bank.thumbnails import THUMBNAIL_SIDE
from doan.model.checkpoint import read_fingerprints
from pipeline.common import paths
from pipeline.formats.images import ImageSet
from pipeline.leaks.duplicates import DIGEST_PREFIX_BYTES, find_shared_images, is_single_colour, pack_digests
from pipeline.leaks.patches import find_shared_patches
from pipeline.leaks.perceptual_hash import HASH_BYTES, compute_perceptual_hashes
from pipeline.leaks.photographs import CROP_TOLERANCE, find_test_photographs
from pipeline.stages.ingest.params import VALIDATION, IngestParams

THUMBNAIL_BYTES = 3 * THUMBNAIL_SIDE**2
MAX_LISTED = 5


class TrainingFingerprints(NamedTuple):
    """What a model was trained on. The checkpoint stores these arrays, so that any later test set can be checked."""

    images: np.ndarray  # uint8 (N, 12): the start of each training image's digest
    photographs: np.ndarray  # uint8 (S, 192): the thumbnail of each photograph whose cut-outs were pasted
    hashes: np.ndarray  # uint8 (M, 70): perceptual hashes of the training images. Older checkpoints have none.

    @classmethod
    def from_training_data(cls, training: ImageSet, pasted: Iterable[Source]) -> Self:
        return cls(pack_digests(training.digests), _pack_thumbnails(pasted), compute_perceptual_hashes(training.images))

    @classmethod
    def from_checkpoint(cls, path: Path) -> Self:
        arrays = {"hashes": np.empty((0, HASH_BYTES), np.uint8)} | read_fingerprints(path)
        row_lengths = {"images": DIGEST_PREFIX_BYTES, "photographs": THUMBNAIL_BYTES, "hashes": HASH_BYTES}
        for name, row_length in row_lengths.items():
            if name not in arrays or arrays[name].shape[1:] != (row_length,) or arrays[name].dtype != np.uint8:
                raise InputError(f"{path}: does not record what it was trained on. Make one with `doan train`.")
        return cls(*(arrays[name] for name in cls._fields))

    def merge(self, other: Self) -> Self:
        """The union of both sets of fingerprints, for a model that is fine-tuned from another."""
        return type(self)(*(np.unique(np.concatenate(pair), axis=0) for pair in zip(self, other, strict=True)))

    def check_test_set(self, test_name: str, test: ImageSet) -> None:
        """Raise InputError if `test` has a copy of a training image, or of a photograph that gave occluders."""
        if names := [test.names[index] for index in find_shared_images(self.images, self.hashes, test)]:
            raise InputError(
                f"{len(names):,} images of the test set {test_name} are training images too, as exact, recompressed "
                f"or resized copies. Remove them from the test set, or train without them:{format_list(names)}"
            )
        if names := sorted(set(find_test_photographs(self.photographs, test).values())):
            raise InputError(
                f"The model's occluders were cut from images of the test set {test_name}, which would inflate its "
                f"score. Train with a bank made from other images, or remove that test set:"
                f"{format_list(names, MAX_LISTED)}"
            )

    def find_unseen_cutouts(self, bank: Bank) -> np.ndarray:
        """Which cut-outs of `bank` come from photographs that training did not use, as bool (N)."""
        matches = ThumbnailIndex(self.photographs).find_matches(_pack_thumbnails(bank.sources), CROP_TOLERANCE)
        return matches[bank.source_indices] < 0


def get_test_set_paths(params: IngestParams) -> dict[str, Path]:
    """The packed file of each set that a model is scored on, by name."""
    validation = {VALIDATION: paths.VALIDATION} if params.train and params.split.validation else {}
    return validation | {name: paths.get_test_set_path(name) for name in params.tests}


def check_bank(bank: Bank, test_name: str, test: ImageSet) -> None:
    """Raise InputError if `bank` was cut from crops or video frames of `test`, under any file names."""
    leaks = find_test_photographs(_pack_thumbnails(bank.sources), test)  # source index -> test image name

    # Digests also find the exact copies whose thumbnails are too dark to compare.
    crop_by_digest = {digest: index for index, digest in enumerate(test.digests)}
    frame_digests = set(test.frame_digests)
    for source_index, source in enumerate(bank.sources):
        crop_index = crop_by_digest.get(source.sha256)
        if crop_index is not None and not is_single_colour(test.images[crop_index]):
            leaks[source_index] = test.names[crop_index]
        elif source.sha256 in frame_digests:
            leaks[source_index] = "a video frame"

    # The source of a cut-out from `doan bank add`, which names no model, may be any part of a test image.
    added_cutouts = (
        (source_index, bank.cutouts[index])
        for index, source_index in enumerate(bank.source_indices.tolist())
        if not bank.sources[source_index].origin.models
    )
    leaks |= {source: test.names[index] for source, index in find_shared_patches(added_cutouts, test.images).items()}

    if pairs := [f"{bank.sources[source_index].name} = {name}" for source_index, name in sorted(leaks.items())]:
        raise InputError(
            f"{bank.path} was cut from images of the test set {test_name}, which would inflate its score. "
            f"Use a bank made from other images, or remove that test set:{format_list(pairs, MAX_LISTED)}"
        )


def _pack_thumbnails(sources: Iterable[Source]) -> np.ndarray:
    return np.frombuffer(b"".join(source.thumbnail for source in sources), np.uint8).reshape(-1, THUMBNAIL_BYTES)
