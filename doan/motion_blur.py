"""The MotionBlur augmentation: a trail of blurred copies behind a patch of the body."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from bank.settings import setting

REFERENCE_SIZE = (256, 128)  # lengths are in pixels at this size, and scale with the image
DIRECTIONS = ((0, -1), (0, 1), (-1, -1), (1, -1), (-1, 1), (1, 1))  # (dy, dx)
DIRECTION_PROBABILITIES = (0.4, 0.4, 0.05, 0.05, 0.05, 0.05)


class Trail(NamedTuple):
    """The patch that moves, and the direction in which its copies lie."""

    top: int
    left: int
    height: int
    width: int
    direction: tuple[int, int]


class Patch(NamedTuple):
    """New pixels for one rectangle of an image."""

    top: int
    left: int
    pixels: np.ndarray

    def paste_onto(self, image: np.ndarray) -> np.ndarray:
        """Return a copy of `image` with the rectangle replaced."""
        result = image.copy()
        _get_window(result, self.top, self.left, *self.pixels.shape[:2])[:] = self.pixels
        return result


@dataclass(frozen=True)
class MotionBlur:
    """Call it with an RGB uint8 image of any size and a random generator."""

    length: int = setting(3, "l: pixels between copies, at 256x128", ge=1)
    frequency: int = setting(7, "f: number of copies", ge=1)
    kernel: int = setting(9, "length of the motion kernel in pixels, at 256x128", ge=1, le=64)
    margin_height: float = setting(0.15, "w_h: share left out at the top and at the bottom", ge=0, lt=0.5)
    margin_width: float = setting(0.1, "w_w: share left out at each side", ge=0, lt=0.5)
    min_patch: float = setting(0.4, "smallest side of the patch, as a share of the extraction range", gt=0, le=1)
    max_patch: float = setting(0.8, "largest side of the patch, as a share of the extraction range", gt=0, le=1)

    def __post_init__(self) -> None:
        if self.margin_height <= self.margin_width:
            raise ValueError("margin_height must be above margin_width")
        if self.min_patch > self.max_patch:
            raise ValueError("min_patch must not be above max_patch")
        if self.length * self.frequency >= REFERENCE_SIZE[1] * (1 - self.margin_width):
            raise ValueError("length x frequency must be under 128 x (1 - margin_width), or no trail fits")

    def __call__(self, image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.render_trail(image, self.sample_trail(image.shape[:2], rng)).paste_onto(image)

    def sample_trail(self, size: tuple[int, ...], rng: np.random.Generator) -> Trail:
        """Sample a direction, and a patch of the extraction range whose copies all stay in the image."""
        direction = DIRECTIONS[rng.choice(len(DIRECTIONS), p=DIRECTION_PROBABILITIES)]
        dy, dx = self._get_offset(self.frequency, direction, size)
        top, height = self._sample_span(size[0], self.margin_height, dy, rng)
        left, width = self._sample_span(size[1], self.margin_width, dx, rng)
        return Trail(top, left, height, width, direction)

    def render_trail(self, image: np.ndarray, trail: Trail) -> Patch:
        """Return the smallest rectangle that holds the trail."""
        top, left, height, width, direction = trail
        sharp = _get_window(image, top, left, height, width)
        blurred = cv2.filter2D(sharp, -1, self._make_kernel(direction, image.shape[1]))
        dy, dx = self._get_offset(self.frequency, direction, image.shape[:2])
        y, x = max(0, -dy), max(0, -dx)  # the patch's corner in the rectangle
        pixels = _get_window(image, top - y, left - x, height + abs(dy), width + abs(dx)).copy()
        for copy_number in range(self.frequency, -1, -1):  # from the farthest copy back to the sharp patch
            dy, dx = self._get_offset(copy_number, direction, image.shape[:2])
            _get_window(pixels, y + dy, x + dx, height, width)[:] = blurred if copy_number else sharp
        return Patch(top - y, left - x, pixels)

    def _sample_span(self, side: int, margin: float, offset: int, rng: np.random.Generator) -> tuple[int, int]:
        """The patch's start and length along one axis, where the farthest copy is displaced by `offset`."""
        border = int(side * margin)
        start, stop = max(border, -offset), side - max(border, offset)
        length = max(1, round((stop - start) * rng.uniform(self.min_patch, self.max_patch)))
        return int(rng.integers(start, stop - length + 1)), length

    def _get_offset(self, copy_number: int, direction: tuple[int, int], size: tuple[int, ...]) -> tuple[int, int]:
        dy = copy_number * self.length * size[0] // REFERENCE_SIZE[0]
        dx = copy_number * self.length * size[1] // REFERENCE_SIZE[1]
        return dy * direction[0], dx * direction[1]

    def _make_kernel(self, direction: tuple[int, int], width: int) -> np.ndarray:
        tap_count = round(self.kernel * width / REFERENCE_SIZE[1]) | 1
        line = np.eye(tap_count)[:: direction[0] * direction[1]] if direction[0] else np.ones((1, tap_count))
        return line / tap_count


def _get_window(image: np.ndarray, top: int, left: int, height: int, width: int) -> np.ndarray:
    return image[top : top + height, left : left + width]
