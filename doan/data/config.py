"""Settings of the augmentation."""

from dataclasses import dataclass

from bank.settings import setting


@dataclass(frozen=True)
class AugmentConfig:
    occlude: float = setting(0.3, "probability of pasting an occluder", ge=0, le=1)
    aware_labels: bool = setting(True, "OAL: labels under an occluder become background")
    blur: float = setting(0.2, "probability of starting from a MotionBlur variant", ge=0, le=1)
    flip: float = setting(0.5, "probability of a horizontal flip", ge=0, le=1)
    pad: float = setting(0.04, "padding before the random crop, as a share of the height", ge=0, le=0.2)
    erase: float = setting(0.5, "probability of random erasing", ge=0, le=1)
    relight: bool = setting(False, "fit an occluder's tones to the image's; not in the paper")
    jitter: float = setting(0.0, "strength of random brightness, contrast and saturation; not in the paper", ge=0, le=1)
    crowd: float = setting(0.0, "probability of another training person in front; not in the paper", ge=0, le=1)
    crowd_behind: float = setting(0.0, "probability of another training person behind; not in the paper", ge=0, le=1)

    @property
    def pastes_crowds(self) -> bool:
        return self.crowd > 0 or self.crowd_behind > 0
