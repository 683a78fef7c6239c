"""Occluders and MotionBlur as plain transforms, for your own training loop.

Each takes a Pillow image or an RGB uint8 array (H, W, 3), and returns the same kind. Their randomness comes from
torch's generator, which a DataLoader seeds anew for each worker and epoch.
"""

from abc import ABC, abstractmethod
from os import PathLike

import numpy as np
import torch
from PIL import Image

from bank.errors import InputError
from bank.paste import paste
from bank.placer import Placer, PlacerConfig, make_default_silhouette
from bank.reader import Bank
from doan.data.colour import relight
from doan.images import as_rgb
from doan.motion_blur import MotionBlur


class _RandomTransform(ABC):
    def __init__(self, p: float) -> None:
        if not 0 <= p <= 1:
            raise InputError(f"p is {p}. Give a probability from 0 to 1.")
        self.p = p

    def __call__(self, image: Image.Image | np.ndarray) -> Image.Image | np.ndarray:
        pixels, rng = as_rgb(image), np.random.default_rng(int(torch.randint(2**62, ())))
        if rng.random() < self.p:
            pixels = self._apply(pixels, rng)
        return Image.fromarray(pixels) if isinstance(image, Image.Image) else pixels

    @abstractmethod
    def _apply(self, image: np.ndarray, rng: np.random.Generator) -> np.ndarray: ...


class RandomOccluder(_RandomTransform):
    """With probability `p`, paste one of a bank's cut-outs. `relit` fits its tones to the image's."""

    def __init__(
        self, bank: str | PathLike[str], p: float = 0.3, relit: bool = True, config: PlacerConfig | None = None
    ) -> None:
        super().__init__(p)
        self.placer, self.relit = Placer(Bank.open(bank), config or PlacerConfig()), relit
        self.placer.bank.verify()

    def _apply(self, image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        drawn = self.placer.draw(make_default_silhouette(), rng)
        if drawn is None:
            return image
        placement, _ = drawn
        cutout = self.placer.bank.cutouts[placement.occluder]
        return paste(image, relight(cutout, image) if self.relit else cutout, placement)


class RandomMotionBlur(_RandomTransform):
    """With probability `p`, add a MotionBlur trail."""

    def __init__(self, p: float = 0.2, blur: MotionBlur | None = None) -> None:
        super().__init__(p)
        self.blur = blur or MotionBlur()

    def _apply(self, image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.blur(image, rng)
