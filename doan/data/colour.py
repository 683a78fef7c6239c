"""Colour changes that keep a model from telling occluders by their lighting."""

import cv2
import numpy as np

LUMA = np.array([0.299, 0.587, 0.114])


def sample_jitter_matrix(image: np.ndarray, strength: float, rng: np.random.Generator) -> np.ndarray:
    """A random change of brightness, contrast and saturation, each by up to a factor of exp(`strength`).

    It is a (3, 4) affine map of RGB, for `cv2.transform`.
    """
    brightness, contrast, saturation = np.exp(rng.uniform(-strength, strength, 3))
    mixing = saturation * np.eye(3) + (1 - saturation) * LUMA
    grey = LUMA @ cv2.mean(image)[:3]
    return brightness * np.column_stack([contrast * mixing, np.full(3, (1 - contrast) * grey)])


def relight(rgba: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Map an RGBA cut-out's black and white to the 1st and 99th percentiles of each channel of `image`."""
    black, white = np.percentile(image[::4, ::4].reshape(-1, 3), (1, 99), axis=0)
    matrix = np.eye(4, 5)
    matrix[:3, :3], matrix[:3, 4] = np.diag((white - black) / 255), black
    return cv2.transform(rgba, matrix)
