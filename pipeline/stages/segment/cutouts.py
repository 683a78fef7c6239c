"""Turning a detection and its mask into an RGBA cut-out."""

import math
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from doan.images import resize, resize_labels
from pipeline.models.detectors.interface import Detection
from pipeline.stages.segment.rejection import RejectedDetectionError

CONTEXT_MARGIN = 0.12  # fraction of the box's size that SAM sees on each side of it
MIN_LARGEST_COMPONENT = 0.9  # fraction of the mask's area in its largest connected component
MIN_FILL = 0.3  # fraction of its own bounding box that a mask must fill
MIN_BOX_AGREEMENT = 0.65  # product of the width ratio and height ratio of the mask's box and the detector's
MAX_TRUNCATION = 0.25  # fraction of the mask's side that may lie on the border of the photograph
# Alpha rises from 0 to 1 as the blurred mask rises from ALPHA_RAMP_START. The ramp lies inside the outline, where the
# colours belong to the object.
ALPHA_RAMP_START, ALPHA_RAMP_LENGTH = 0.4, 0.55


@dataclass(frozen=True)
class Region:
    """A detection, cropped from its photograph with a margin."""

    image: np.ndarray  # RGB uint8 (H, W, 3)
    box: tuple[float, float, float, float]  # left, top, right, bottom, as fractions of the size of `image`
    mask: np.ndarray | None  # uint8 (H, W), from detectors that predict one
    label: str
    score: float

    @classmethod
    def from_detection(cls, detection: Detection, photo: np.ndarray, max_size: int) -> Self:
        """Crop `photo`, and scale the crop down until the box's longer side is at most `max_size`."""
        left, top, right, bottom = detection.box
        margin_x = CONTEXT_MARGIN * (right - left)
        margin_y = CONTEXT_MARGIN * (bottom - top)
        x = max(0, int(left - margin_x))
        y = max(0, int(top - margin_y))
        window = np.s_[y : math.ceil(bottom + margin_y), x : math.ceil(right + margin_x)]
        height, width = photo[window].shape[:2]
        scale = min(1, max_size / max(right - left, bottom - top))
        size = (math.ceil(height * scale), math.ceil(width * scale))
        mask = None if detection.mask is None else resize_labels(detection.mask[window].astype(np.uint8), size)
        box = ((left - x) / width, (top - y) / height, (right - x) / width, (bottom - y) / height)
        return cls(resize(photo[window].copy(), size), box, mask, detection.label, detection.score)


def extract_cutout(region: Region, mask: np.ndarray) -> np.ndarray:
    """The largest component of `mask` (H, W) as tightly cropped RGBA uint8, with a soft edge and a zero background.

    Raises `RejectedDetectionError` if the mask does not look like a whole object.
    """
    component_count, components, stats, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    if component_count < 2:  # component 0 is the background
        raise RejectedDetectionError("fragment")
    areas = stats[1:, cv2.CC_STAT_AREA]
    largest_index = 1 + int(areas.argmax())
    left, top, width, height, area = stats[largest_index].tolist()
    component = components == largest_index

    is_split = area < MIN_LARGEST_COMPONENT * areas.sum()
    is_sparse = area < MIN_FILL * width * height
    disagrees_with_box = _compute_box_agreement(region, width, height) < MIN_BOX_AGREEMENT
    is_truncated = _compute_truncation(component, width, height) > MAX_TRUNCATION
    if is_split or is_sparse or disagrees_with_box or is_truncated:
        raise RejectedDetectionError("fragment")

    alpha = _compute_alpha(component, blur_sigma=max(0.7, max(width, height) / 200))
    rgba = np.dstack([region.image * (alpha > 0)[..., None], alpha])
    return rgba[top : top + height, left : left + width]


def _compute_box_agreement(region: Region, mask_width: int, mask_height: int) -> float:
    """From 0 to 1, where 1 means that the mask's bounding box has the size of the detector's box."""
    left, top, right, bottom = region.box
    box_width = (right - left) * region.image.shape[1]
    box_height = (bottom - top) * region.image.shape[0]
    width_ratio = min(mask_width / box_width, box_width / mask_width)
    height_ratio = min(mask_height / box_height, box_height / mask_height)
    return width_ratio * height_ratio


def _compute_truncation(mask: np.ndarray, mask_width: int, mask_height: int) -> float:
    """The largest fraction of a side of `mask` that lies on the image border. The top side counts half.

    The bottom side is ignored, because placements keep it outside the image.
    """
    top_fraction = mask[0].sum() / mask_width
    left_fraction = mask[:, 0].sum() / mask_height
    right_fraction = mask[:, -1].sum() / mask_height
    return max(top_fraction / 2, left_fraction, right_fraction)


def _compute_alpha(mask: np.ndarray, blur_sigma: float) -> np.ndarray:
    """A bool mask as uint8 alpha, with pinholes closed and a feathered edge."""
    closed = cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    blurred = cv2.GaussianBlur(closed.astype(np.float32), (0, 0), blur_sigma)
    opacity = np.clip((blurred - ALPHA_RAMP_START) / ALPHA_RAMP_LENGTH, 0, 1)
    return (opacity * 255 * closed).round().astype(np.uint8)
