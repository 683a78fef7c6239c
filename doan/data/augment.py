"""Colour jitter, flip, pad and crop, and erasing, applied consistently to the input, its target and its labels."""

import math
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from doan.data.colour import sample_jitter_matrix
from doan.data.config import AugmentConfig
from doan.model.config import LABEL_STRIDE
from doan.parts import HIDDEN_OFFSET, UNLABELLED, make_mirror_table

PADDING_COLOUR = (124, 116, 104)  # ImageNet's mean. Black would teach the model that dark clothes are background.


class Sample(NamedTuple):
    image: np.ndarray  # the model's input: RGB uint8 (H, W, 3)
    clean: np.ndarray  # the recovery target: RGB uint8 (H, W, 3)
    labels: np.ndarray  # parts: uint8 of any size before `Augmenter`, and (H/4, W/4) after it


class Augmenter:
    """The random augmentation. It never modifies the arrays of the sample that it is given."""

    def __init__(self, config: AugmentConfig, part_count: int, mark_hidden: bool = False) -> None:
        """With `mark_hidden`, an erased part gets `HIDDEN_OFFSET` in place of becoming background."""
        self.config = config
        self._mark_hidden = mark_hidden
        self._mirror_table = make_mirror_table(part_count)

    def __call__(self, sample: Sample, rng: np.random.Generator, output: np.ndarray | None = None) -> Sample:
        """The new image and target are written to `output` (2, H, W, 3) if given, such as a slice of a batch."""
        height, width = sample.image.shape[:2]
        # An image that is its own target is transformed only once.
        sources = [sample.clean] if sample.image is sample.clean else [sample.image, sample.clean]
        if self.config.jitter:
            matrix = sample_jitter_matrix(sample.clean, self.config.jitter, rng)
            sources = [cv2.transform(source, matrix) for source in sources]
        flip = rng.random() < self.config.flip
        if flip:
            sources = [cv2.flip(source, 1) for source in sources]
        padding = round(self.config.pad * height)
        top = int(rng.integers(2 * padding + 1)) - padding
        left = int(rng.integers(2 * padding + 1)) - padding
        image, clean = np.empty((2, height, width, 3), np.uint8) if output is None else output
        _crop_with_padding(sources[0], top, left, image)
        _crop_with_padding(sources[-1], top, left, clean)

        # Only one label in sixteen is kept, so those are looked up and the label map is never transformed.
        rows = _get_label_indices(height, sample.labels.shape[0], top, False)
        columns = _get_label_indices(width, sample.labels.shape[1], left, flip)
        padded_labels = cv2.copyMakeBorder(sample.labels, 0, 1, 0, 1, cv2.BORDER_CONSTANT)
        labels = padded_labels.take(rows, 0).take(columns, 1)
        if flip:
            labels = cv2.LUT(labels, self._mirror_table)
        if rng.random() < self.config.erase:
            erased_labels = labels[_erase_random_box(image, rng)]
            erased_labels[:] = mark_as_hidden(erased_labels) if self._mark_hidden else 0
        if not cv2.hasNonZero(sample.labels):  # the parser found no person, which does not make it all background
            labels[:] = UNLABELLED
        return Sample(image, clean, labels)


def mark_as_hidden(labels: np.ndarray) -> np.ndarray:
    """Return `labels` with `HIDDEN_OFFSET` on every part. The background is unchanged."""
    return np.where(labels > 0, labels | HIDDEN_OFFSET, labels)


def _crop_with_padding(image: np.ndarray, top: int, left: int, output: np.ndarray) -> None:
    """Write the window of the image's own size whose corner, which may lie outside it, is at (`top`, `left`)."""
    height, width = image.shape[:2]
    overlap = image[max(top, 0) : max(height + top, 0), max(left, 0) : max(width + left, 0)]
    if not overlap.size:  # a very narrow image has been padded by more than its width
        output[:] = PADDING_COLOUR
        return
    borders = (max(side, 0) for side in (-top, top, -left, left))
    cv2.copyMakeBorder(overlap, *borders, cv2.BORDER_CONSTANT, output, PADDING_COLOUR)


@cache
def _get_label_indices(image_length: int, label_length: int, shift: int, flip: bool) -> np.ndarray:
    """Along one axis, the label's index under each cell's centre in the shifted image; `label_length` in padding."""
    pixels = np.arange(LABEL_STRIDE // 2, image_length, LABEL_STRIDE) + shift
    unflipped = image_length - 1 - pixels if flip else pixels
    inside = (pixels >= 0) & (pixels < image_length)
    return np.where(inside, (2 * unflipped + 1) * label_length // (2 * image_length), label_length)


def _erase_random_box(image: np.ndarray, rng: np.random.Generator) -> tuple[slice, slice]:
    """In place, fill 2% to a third of the image with noise, in a box with an aspect ratio of up to 3.3.

    Returns the rows and columns of the labels under the box.
    """
    height, width = image.shape[:2]
    area = rng.uniform(0.02, 1 / 3) * height * width
    aspect_ratio = 3.3 ** rng.uniform(-1, 1)
    box_height = min(height, round(math.sqrt(area * aspect_ratio)))
    box_width = min(width, round(math.sqrt(area / aspect_ratio)))
    top = int(rng.integers(height - box_height + 1))
    left = int(rng.integers(width - box_width + 1))
    box = image[top : top + box_height, left : left + box_width]
    noise = rng.bit_generator.random_raw(box.size // 8 + 1).view(np.uint8)
    box[:] = noise[: box.size].reshape(box.shape)
    label_rows = slice(_count_cells_before(top), _count_cells_before(top + box_height))
    label_columns = slice(_count_cells_before(left), _count_cells_before(left + box_width))
    return label_rows, label_columns


def _count_cells_before(pixel: int) -> int:
    return len(range(LABEL_STRIDE // 2, pixel, LABEL_STRIDE))
