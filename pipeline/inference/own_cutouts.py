"""A user's own RGBA images as occluders, for `doan bank add`."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from bank.errors import InputError
from bank.paste import OPAQUE
from bank.records import Occluder, Origin, Source
from bank.storage.digests import hash_pixels
from bank.thumbnails import make_thumbnail
from doan.images import find_images, open_image, resize


def read_cutouts(inputs: Sequence[Path], label: str, origin: Origin, max_size: int) -> Iterator[Occluder]:
    """Yield each image in `inputs` (files or directories), trimmed to its visible part and scaled to `max_size`."""
    for input_path in inputs:
        paths = find_images(input_path) if input_path.is_dir() else [input_path]
        if not paths:
            raise InputError(f"{input_path}: no images. Put RGBA cut-outs there.")
        for path in paths:
            yield _read_cutout(path, label, origin, max_size)


def _read_cutout(path: Path, label: str, origin: Origin, max_size: int) -> Occluder:
    image = open_image(path)
    # Premultiplying erases the colours under alpha 0, so nothing below depends on them.
    canvas = cv2.cvtColor(np.array(image.convert("RGBA")), cv2.COLOR_RGBA2mRGBA)
    alpha = cv2.extractChannel(canvas, 3)
    if not image.has_transparency_data or alpha.max() < OPAQUE:
        raise InputError(f"{path}: not a cut-out. Save an opaque object on a transparent background.")
    left, top, width, height = cv2.boundingRect(alpha)
    trimmed = canvas[top : top + height, left : left + width]
    scale = min(1, max_size / max(width, height))
    size = (max(1, round(height * scale)), max(1, round(width * scale)))
    rgba = cv2.cvtColor(resize(trimmed, size), cv2.COLOR_mRGBA2RGBA)

    # The leak check compares the fully opaque cells with those of test images, and ignores black cells.
    cells = make_thumbnail(canvas)
    thumbnail = cells[..., :3] * (cells[..., 3:] == 255)
    if not thumbnail.any():  # a small object on a large canvas still needs a thumbnail that identifies it
        thumbnail = make_thumbnail(trimmed)[..., :3]
    return Occluder(rgba, label, 1.0, Source(path.name, hash_pixels(canvas[..., :3]), thumbnail.tobytes(), origin))
