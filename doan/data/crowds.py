"""Crowds: other training people, cut out by their silhouettes and pasted in front of or behind the target."""

import math

import cv2
import numpy as np

from bank.paste import Placement, paste

# Sizes and positions are in fractions of the target's crop. People nearer to a camera at head height appear larger,
# with their heads at about the same level.
FRONT_SCALES = (0.95, 1.6)
BEHIND_SCALES = (0.65, 1.0)
TOP_OFFSETS = (-0.08, 0.15)
SIDEWAYS_OFFSETS = (0.2, 0.6)  # between the two centres, in units of the mean of the two widths


def sample_crowd_placement(image_index: int, in_front: bool, rng: np.random.Generator) -> Placement:
    """A box for the training image `image_index`, to one side of the target."""
    min_scale, max_scale = FRONT_SCALES if in_front else BEHIND_SCALES
    scale = math.exp(rng.uniform(math.log(min_scale), math.log(max_scale)))
    top = rng.uniform(*TOP_OFFSETS) - 0.1 * (scale - 1)
    offset = rng.choice((-1, 1)) * rng.uniform(*SIDEWAYS_OFFSETS) * (1 + scale) / 2
    return Placement(image_index, top, 0.5 + offset - scale / 2, scale, scale, bool(rng.random() < 0.5))


def compute_silhouette_alpha(labels: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """The silhouette of a part label map, as uint8 alpha of `size` with a soft edge."""
    silhouette = cv2.compare(labels, 0, cv2.CMP_GT)
    return cv2.GaussianBlur(cv2.resize(silhouette, (size[1], size[0])), (3, 3), 0.5)


def paste_in_front(image: np.ndarray, other: np.ndarray, other_labels: np.ndarray, placement: Placement) -> np.ndarray:
    """A copy of the RGB `image` with the person of the RGB crop `other` over it."""
    rgba = np.dstack([other, compute_silhouette_alpha(other_labels, other.shape)])
    return paste(image, rgba, placement)


def restore_target(composite: np.ndarray, image: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Blend the person of `image` back over `composite`, which puts whatever was pasted behind them."""
    weights = compute_silhouette_alpha(labels, image.shape) / np.float32(255)
    return cv2.blendLinear(image, composite, weights, 1 - weights)
