from dataclasses import dataclass

from bank.settings import setting
from doan.motion_blur import MotionBlur


@dataclass(frozen=True)
class BlurParams(MotionBlur):
    """Pre-rendering MotionBlur."""

    variants: int = setting(2, "variants stored for each image", ge=1, le=64)
    seed: int = setting(0, "seeds the variants", ge=0)
