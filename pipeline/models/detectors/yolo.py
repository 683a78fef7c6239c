"""Boxes and masks from Ultralytics YOLO-seg."""

import math

import numpy as np

from doan.runtime.hardware import Hardware
from pipeline.models.detectors.interface import MAX_UPSCALE, Detection
from pipeline.models.weights import Weights
from pipeline.models.yolo import Yolo

LONG_SIDE = 640  # pixels, as in YOLO's training
STRIDE = 32
DEFAULT_MIN_SCORE = 0.5
MAX_DETECTIONS = 100


class YoloSeg:
    def __init__(self, weights: Weights, hardware: Hardware, min_score: float | None) -> None:
        self.yolo = Yolo(weights, "segment", hardware)
        self.min_score = min_score or DEFAULT_MIN_SCORE
        self.classes: list[str] = list(self.yolo.model.names.values())

    def __call__(self, image: np.ndarray) -> list[Detection]:
        height, width = image.shape[:2]
        scale = min(LONG_SIDE / max(height, width), MAX_UPSCALE)
        input_size = (math.ceil(height * scale / STRIDE) * STRIDE, math.ceil(width * scale / STRIDE) * STRIDE)
        (result,) = self.yolo([image], input_size, conf=self.min_score, retina_masks=True, max_det=MAX_DETECTIONS)
        if result.masks is None:
            return []
        masks = result.masks.data.bool().cpu().numpy()
        return [
            Detection(result.names[int(class_id)], score, tuple(box), mask)
            for (*box, score, class_id), mask in zip(result.boxes.data.tolist(), masks, strict=True)
        ]
