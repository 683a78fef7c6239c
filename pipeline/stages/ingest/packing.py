"""Writing records and their pixels as an `ImageSet`."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bank.storage.atomic import write_atomically
from bank.storage.digests import hash_pixels
from bank.storage.hdf5 import encode_texts, set_text
from bank.storage.ragged import write_images
from bank.thumbnails import THUMBNAIL_SIDE, make_thumbnail
from pipeline.datasets.labels import number_cameras
from pipeline.datasets.records import Record, read_images
from pipeline.formats.images import FORMAT, NO_TRACK, ImageSet


class Entry(NamedTuple):
    dataset_name: str  # in data/
    name: str
    record: Record


@contextmanager
def pack_images(
    path: Path, entries: Sequence[Entry], query_count: int = 0, **attributes: str | bool
) -> Iterator[ImageSet]:
    """Yield the packed set for checking. It appears at `path` only if the block raises nothing.

    `attributes` that are empty or false are not stored.
    """
    with write_atomically(path) as temporary:
        _write_image_set(temporary, entries, query_count, attributes)
        image_set = ImageSet(temporary)
        with image_set.file:
            yield image_set


def _write_image_set(path: Path, entries: Sequence[Entry], query_count: int, attributes: dict[str, str | bool]) -> None:
    records = [entry.record for entry in entries]
    digests: list[str] = []
    thumbnails = np.empty((len(records), THUMBNAIL_SIDE, THUMBNAIL_SIDE, 3), np.uint8)
    frame_digests: dict[Path, str] = {}
    frame_thumbnails: list[np.ndarray] = []

    def record_frame(frame_path: Path, frame: np.ndarray) -> None:
        if frame_path not in frame_digests:
            frame_digests[frame_path] = hash_pixels(frame)
            frame_thumbnails.append(make_thumbnail(frame))

    def iterate_images() -> Iterator[np.ndarray]:
        for index, image in enumerate(read_images(records, record_frame)):
            digests.append(hash_pixels(image))
            thumbnails[index] = make_thumbnail(image)
            yield image

    inputs: dict[str, str] = {}
    with FORMAT.create(path, inputs) as file:
        write_images(file, iterate_images())
        inputs["images"] = hashlib.sha256("".join(digests).encode()).hexdigest()
        file.attrs["queries"] = np.int64(query_count)
        for name, value in attributes.items():
            if value is True:
                file.attrs[name] = np.int64(1)
            elif value:
                set_text(file, name, value)
        file["names"] = encode_texts(entry.name for entry in entries)
        file["people"] = np.unique([record.identity for record in records], return_inverse=True)[1].astype("<i4")
        file["cameras"] = np.array(number_cameras([record.camera for record in records], query_count), "<i4")
        file["tracks"] = np.array(_number_tracks(records), "<i4")
        file["sha256"] = encode_texts(digests)
        file["thumbnails"] = thumbnails
        file["frame_sha256"] = encode_texts(frame_digests.values())
        file["frame_thumbnails"] = np.array(frame_thumbnails, np.uint8).reshape(-1, *thumbnails.shape[1:])


def _number_tracks(records: list[Record]) -> list[int]:
    """Track IDs restart for each camera, and in some datasets for each identity."""
    numbers: dict[tuple[str, str, str], int] = {}
    return [
        numbers.setdefault((record.identity, record.camera, record.track), len(numbers)) if record.track else NO_TRACK
        for record in records
    ]
