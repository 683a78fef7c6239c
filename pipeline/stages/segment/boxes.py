"""Rejecting detections by their boxes alone, before any mask is computed."""

from collections import deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torchvision.ops import box_iou

from bank.classes import CARRIED_TOP_RANGES, PERSON
from bank.thumbnails import make_thumbnail, match_thumbnails
from pipeline.models.detectors.interface import Detection
from pipeline.stages.segment.rejection import RejectedDetectionError

# The range of height / width of a whole object. Outside it, a part of the object is occluded.
ASPECT_RATIO_RANGES = {PERSON: (1.6, 4.5), "car": (0.25, 1.0), "truck": (0.25, 1.2), "bus": (0.2, 1.3)}
DEFAULT_ASPECT_RATIO_RANGE = (0.25, 3.0)
MAX_OCCLUDED_FRACTION = 0.3  # fraction of a box that the box of a nearer object may cover
# A fixed camera shows a parked car in every frame, each time with a slightly different outline.
RECENT_PHOTO_COUNT = 32
SAME_VIEW_TOLERANCE = 15.0  # RMS difference of two thumbnails, in grey levels
DUPLICATE_IOU = 0.6


class _RecentPhoto(NamedTuple):
    thumbnail: np.ndarray
    detections: list[Detection]  # those that passed the size, shape and occlusion checks, without their masks


class BoxFilter:
    """Checks the detections of a sequence of photographs. Call `start_photo`, then `check_detection` for each."""

    def __init__(self, min_size: int) -> None:
        self.min_size = min_size
        self._current_detections: list[Detection] = []
        self._same_view_detections: list[Detection] = []
        self._recent_photos: deque[_RecentPhoto] = deque(maxlen=RECENT_PHOTO_COUNT)

    def start_photo(self, photo: np.ndarray, detections: list[Detection]) -> None:
        """Make `photo` the current photograph. `detections` includes every class, since any object can occlude."""
        thumbnail = make_thumbnail(photo).reshape(1, -1)
        self._current_detections = detections
        self._same_view_detections = [
            detection
            for recent in self._recent_photos
            if match_thumbnails(thumbnail, recent.thumbnail, SAME_VIEW_TOLERANCE)
            for detection in recent.detections
        ]
        self._recent_photos.append(_RecentPhoto(thumbnail, []))

    def check_detection(self, detection: Detection) -> None:
        """Raise `RejectedDetectionError` if this detection of the current photograph needs no mask."""
        left, top, right, bottom = detection.box
        width, height = right - left, bottom - top
        if max(width, height) < self.min_size or min(width, height) < 1:
            raise RejectedDetectionError("tiny")
        min_ratio, max_ratio = ASPECT_RATIO_RANGES.get(detection.label, DEFAULT_ASPECT_RATIO_RANGE)
        if not min_ratio <= height / width <= max_ratio:
            raise RejectedDetectionError("fragment")
        for other in self._current_detections:
            if (
                _is_nearer(other, detection)
                and _compute_intersection(detection, other) > MAX_OCCLUDED_FRACTION * width * height
            ):
                raise RejectedDetectionError("hidden")
        self._recent_photos[-1].detections.append(replace(detection, mask=None))
        if self._is_duplicate(detection):
            raise RejectedDetectionError("duplicate")

    def _is_duplicate(self, detection: Detection) -> bool:
        earlier_boxes = [other.box for other in self._same_view_detections if other.label == detection.label]
        boxes = torch.tensor([detection.box, *earlier_boxes], dtype=torch.float64)
        return bool((box_iou(boxes[:1], boxes[1:]) > DUPLICATE_IOU).any())


def _is_nearer(other: Detection, detection: Detection) -> bool:
    """An object whose box ends lower in the image is nearer, except that a bag is in front of its carrier."""
    is_carried_by_other = detection.label in CARRIED_TOP_RANGES and other.label == PERSON
    return other.box[3] > detection.box[3] and not is_carried_by_other


def _compute_intersection(first: Detection, second: Detection) -> float:
    """The area that two boxes share, in square pixels."""
    width = min(first.box[2], second.box[2]) - max(first.box[0], second.box[0])
    height = min(first.box[3], second.box[3]) - max(first.box[1], second.box[1])
    return max(width, 0) * max(height, 0)
