"""The manifest that every layout is read into, and the decoding of its records."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from doan.images import UnreadableImagesError, read_image
from pipeline.datasets.labels import MISSING

UNSPLIT = "all"
Box = tuple[int, int, int, int]  # top, left, bottom, right; in pixels from 0, with the last two exclusive


class Record(NamedTuple):
    """One image, or one box of a frame. Its labels have a meaning only within its own dataset."""

    path: Path
    identity: str = MISSING
    camera: str = MISSING
    track: str = MISSING
    frame: int | None = None
    box: Box | None = None
    visibility: float | None = None  # the visible fraction of the person, 0 to 1
    split: str = UNSPLIT  # or "train", "query", "gallery", or "test" where the queries are still to be drawn

    def name(self, directory: Path) -> str:
        """The path relative to `directory`, followed for a box by `#` and its identity."""
        suffix = f"#{self.identity.rpartition('/')[2]}" if self.box else ""
        return self.path.relative_to(directory).as_posix() + suffix


@dataclass(frozen=True)
class Manifest:
    """What a reader finds in a dataset."""

    root: Path
    layout: str
    records: list[Record]
    split_directories: dict[str, Path] = field(default_factory=dict)  # where the layout expects each split
    protocol: str = ""  # the choice of queries, where a benchmark has several

    def select_split(self, split: str) -> list[Record]:
        return [record for record in self.records if record.split == split]

    def list_splits(self) -> list[str]:
        return list(dict.fromkeys(record.split for record in self.records))


def read_images(
    records: Iterable[Record], on_frame: Callable[[Path, np.ndarray], None] | None = None
) -> Iterator[np.ndarray]:
    """Yield each record's pixels, RGB uint8 (H, W, 3). `on_frame` receives each whole image that has boxes.

    After a failure, decoding continues without yielding, so that one error can name every unreadable file.
    """
    faults: list[str] = []
    decoded_path = None
    for record in records:
        if record.path != decoded_path:  # the boxes of one frame are adjacent
            decoded_path = record.path
            try:
                image = read_image(record.path)
            except UnreadableImagesError as error:
                faults += error.faults
            if on_frame and record.box and not faults:
                on_frame(record.path, image)
        if faults:
            continue
        top, left, bottom, right = record.box or (0, 0, *image.shape[:2])
        crop = image[top:bottom, left:right]
        if crop.size:
            yield crop
        else:
            height, width, _ = image.shape
            faults.append(f"{record.path}: its box at x={left}, y={top} lies outside its {width}x{height} pixels")
    if faults:
        raise UnreadableImagesError(faults)
