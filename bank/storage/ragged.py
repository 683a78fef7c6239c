"""Images of differing sizes, concatenated in an HDF5 file for fast random reads."""

import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import h5py
import numpy as np

from bank.storage.hdf5 import BLOCK_BYTES


def write_images(file: h5py.File, images: Iterable[np.ndarray]) -> None:
    """Stream uint8 images (H, W, C) into the datasets `pixels`, `offsets` (N+1) and `sizes` (N, 2)."""
    sizes, offsets = [], [0]
    # A contiguous dataset reads fastest, but its length must be known when it is made: spool first.
    with tempfile.TemporaryFile(dir=Path(file.filename).parent) as spool:
        for image in images:
            sizes.append(image.shape[:2])
            offsets.append(offsets[-1] + spool.write(image.tobytes()))
        spool.seek(0)
        pixels = file.create_dataset("pixels", (offsets[-1],), np.uint8)
        for start in range(0, offsets[-1], BLOCK_BYTES):
            pixels[start : start + BLOCK_BYTES] = np.frombuffer(spool.read(BLOCK_BYTES), np.uint8)
    file["offsets"] = np.array(offsets, "<i8")
    file["sizes"] = np.array(sizes, "<i4").reshape(-1, 2)


class PackedImages:
    """Random access to the images that `write_images` stored."""

    def __init__(self, file: h5py.File) -> None:
        self._pixels = file["pixels"]
        self.offsets: np.ndarray = file["offsets"][()]
        self.sizes: np.ndarray = file["sizes"][()]

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, index: int) -> np.ndarray:
        index = range(len(self))[index]  # resolves a negative index, and raises IndexError
        start, stop = self.offsets[index : index + 2].tolist()
        return self._pixels[start:stop].reshape(*self.sizes[index], -1)

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[index] for index in range(len(self)))
