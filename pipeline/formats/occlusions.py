"""`occlusions.h5`: `placements` (N, P) of the bank's cut-outs, and their occlusion-aware `labels` (N, P, h, w).

With crowds it also has `crowd_placements` and `crowd_labels` for people in front, and `behind_placements`. There,
`occluder` is the index of a training image.
"""

from pathlib import Path

import h5py
import numpy as np

from bank.paste import Placement
from bank.reader import Bank
from bank.storage.hdf5 import Format
from pipeline.common.paths import NOTHING

FORMAT = Format("doan-occlusions", 1, "Run `doan fuse`, or `dvc repro`.")
PLACEMENT = np.dtype(list(zip(Placement._fields, ["<i4", "<f8", "<f8", "<f8", "<f8", "?"], strict=True)))
NO_PLACEMENT = Placement(-1, 0, 0, 0, 0, False)  # no occluder fitted; the image stays clear


def make_empty_placements(shape: tuple[int, int]) -> np.ndarray:
    return np.full(shape, np.array(tuple(NO_PLACEMENT), PLACEMENT))


def create_fused_labels(file: h5py.File, name: str, shape: tuple[int, ...]) -> h5py.Dataset:
    """Create a dataset (N, P, h, w) in which each label map is compressed on its own."""
    return file.create_dataset(name, shape, np.uint8, chunks=(1, 1, *shape[2:]), compression=1)


def open_optional_bank(parameter: str) -> Bank | None:
    """The bank that a path parameter names, if it is in use."""
    return None if Path(parameter) == NOTHING else Bank.open(parameter)
