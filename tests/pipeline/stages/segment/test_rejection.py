from dataclasses import replace

import numpy as np
import pytest

from pipeline.models.detectors.interface import Detection
from pipeline.stages.segment.boxes import BoxFilter
from pipeline.stages.segment.cutouts import Region, extract_cutout
from pipeline.stages.segment.rejection import RejectedDetectionError
from tests.support import make_image

PEDESTRIAN = Detection("person", 0.9, (40, 20, 80, 140))


@pytest.mark.parametrize(
    ("detection", "others", "reason"),
    [
        (replace(PEDESTRIAN, box=(0, 0, 15, 45)), [], "tiny"),
        (replace(PEDESTRIAN, box=(0, 0, 100, 100)), [], "fragment"),
        (replace(PEDESTRIAN, label="car"), [], "fragment"),
        (PEDESTRIAN, [Detection("car", 0.9, (0, 80, 200, 150))], "hidden"),
    ],
)
def test_unsuitable_boxes_are_rejected(detection, others, reason):
    box_filter = BoxFilter(56)
    box_filter.start_photo(make_image(0), [detection, *others])
    with pytest.raises(RejectedDetectionError, match=reason):
        box_filter.check_detection(detection)


def test_a_stationary_object_in_a_fixed_view_is_kept_once():
    box_filter = BoxFilter(30)
    detections = [PEDESTRIAN, Detection("handbag", 0.9, (45, 70, 75, 105))]
    for photo in (make_image(0), make_image(1)):
        box_filter.start_photo(photo, detections)
        for detection in detections:
            box_filter.check_detection(detection)
    box_filter.start_photo(make_image(0), [])
    box_filter.check_detection(replace(PEDESTRIAN, box=(51, 20, 91, 140)))  # IoU 29/51
    with pytest.raises(RejectedDetectionError, match="duplicate"):
        box_filter.check_detection(replace(PEDESTRIAN, box=(49, 20, 89, 140)))  # IoU 31/49


@pytest.mark.parametrize(
    "components",
    [[], [np.s_[15:60, 5:45]], [np.s_[15:70, 5:45], np.s_[75:135, 5:45]], [np.s_[15:135, 0:45]]],
    ids=["empty", "smaller than the box", "split", "truncated"],
)
def test_incomplete_masks_are_rejected(components):
    region = Region.from_detection(PEDESTRIAN, make_image(0, (200, 120)), 256)
    complete_mask, incomplete_mask = np.zeros((2, *region.image.shape[:2]), bool)
    complete_mask[15:135, 5:45] = True
    assert extract_cutout(region, complete_mask).shape == (120, 40, 4)
    for component in components:
        incomplete_mask[component] = True
    with pytest.raises(RejectedDetectionError, match="fragment"):
        extract_cutout(region, incomplete_mask)
