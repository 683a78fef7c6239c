"""SHA-256 digests of files and of decoded images."""

import hashlib
from pathlib import Path

import numpy as np


def hash_pixels(image: np.ndarray) -> str:
    """SHA-256 of an image's shape and pixels: the same under any file name and lossless format."""
    return hashlib.sha256(f"{list(image.shape)}\n".encode() + image.tobytes()).hexdigest()


def hash_file(path: Path) -> str:
    """SHA-256 of a file's bytes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
