"""Occlusion and blur of a test set's queries, at increasing levels. The gallery is not altered."""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from bank.paste import Placement, paste
from bank.placer import Placer, PlacerConfig, make_default_silhouette
from bank.reader import Bank

OCCLUSION_PERCENTS = (10, 20, 30, 40, 50, 60)  # of the default silhouette
OCCLUSION_MARGIN = 5  # percentage points on either side of a level
BLUR_PERCENTS = (5, 10, 15, 20, 25, 30)  # the length of a horizontal motion, in percent of the image width
MAX_ATTEMPTS = 8


class QueryOccluder:
    """Pastes the `usable` cut-outs of a bank so that they hide about `percent` of the person."""

    def __init__(self, bank: Bank, usable: np.ndarray, percent: int) -> None:
        min_hidden, max_hidden = (percent - OCCLUSION_MARGIN) / 100, (percent + OCCLUSION_MARGIN) / 100
        self._placer = Placer(bank, PlacerConfig(min_hidden=min_hidden, max_hidden=max_hidden), usable)
        self.hidden_percents: list[float] = []  # what was really hidden in each image

    def occlude_images(self, images: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        for index, image in enumerate(images):
            placement, hidden_fraction = self._sample_placement(np.random.default_rng(index))
            self.hidden_percents.append(100 * hidden_fraction)
            yield paste(image, self._placer.bank.cutouts[placement.occluder], placement) if placement else image

    def _sample_placement(self, rng: np.random.Generator) -> tuple[Placement | None, float]:
        """The first placement that reaches the level, or else the nearest, and the fraction that it hides."""
        silhouette = make_default_silhouette()
        best_placement, best_fraction = None, 0.0
        for _ in range(MAX_ATTEMPTS):
            if drawn := self._placer.draw(silhouette, rng):
                placement, mask = drawn
                hidden_fraction = float(mask[silhouette].mean())
                if hidden_fraction > best_fraction:
                    best_placement, best_fraction = placement, hidden_fraction
            if best_fraction >= self._placer.config.min_hidden:
                break
        return best_placement, best_fraction


def blur_horizontally(image: np.ndarray, percent: int) -> np.ndarray:
    """Apply a box filter that is `percent` of the width long. It is not MotionBlur, which training may have used."""
    length = percent / 100 * image.shape[1]
    radius = int(length / 2) + 1
    kernel = np.clip(length / 2 + 0.5 - np.abs(np.arange(-radius, radius + 1)), 0, 1)  # fractional at both ends
    return cv2.filter2D(image, -1, kernel[None] / kernel.sum())
