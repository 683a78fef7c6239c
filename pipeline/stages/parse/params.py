from dataclasses import dataclass, field
from typing import Literal

from bank.settings import setting
from doan.runtime.precision import PRECISION_HELP, Precision
from pipeline.common.param_types import SAM_BASE
from pipeline.common.paths import NOTHING


@dataclass(frozen=True)
class ParseParams:
    """Body-part labels for the training images."""

    method: Literal["pose", "self-supervised", "bpbreid", "png", "none"] = setting(
        "pose", "pose, self-supervised, labels imported from bpbreid or png files, or none"
    )
    parts: Literal[5, 8] = setting(8, "K: 5 or 8; self-supervised gives only 5")
    size: tuple[int, int] = setting((128, 64), "height and width of the label maps")
    pose: str = setting(
        "https://github.com/ultralytics/assets/releases/download/v8.3.0/yolo11m-pose.pt", "YOLO-pose weights"
    )
    dinov2: str = setting("facebook/dinov2-small@ed25f3a31f01632728cabb09d1542f84ab7b0056", "DINOv2 weights")
    sam: str = setting(SAM_BASE, "segment-anything weights")
    tile: int = setting(224, "height of each crop in SAM's input, in pixels", ge=64, le=1024, multiple_of=32)
    precision: Precision = setting("auto", PRECISION_HELP)
    labels: str = setting(NOTHING.as_posix(), "bpbreid and png: the directory of label files")
    class_map: dict[str, tuple[int, ...]] = field(
        default_factory=dict,
        metadata={"description": "png: each part's pixel values, such as {head: [1, 2]}"},
    )

    def __post_init__(self) -> None:
        if self.method == "self-supervised" and self.parts != 5:
            raise ValueError("the self-supervised parser cannot tell left from right: set parts to 5")
        if self.method in ("bpbreid", "png") and self.labels == NOTHING.as_posix():
            raise ValueError(f"method {self.method} imports labels: set labels to their directory")
        if not all(16 <= side <= 512 for side in self.size):
            raise ValueError("size must be two numbers from 16 to 512")
