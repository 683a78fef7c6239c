"""Recognising the segmentation masks that are stored inside a dataset, so that they are not read as people."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from doan.images import UnreadableImagesError, open_image
from pipeline.datasets.labels import split_words

EXCLUSION_REASON = "a label PNG, with the stem of another image"
DIRECTORY_WORDS = {"annotations", "labels", "masks", "parsing", "segmentation", "segmentations"}
DIRECTORY_NAMES = {"label", "mask"}  # as a word, these also occur in `label_3` and `with_mask`
LABEL_MODES = {"1", "L", "P", "I", "I;16"}  # Pillow's modes with one integer channel
_MASK_SUFFIX = re.compile(r"[_.-](?:label|mask|parsing|seg)$", re.IGNORECASE)


def find_masks(directory: Path, images: Sequence[Path]) -> list[Path]:
    """Return the PNGs that label another of `images`: from a directory such as `masks`, or beside that image."""

    @cache
    def is_mask_directory(parent: Path) -> bool:
        names = parent.parts[len(directory.parts) :]
        return any(name.lower() in DIRECTORY_NAMES or DIRECTORY_WORDS & set(split_words(name)) for name in names)

    pngs = [path for path in images if _is_png(path)]
    if not pngs:
        return []
    others = [path for path in images if not is_mask_directory(path.parent)]
    stems = {path.stem for path in others}
    stem_counts = Counter((path.parent, path.stem) for path in others)

    first_pngs = {path.parent: path for path in reversed(pngs)}

    @cache
    def has_masks(parent: Path) -> bool:
        return _has_few_colours(first_pngs[parent])  # one sample, since a dataset can have 100,000 masks

    def is_mask(path: Path) -> bool:
        stem = _MASK_SUFFIX.sub("", path.stem)
        if is_mask_directory(path.parent):
            return stem in stems and has_masks(path.parent)
        own_count = int(stem == path.stem)
        return stem_counts[path.parent, stem] > own_count and _has_label_mode(path)

    return list(filter(is_mask, pngs))


def select_masks(candidates: Iterable[Path], images: Iterable[Path]) -> list[Path]:
    """Return the `candidates` that are single-channel PNGs with the stem of one of `images`."""
    stems = {path.stem for path in images}
    return [path for path in candidates if _is_png(path) and path.stem in stems and _has_label_mode(path)]


def _is_png(path: Path) -> bool:
    return path.suffix.lower() == ".png"


def _has_few_colours(path: Path) -> bool:
    """A colour photograph has more colours than a palette can hold, and a mask has one for each label."""
    try:
        return open_image(path).convert("RGBA").getcolors(256) is not None
    except UnreadableImagesError:
        return False


def _has_label_mode(path: Path) -> bool:
    try:
        return open_image(path).mode in LABEL_MODES
    except UnreadableImagesError:
        return False
