"""Alpha compositing of a cut-out over an image."""

from typing import NamedTuple

import cv2
import numpy as np

OPAQUE = 128  # the lowest alpha at which a pixel counts as occluded


class Placement(NamedTuple):
    """A cut-out's index and box. The box is in fractions of the image size, so it is valid at any resolution.

    The box may extend outside the image.
    """

    occluder: int
    top: float
    left: float
    height: float
    width: float
    flip: bool


def warp_layer(layer: np.ndarray, placement: Placement, size: tuple[int, int]) -> np.ndarray:
    """Resample a cut-out's channels (h, w[, C]) into an otherwise zero image of `size`."""
    height, width = placement.height * size[0], placement.width * size[1]
    while layer.shape[0] >= max(2 * height, 2) and layer.shape[1] >= max(2 * width, 2):
        # Bilinear sampling aliases at scales below 0.5.
        layer = cv2.resize(layer, (layer.shape[1] // 2, layer.shape[0] // 2))
    scale_y, scale_x = height / layer.shape[0], width / layer.shape[1]
    top, left = placement.top * size[0], placement.left * size[1]
    if placement.flip:
        scale_x, left = -scale_x, left + width
    matrix = np.array([[scale_x, 0, left + (scale_x - 1) / 2], [0, scale_y, top + (scale_y - 1) / 2]])
    return cv2.warpAffine(layer, matrix, size[::-1])


def paste(image: np.ndarray, rgba: np.ndarray, placement: Placement) -> np.ndarray:
    """A copy of the RGB uint8 `image` with the cut-out `rgba` blended over it."""
    # Premultiplying first keeps the colour of transparent pixels out of the resampled edge.
    layer = warp_layer(cv2.cvtColor(rgba, cv2.COLOR_RGBA2mRGBA), placement, (image.shape[0], image.shape[1]))
    transparency = cv2.cvtColor(255 - layer[..., 3], cv2.COLOR_GRAY2RGB)
    background = cv2.multiply(image, transparency, scale=1 / 255)
    return cv2.add(background, cv2.cvtColor(layer, cv2.COLOR_RGBA2RGB))


def compute_occluder_mask(rgba: np.ndarray, placement: Placement, size: tuple[int, int]) -> np.ndarray:
    """The occluder mask M, a bool array of `size`."""
    return warp_layer(cv2.extractChannel(rgba, 3), placement, size) >= OPAQUE
