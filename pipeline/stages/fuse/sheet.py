"""The contact sheet of the `fuse` stage."""

from collections.abc import Iterator

import h5py
import numpy as np

from bank.paste import Placement, paste
from bank.reader import Bank
from doan.data.crowds import paste_in_front, restore_target
from doan.images import resize
from pipeline.common import paths
from pipeline.common.sheets import TILE_SIZE, render_label_overlay, sample_evenly, save_sheet
from pipeline.formats.images import ImageSet
from pipeline.formats.occlusions import FORMAT

SHEET_PATH = paths.REPORTS / "occlusions.png"
TILE_COUNTS = {"placements": 48, "crowd_placements": 24, "behind_placements": 8}


def save_occlusion_sheet(dataset: ImageSet, labels: h5py.Dataset, bank: Bank | None) -> None:
    """Show examples of each kind of placement beside their labels."""
    file = FORMAT.open(paths.OCCLUSIONS)
    tiles = []
    for index, slot, placement in _sample_placements(file, "placements"):
        assert bank is not None
        image = paste(resize(dataset.images[index], TILE_SIZE), bank.cutouts[placement.occluder], placement)
        tiles.append((render_label_overlay(image, file["labels"][index, slot]), bank.labels[placement.occluder]))

    def paste_person(image: np.ndarray, placement: Placement) -> np.ndarray:
        return paste_in_front(image, dataset.images[placement.occluder], labels[placement.occluder], placement)

    for index, slot, placement in _sample_placements(file, "crowd_placements"):
        image = paste_person(resize(dataset.images[index], TILE_SIZE), placement)
        tiles.append((render_label_overlay(image, file["crowd_labels"][index, slot]), "crowd, in front"))
    for index, _, placement in _sample_placements(file, "behind_placements"):
        target = resize(dataset.images[index], TILE_SIZE)
        image = restore_target(paste_person(target, placement), target, labels[index])
        tiles.append((render_label_overlay(image, labels[index]), "crowd, behind"))
    save_sheet(SHEET_PATH, "Occluded images, and their occlusion-aware labels" if tiles else "No occluders", tiles)


def _sample_placements(file: h5py.File, name: str) -> Iterator[tuple[int, int, Placement]]:
    """Yield the image index, slot and placement of evenly spaced entries of the dataset `name`, if it exists."""
    if name in file:
        placements = file[name][()]
        placed = np.argwhere(placements["occluder"] >= 0)
        for index, slot in placed[sample_evenly(len(placed), TILE_COUNTS[name])]:
            yield index, slot, Placement(*placements[index, slot].tolist())
