"""Reading the embeddings and labels of a `.npz` file for `doan score`."""

import sys
import zipfile
import zlib
from pathlib import Path

import numpy as np

from bank.errors import InputError
from doan.retrieval import Split
from pipeline.datasets.labels import MISSING, normalize_camera, normalize_label, number_cameras

SIDES = ("query", "gallery")
KEY_SUFFIXES = ("", "_visible", "_id", "_camera")


def read_splits(path: Path) -> tuple[Split, Split]:
    """Return the queries and gallery of a file with the keys `query`, `query_visible`, `query_id` and so on.

    Labels are normalised as a dataset's are. Rows with no identity are dropped, and counted on standard error.
    """
    query, gallery = _load_splits(path)
    for side, split in zip(SIDES, (query, gallery), strict=True):
        _check_arrays(path, side, split, query.embeddings.shape[1:])

    # Numbering in the order of the stored values keeps the seeded bootstrap independent of their spelling.
    distinct_labels = [label for s in (query, gallery) for label in _normalize_labels(np.unique(s.identity_labels))]
    identity_numbers = {label: number for number, label in enumerate(dict.fromkeys(distinct_labels))}
    query_count = len(query.cameras)
    camera_labels = [normalize_camera(label) for s in (query, gallery) for label in _normalize_labels(s.cameras)]
    camera_numbers = np.split(np.array(number_cameras(camera_labels, query_count), np.int64), [query_count])

    splits = []
    for side, split, cameras in zip(SIDES, (query, gallery), camera_numbers, strict=True):
        identities = np.array([identity_numbers[label] for label in _normalize_labels(split.identity_labels)], np.int64)
        columns = [split.embeddings.astype(np.float32, copy=False), split.visible.astype(bool), identities, cameras]
        has_identity = identities != identity_numbers.get(MISSING, -1)
        if not has_identity.any():
            raise InputError(
                f"{path}: no {side} row has an identity. -1, NaN and `unknown` mean none; save the labels."
            )
        if not has_identity.all():
            print(f"Excluded {(~has_identity).sum():,} {side} rows with no identity", file=sys.stderr)
            columns = [column[has_identity] for column in columns]
        splits.append(Split(*columns))
    return splits[0], splits[1]


def _load_splits(path: Path) -> tuple[Split, Split]:
    keys = [side + suffix for side in SIDES for suffix in KEY_SUFFIXES]
    try:
        with np.load(path, allow_pickle=False) as file:
            if missing := [key for key in keys if key not in file]:
                raise InputError(f"{path}: lacks {', '.join(missing)}. Save it with all of {', '.join(keys)}.")
            arrays = [file[key] for key in keys]
    except (FileNotFoundError, IsADirectoryError) as error:
        raise InputError(f"{path}: no such file. Check the path.") from error
    except (ValueError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path}: not a .npz file of plain arrays. Save it with numpy.savez, after converting any labels of "
            "dtype object, such as a pandas column, with numpy.array(labels, str)."
        ) from error
    return Split(*arrays[:4]), Split(*arrays[4:])


def _check_arrays(path: Path, side: str, split: Split, embedding_shape: tuple[int, ...]) -> None:
    """`embedding_shape` is the queries' (K+1, D)."""
    shape = split.embeddings.shape
    embeddings_fit = len(shape) == 3 and shape[1:] == embedding_shape
    labels_fit = split.identity_labels.shape == split.cameras.shape == shape[:1]
    if not (embeddings_fit and labels_fit and split.visible.shape == shape[:2]):
        raise InputError(
            f"{path}: the {side} arrays do not fit. Save embeddings as (N, K+1, D) with one K and D, "
            "visibility as (N, K+1), and ids and cameras as (N)."
        )
    if split.embeddings.dtype.kind not in "fiu":
        raise InputError(f"{path}: {side} does not hold numbers. Save it as float32.")
    if split.visible.dtype.kind not in "bfiu" or not np.isin(split.visible, (0, 1)).all():
        raise InputError(f"{path}: {side}_visible holds values other than 0 and 1. Save it as booleans.")


def _normalize_labels(values: np.ndarray) -> list[str]:
    """The number 1, the float 1.0, and the text or bytes "01" give one label."""
    return [
        normalize_label(value.decode(errors="surrogateescape") if isinstance(value, bytes) else str(value))
        for value in values.tolist()
    ]
