from dataclasses import dataclass
from typing import Literal

from bank.settings import setting
from doan.runtime.precision import PRECISION_HELP, Precision
from pipeline.common.param_types import SAM_BASE, DataName

DEFAULT_CLASSES = (
    "person", "backpack", "bench", "bicycle", "bus", "car", "chair", "dog", "fire hydrant", "handbag",
    "motorcycle", "parking meter", "potted plant", "suitcase", "truck", "umbrella",
)  # fmt: skip


@dataclass(frozen=True)
class SegmentParams:
    """Cutting the occluder bank out of photographs."""

    photos: tuple[DataName, ...] = setting(
        ("occluders",), "one directory in data/, or [] when fuse.bank names a shared bank", max_length=1
    )
    dataset: bool = setting(False, "it has a subdirectory for each person: use only the training identities")
    licence: str = setting("unstated", "the photographs' licence, recorded in the bank", max_length=1000)
    method: Literal["yolo", "detr"] = setting("yolo", "the detector: yolo or detr")
    yolo: str = setting(
        "https://github.com/ultralytics/assets/releases/download/v8.3.0/yolo11l-seg.pt", "YOLO-seg weights"
    )
    detr: str = setting("facebook/detr-resnet-50@1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b", "DETR weights")
    sam: str = setting(SAM_BASE, "segment-anything weights")
    refine: bool = setting(False, "yolo: replace its masks with SAM's, as detr always does")
    precision: Precision = setting("auto", PRECISION_HELP)
    classes: tuple[str, ...] = setting(DEFAULT_CLASSES, "the detector's classes to keep", min_length=1)
    min_score: float | None = setting(None, "lowest confidence; null is 0.5 for yolo, 0.9 for detr", gt=0, le=1)
    min_size: int = setting(56, "smallest cut-out: its longer side, in pixels", ge=8)
    max_size: int = setting(256, "larger cut-outs are scaled down to this longer side", ge=32, le=2048)
    duplicates: float = setting(20.0, "largest RMS difference of duplicate cut-outs, in grey levels", ge=0, le=100)
