"""`parsing.h5`: `labels`, uint8 (N, h, w) in the order of `dataset.h5`. All zeros means that no person was found.

DVC pushes this file, so it must contain no image name or path.
"""

from bank.storage.hdf5 import Format

FORMAT = Format("doan-parsing", 1, "Run `doan parse`, or `dvc repro`.")
