"""Importing labels: BPBreID's published confidence fields, or label PNGs from any human parser."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath

import cv2
import numpy as np

from bank.errors import InputError, format_list
from bank.storage.digests import hash_file
from doan.images import SUFFIXES, open_image
from doan.parts import PART_NAMES
from pipeline.formats.images import ImageSet
from pipeline.stages.parse.params import ParseParams

# For each K, the field channels of each part. Channels 0 to 16 are COCO's keypoints, and 17 to 35 its limbs.
_HEAD_CHANNELS = (*range(5), *range(29, 36))
PART_CHANNELS = {
    5: (_HEAD_CHANNELS, (5, 6, 7, 8, 24, 25, 26), (9, 10, 11, 12, 23, 27, 28), (11, 12, 13, 14, 17, 18, 19, 20),
        (15, 16)),
    8: (_HEAD_CHANNELS, (5, 7, 9, 25, 27), (6, 8, 10, 26, 28), (11, 12, 21, 22, 23, 24), (13, 17, 18, 21),
        (14, 19, 20), (15,), (16,)),
}  # fmt: skip
FIELD_COUNT = 36
MIN_CONFIDENCE = 0.5  # a pixel below it in every part is background
MAX_FIELD_SIDE = 2048
_UNMAPPED = 255  # in a lookup table: a pixel value that the class map omits
_LABEL_FILE_SUFFIXES = (*SUFFIXES, ".npy", ".confidence_fields")


class ImportedLabels:
    def __init__(self, params: ParseParams, dataset: ImageSet) -> None:
        self._params = params
        is_png = params.method == "png"
        self._lookup_table = _build_lookup_table(params.class_map, params.parts) if is_png else None
        self._paths = _find_label_files(dataset.names, Path(params.labels), ".png" if is_png else ".npy")
        self.input_digests = {"labels": hashlib.sha256("".join(map(hash_file, self._paths)).encode()).hexdigest()}

    def __call__(self, indices: Iterable[int]) -> Iterator[np.ndarray]:
        for index in indices:
            if self._lookup_table is None:
                yield _read_field_labels(self._paths[index], self._params.parts, self._params.size)
            else:
                yield _read_png_labels(self._paths[index], self._lookup_table)


def _find_label_files(image_names: list[str], label_directory: Path, suffix: str) -> list[Path]:
    """Each image's label file, by stem. Of several, the one whose parent directory is named like the image's."""
    if not label_directory.is_dir():
        raise InputError(f"{label_directory}: no such directory. Set parse.labels to the directory of label files.")
    paths_by_stem = defaultdict(list)
    for path in sorted(label_directory.rglob("*")):
        if path.suffix.lower() == suffix:
            paths_by_stem[_strip_suffixes(path.name)].append(path)
    label_paths = []
    mismatches = []
    for image in map(PurePosixPath, image_names):
        candidates = paths_by_stem[_strip_suffixes(image.name)]
        if len(candidates) > 1:
            candidates = [path for path in candidates if path.parent.name == image.parent.name] or candidates
        label_paths += candidates
        if len(candidates) != 1:
            mismatches.append(f"{image}: {', '.join(map(str, candidates)) or 'none'}")
    if mismatches:
        raise InputError(
            f"{label_directory}: each training image needs exactly one {suffix} file with its stem. "
            f"Add or remove files for these images:{format_list(mismatches)}"
        )
    return label_paths


def _strip_suffixes(filename: str) -> str:
    while filename.lower().endswith(_LABEL_FILE_SUFFIXES):
        filename = filename.rpartition(".")[0]
    return filename


def _read_field_labels(path: Path, part_count: int, size: tuple[int, int]) -> np.ndarray:
    """A uint8 label map of `size` from BPBreID's (36, h, w) confidence fields."""
    fields = _load_fields(path)
    coarse_scores = [fields[list(channels)].max(0).astype(np.float32) for channels in PART_CHANNELS[part_count]]
    scores = np.stack([cv2.resize(part_scores, size[::-1]) for part_scores in coarse_scores])
    return np.where(scores.max(0) >= MIN_CONFIDENCE, scores.argmax(0) + 1, 0).astype(np.uint8)


def _load_fields(path: Path) -> np.ndarray:
    invalid_file_error = InputError(
        f"{path}: not an array of ({FIELD_COUNT}, h, w) finite confidences. Download BPBreID's masks again."
    )
    try:
        fields = np.load(path, mmap_mode="r", allow_pickle=False)
        has_valid_layout = fields.dtype.kind == "f" and fields.ndim == 3 and len(fields) == FIELD_COUNT
    except (ValueError, EOFError, AttributeError) as error:
        raise invalid_file_error from error
    has_valid_size = all(0 < side <= MAX_FIELD_SIDE for side in fields.shape)
    if not (has_valid_layout and has_valid_size and np.isfinite(fields).all()):
        raise invalid_file_error
    return fields


def _build_lookup_table(class_map: Mapping[str, tuple[int, ...]], part_count: int) -> np.ndarray:
    """uint8 (256): the label of each pixel value. With an empty `class_map`, the values are the labels."""
    label_names = ("background", *PART_NAMES[part_count])
    identity_map = {name: (label,) for label, name in enumerate(label_names)}
    lookup_table = np.full(256, _UNMAPPED, np.uint8)
    for name, values in (class_map or identity_map).items():
        if name not in label_names:
            raise InputError(
                f"parse.class_map: {name!r} is not a part of K={part_count}. Use: {', '.join(label_names)}."
            )
        for value in values:
            if not 0 <= value <= 255 or lookup_table[value] != _UNMAPPED:
                raise InputError(f"parse.class_map: {value} is listed twice, or outside 0 to 255. Correct it.")
            lookup_table[value] = label_names.index(name)
    if lookup_table[0] == _UNMAPPED:
        lookup_table[0] = 0
    return lookup_table


def _read_png_labels(path: Path, lookup_table: np.ndarray) -> np.ndarray:
    values = np.asarray(open_image(path))  # a palette image gives its indices
    is_grey_saved_as_rgb = values.ndim == 3 and (values[..., :3] == values[..., :1]).all()
    if is_grey_saved_as_rgb:
        values = values[..., 0]
    if values.ndim != 2 or values.max() > 255:
        raise InputError(f"{path}: contains colours, not class indices. Save labels as 8-bit greyscale or palette PNG.")
    labels = lookup_table[values.astype(np.uint8)]
    if unmapped := np.unique(values[labels == _UNMAPPED]).tolist():
        raise InputError(f"{path}: has the values {unmapped}. List each under a part or background in parse.class_map.")
    return labels
