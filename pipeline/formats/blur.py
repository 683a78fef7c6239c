"""`blur.h5`: the blurred rectangle of each variant, and its `corners` (N, V, 2) in the image."""

import h5py

from bank.storage.hdf5 import Format
from bank.storage.ragged import PackedImages
from doan.motion_blur import Patch

FORMAT = Format("doan-blur", 1, "Run `doan blur`, or `dvc repro`.")


class BlurVariants:
    def __init__(self, file: h5py.File) -> None:
        self._corners, self._pixels = file["corners"][()], PackedImages(file)
        self.variant_count: int = self._corners.shape[1]

    def get_patch(self, image_index: int, variant: int) -> Patch:
        top, left = self._corners[image_index, variant].tolist()
        return Patch(top, left, self._pixels[image_index * self.variant_count + variant])
