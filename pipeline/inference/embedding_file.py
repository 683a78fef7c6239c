"""Saved embeddings: a plain `.npz` that is written and read in blocks, so that it may be larger than memory."""

import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from bank.errors import InputError
from bank.storage.atomic import write_atomically
from doan.retrieval import Embeddings

FORMAT, VERSION = "doan-embeddings", 1
REMEDY = "Make it again with `doan embed`."
BLOCK_SIZE = 512  # images
DTYPE = np.dtype("<f4")


def write_embeddings(
    path: Path, model_digest: str, names: Sequence[str], shape: tuple[int, int], blocks: Iterable[Embeddings]
) -> None:
    """Store the embeddings of `names`, each of `shape`, with the digest of the checkpoint that made them."""
    visible = []
    with write_atomically(path) as temporary_path, zipfile.ZipFile(temporary_path, "w") as archive:
        with archive.open("embeddings.npy", "w", force_zip64=True) as member:
            header = {"descr": DTYPE.str, "fortran_order": False, "shape": (len(names), *shape)}
            npy.write_array_header_1_0(member, header)
            for block in blocks:
                member.write(block.embeddings.astype(DTYPE, copy=False).tobytes())
                visible.append(block.visible)
        other_arrays = {"visible": np.concatenate(visible), "names": names, "model": model_digest}
        for key, value in (other_arrays | {"format": FORMAT, "version": VERSION}).items():
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                npy.write_array(member, np.asarray(value), allow_pickle=False)


class EmbeddingFile:
    """Reads what `write_embeddings` stored. Raises InputError unless the checkpoint with `model_digest` made it."""

    def __init__(self, path: Path, model_digest: str, shape: tuple[int, int], directory: Path | None = None) -> None:
        self.path, self._shape = path, shape
        self.directory = directory  # of the images, if the user gives it
        with self._translate_read_errors(), np.load(path, allow_pickle=False) as file:
            if str(file["format"]) != FORMAT:
                raise ValueError("another format")
            if int(file["version"]) > VERSION:
                raise InputError(f"{path}: written in a newer format ({file['version']}). Upgrade doan-reid.")
            if str(file["model"]) != model_digest:
                raise InputError(f"{path}: made by another model, whose embeddings are not comparable. {REMEDY}")
            self.names: list[str] = [str(name) for name in file["names"]]
            self._visible = file["visible"].astype(bool).reshape(len(self.names), shape[0])

    def iterate_blocks(self) -> Iterator[Embeddings]:
        with (
            self._translate_read_errors(),
            zipfile.ZipFile(self.path) as archive,
            archive.open("embeddings.npy") as member,
        ):
            npy.read_magic(member)
            if npy.read_array_header_1_0(member) != ((len(self.names), *self._shape), False, DTYPE):
                raise ValueError("the embeddings do not fit the names")
            for start in range(0, len(self.names), BLOCK_SIZE):
                visible = self._visible[start : start + BLOCK_SIZE]
                data = bytearray(member.read(visible.size * self._shape[1] * DTYPE.itemsize))
                yield Embeddings(np.frombuffer(data, DTYPE).reshape(len(visible), *self._shape), visible)

    @contextmanager
    def _translate_read_errors(self) -> Iterator[None]:
        try:
            yield
        except (KeyError, ValueError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise InputError(f"{self.path}: damaged, or not a file of embeddings. {REMEDY}") from error
