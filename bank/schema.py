"""The bank's file format, and the checks that make a received file safe to read."""

from typing import NamedTuple

import h5py
import numpy as np

from bank.storage.hdf5 import Format
from bank.thumbnails import THUMBNAIL_SIDE

FORMAT = Format("doan-bank", 1, "Fetch the bank again, or build it with `doan segment`.")

MAX_OCCLUDERS = 1_000_000
MAX_SIDE = 2048
MAX_LABEL_BYTES = 64
MAX_NAME_BYTES = 512
MAX_ORIGINS = 1000
MAX_ORIGIN_BYTES = 16384


class Column(NamedTuple):
    dtype: str | int  # a NumPy type string, or the greatest length in bytes of a text
    row_shape: tuple[int, ...]
    max_rows: int


COLUMNS = {
    "pixels": Column("|u1", (), 1 << 38),
    "offsets": Column("<i8", (), MAX_OCCLUDERS + 1),
    "sizes": Column("<i4", (2,), MAX_OCCLUDERS),
    "labels": Column(MAX_LABEL_BYTES, (), MAX_OCCLUDERS),
    "scores": Column("<f4", (), MAX_OCCLUDERS),
    "sources": Column("<i4", (), MAX_OCCLUDERS),
    "source_names": Column(MAX_NAME_BYTES, (), MAX_OCCLUDERS),
    "source_sha256": Column(64, (), MAX_OCCLUDERS),
    "source_thumbnails": Column("|u1", (THUMBNAIL_SIDE, THUMBNAIL_SIDE, 3), MAX_OCCLUDERS),
    "source_origins": Column("<i4", (), MAX_OCCLUDERS),
    "origins": Column(MAX_ORIGIN_BYTES, (), MAX_ORIGINS),
}


def check_structure(file: h5py.File) -> None:
    """Raise ValueError, naming the fault, unless the file is laid out as a bank. Reads no pixels."""
    if len(file) > 4 * len(COLUMNS):
        raise ValueError("it has entries that are no part of a bank")
    for name in file:
        if not isinstance(file.get(name, getlink=True), h5py.HardLink):
            raise ValueError(f"{name!r} is a link, which could read other files")
        if name not in COLUMNS:
            raise ValueError(f"{name!r} is no part of a bank")
    for name in COLUMNS:
        _check_column(name, file.get(name))
    _check_indices(file)


def _check_column(name: str, column: object) -> None:
    dtype, row_shape, max_rows = COLUMNS[name]
    if not isinstance(column, h5py.Dataset):
        raise ValueError(f"the dataset {name!r} is missing")
    if column.external or column.is_virtual:
        raise ValueError(f"{name!r} is a link to data in other files")
    has_expected_type = column.dtype.kind == "S" if isinstance(dtype, int) else column.dtype.str == dtype
    if not has_expected_type or not column.shape or column.shape[1:] != row_shape:
        raise ValueError(f"{name!r} has the wrong type or shape")
    if column.shape[0] > max_rows:
        raise ValueError(f"{name!r} has {column.shape[0]:,} rows, past the limit of {max_rows:,}")
    if isinstance(dtype, int) and column.dtype.itemsize > dtype:
        raise ValueError(f"{name!r} has texts past the limit of {dtype} bytes")
    # Plain storage bounds what a reader allocates by the size of the file, and loads no filter plugin.
    if column.chunks or column.id.get_storage_size() != column.nbytes:
        raise ValueError(f"{name!r} is not stored whole, contiguous and uncompressed")


def _check_indices(file: h5py.File) -> None:
    sizes, offsets = file["sizes"][()].astype(np.int64), file["offsets"][()]
    for first, *others in (
        ("sizes", "labels", "scores", "sources"),
        ("source_names", "source_sha256", "source_thumbnails", "source_origins"),
    ):
        if any(len(file[name]) != len(file[first]) for name in others):
            raise ValueError(f"{first!r} and {', '.join(map(repr, others))} differ in length")
    if ((sizes < 1) | (sizes > MAX_SIDE)).any():
        raise ValueError(f"a cut-out is empty, or past the limit of {MAX_SIDE} pixels a side")
    expected_offsets = np.concatenate([[0], np.cumsum(sizes[:, 0] * sizes[:, 1] * 4)])
    if not np.array_equal(offsets, expected_offsets) or offsets[-1] != len(file["pixels"]):
        raise ValueError("'offsets' does not agree with 'sizes' and 'pixels'")
    for name, target in (("sources", "source_names"), ("source_origins", "origins")):
        indices = file[name][()]
        if ((indices < 0) | (indices >= len(file[target]))).any():
            raise ValueError(f"{name!r} points outside {target!r}")
    scores = file["scores"][()]
    if not ((scores >= 0) & (scores <= 1)).all():
        raise ValueError("'scores' has values outside 0 to 1")
