"""Versioned HDF5 files that are identified by a digest of their contents."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from bank.errors import InputError
from bank.storage.atomic import write_atomically

BLOCK_BYTES = 1 << 24


@dataclass(frozen=True)
class Format:
    """One kind of HDF5 file. `remedy` tells a user how to get a valid one."""

    name: str
    version: int
    remedy: str

    @contextmanager
    def create(self, path: Path, inputs: Mapping[str, str]) -> Iterator[h5py.File]:
        """Write a file atomically. `inputs` names the digests of its inputs, and is read when the block ends."""
        with write_atomically(path) as temporary, _create_unbuffered(temporary) as file:
            set_text(file, "format", self.name)
            file.attrs["version"] = np.int32(self.version)
            yield file
            set_text(file, "inputs", json.dumps(inputs, sort_keys=True))
            set_text(file, "digest", hash_contents(file))

    def open(self, path: Path) -> h5py.File:
        """Open a finished file, read-only."""
        if not path.is_file():
            raise InputError(f"{path}: no such file. {self.remedy}")
        try:
            file = h5py.File(path, "r")
            name, version = get_text(file, "format"), file.attrs.get("version")
        except (OSError, KeyError, ValueError, RuntimeError, TypeError) as error:
            cause = "is truncated or damaged" if h5py.is_hdf5(path) else "is damaged, or is not HDF5"
            raise InputError(f"{path}: the file {cause}. {self.remedy}") from error
        if name != self.name or not isinstance(version, np.integer) or version < 1:
            raise InputError(f"{path}: not a {self.name} file. {self.remedy}")
        if version > self.version:
            raise InputError(
                f"{path}: written in a newer format ({self.name} {version}; this release reads up to "
                f"{self.version}). Upgrade doan-reid."
            )
        return file

    def require_inputs(self, file: h5py.File, **digests: str) -> None:
        """Raise InputError unless `file` records these `digests` for its inputs."""
        recorded = json.loads(get_text(file, "inputs"))
        for name, digest in digests.items():
            if recorded.get(name) != digest:
                raise InputError(f"{file.filename}: made from another {name} than the current one. {self.remedy}")


def _create_unbuffered(path: Path) -> h5py.File:
    """Create a file with no write buffers: HDF5 crashes if the disk fills up while it closes a dataset."""
    access, creation = h5py.h5p.create(h5py.h5p.FILE_ACCESS), h5py.h5p.create(h5py.h5p.FILE_CREATE)
    access.set_cache(0, 0, 0, 0)
    access.set_sieve_buf_size(0)
    access.set_libver_bounds(h5py.h5f.LIBVER_EARLIEST, h5py.h5f.LIBVER_LATEST)
    creation.set_obj_track_times(False)
    return h5py.File(h5py.h5f.create(os.fsencode(path), fcpl=creation, fapl=access))


def set_text(file: h5py.File, name: str, text: str) -> None:
    """Store a short text as a fixed-length UTF-8 attribute."""
    file.attrs[name] = np.bytes_(text.encode())


def get_text(file: h5py.File, name: str) -> str:
    """Read what `set_text` stored; empty if it is absent or not text."""
    value = file.attrs.get(name)
    return value.decode() if isinstance(value, bytes) else ""


def encode_texts(texts: Iterable[str]) -> np.ndarray:
    """A fixed-length UTF-8 column. Undecodable bytes of file names are stored as escape sequences."""
    return np.array([text.encode(errors="backslashreplace") for text in texts], dtype=np.bytes_)


def decode_texts(column: h5py.Dataset | np.ndarray) -> list[str]:
    """The texts of a column made by `encode_texts`. Invalid UTF-8 raises UnicodeDecodeError."""
    return [text.decode() for text in column[()].tolist()]


def hash_contents(file: h5py.File) -> str:
    """SHA-256 of every attribute but `digest`, then of every dataset, each in order of name."""
    digest = hashlib.sha256()
    attributes = {name: np.asarray(value) for name, value in file.attrs.items() if name != "digest"}
    for name, array in [*sorted(attributes.items()), *sorted(file.items())]:
        digest.update(f"{name} {array.dtype.str} {list(array.shape)}\n".encode())
        if array.ndim == 0:
            digest.update(array[()].tobytes())
        elif array.size:
            rows_per_block = max(1, BLOCK_BYTES * len(array) // array.nbytes)
            for start in range(0, len(array), rows_per_block):
                digest.update(array[start : start + rows_per_block].tobytes())
    return digest.hexdigest()
