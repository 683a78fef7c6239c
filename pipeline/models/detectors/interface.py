"""The interface of an object detector."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

MAX_UPSCALE = 3  # small images, such as re-ID crops, are enlarged for a detector by at most this factor


@dataclass(frozen=True)
class Detection:
    label: str
    score: float  # 0 to 1
    box: tuple[float, float, float, float]  # left, top, right, bottom, in pixels
    mask: np.ndarray | None = None  # bool (H, W), from detectors that predict one


class Detector(Protocol):
    classes: list[str]

    def __call__(self, image: np.ndarray) -> list[Detection]:
        """The detections in an RGB uint8 image (H, W, 3) that reach the detector's minimum score."""
