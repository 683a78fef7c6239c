"""Reading a bank."""

import json
from collections.abc import Iterator
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np

from bank.errors import InputError
from bank.records import Occluder, Origin, Source
from bank.schema import FORMAT, check_structure
from bank.storage.hdf5 import decode_texts, get_text, hash_contents
from bank.storage.ragged import PackedImages

# The exceptions that h5py and json raise for a corrupted file.
_CORRUPTION_ERRORS = (ValueError, OSError, KeyError, RuntimeError, TypeError)


class Bank:
    """A read-only bank. Only its index is held in memory; cut-outs are read on demand.

    `bank[i]` is an `Occluder` with its provenance. `bank.cutouts[i]` is just the RGBA array, and is faster.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = FORMAT.open(path)
        try:
            check_structure(self._file)
            self.digest = get_text(self._file, "digest")
            self.version = int(self._file.attrs["version"])
            self.origins = [_parse_origin(text) for text in decode_texts(self._file["origins"])]
            self.cutouts = PackedImages(self._file)
        except _CORRUPTION_ERRORS as error:
            self.close()
            raise InputError(f"{path}: refused, because {error}. {FORMAT.remedy}") from error
        self.scores: np.ndarray = self._file["scores"][()]

    @classmethod
    def open(cls, path: str | PathLike[str]) -> Self:
        """Open a bank and check its structure. `verify` checks its contents."""
        return cls(Path(path))

    def verify(self) -> None:
        """Read the whole file, and raise InputError unless it matches its digest."""
        try:
            is_intact = hash_contents(self._file) == self.digest
        except _CORRUPTION_ERRORS:
            is_intact = False
        if not is_intact:
            raise InputError(
                f"{self.path}: wrong digest; the contents changed after they were written. {FORMAT.remedy}"
            )

    @cached_property
    def labels(self) -> list[str]:
        """The class of each cut-out."""
        return self._read_texts("labels")

    @cached_property
    def sources(self) -> list[Source]:
        """The photographs that the cut-outs came from."""
        rows = zip(
            self._read_texts("source_names"),
            self._read_texts("source_sha256"),
            self._file["source_thumbnails"][()],
            self._file["source_origins"][()],
            strict=True,
        )
        return [
            Source(name, sha256, thumbnail.tobytes(), self.origins[origin_index])
            for name, sha256, thumbnail, origin_index in rows
        ]

    def _read_texts(self, column: str) -> list[str]:
        try:
            return decode_texts(self._file[column])
        except UnicodeDecodeError as error:
            raise InputError(f"{self.path}: refused, because {column!r} is not UTF-8. {FORMAT.remedy}") from error

    def __len__(self) -> int:
        return len(self.cutouts)

    def __getitem__(self, index: int) -> Occluder:
        source = self.sources[self.source_indices[index]]
        return Occluder(self.cutouts[index], self.labels[index], float(self.scores[index]), source)

    def __iter__(self) -> Iterator[Occluder]:
        return (self[index] for index in range(len(self)))

    @cached_property
    def source_indices(self) -> np.ndarray:
        """Each cut-out's index in `sources`."""
        return self._file["sources"][()]

    def close(self) -> None:
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[type[Self], tuple[Path]]:
        # HDF5 handles cannot be pickled: a worker process opens the file for itself.
        return type(self), (self.path,)


def _parse_origin(text: str) -> Origin:
    match json.loads(text):
        case {"source": str(source), "licence": str(licence), "models": dict(models), "settings": dict(settings)}:
            return Origin(source, licence, models, settings)
    raise ValueError("an entry of 'origins' lacks its source, licence, models or settings")
