"""`dataset.h5` and the test sets: images at their own size, with their identities, cameras and tracks."""

from pathlib import Path

import numpy as np

from bank.errors import InputError
from bank.storage.hdf5 import Format, decode_texts, get_text
from bank.storage.ragged import PackedImages

FORMAT = Format("doan-images", 1, "Run `doan ingest`, or `dvc repro`.")
NO_TRACK = -1


class ImageSet:
    """N packed images. In a test set, the first `queries` are the queries and the rest are the gallery."""

    def __init__(self, path: Path) -> None:
        self.file = FORMAT.open(path)
        self.digest = get_text(self.file, "digest")
        self.images = PackedImages(self.file)
        self.names = decode_texts(self.file["names"])
        self.identity_labels: np.ndarray = self.file["people"][()]  # int32 (N), numbered from 0
        self.cameras: np.ndarray = self.file["cameras"][()]  # int32 (N), negative where unknown
        self.queries = int(self.file.attrs["queries"])

    @property
    def digests(self) -> list[str]:
        """The SHA-256 of each image's pixels."""
        return decode_texts(self.file["sha256"])

    @property
    def tracks(self) -> np.ndarray:
        """int32 (N). Equal values mean one track of one camera; `NO_TRACK` means that the image is in none."""
        return self._read_dataset("tracks")

    @property
    def frame_thumbnails(self) -> np.ndarray:
        """uint8 (F, 8, 8, 3): the thumbnail of each whole frame that the images were cropped from."""
        return self._read_dataset("frame_thumbnails")

    @property
    def frame_digests(self) -> list[str]:
        """The SHA-256 of the pixels of each of those F frames."""
        return decode_texts(self._read_dataset("frame_sha256"))

    def __len__(self) -> int:
        return len(self.names)

    def _read_dataset(self, name: str) -> np.ndarray:
        if name not in self.file:
            raise InputError(f"{self.file.filename}: written by an earlier release, without {name}. {FORMAT.remedy}")
        return self.file[name][()]
