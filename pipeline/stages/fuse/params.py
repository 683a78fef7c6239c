"""The `fuse` section of `params.yaml`."""

from dataclasses import dataclass

from bank.placer import PlacerConfig
from bank.settings import setting
from pipeline.common.paths import BANK


@dataclass(frozen=True)
class FuseParams(PlacerConfig):
    """Placing occluders over the training images, and fusing their masks with the labels."""

    bank: str = setting(BANK.as_posix(), "segment's output, the path of a shared bank, or artifacts/nothing")
    held_out: float = setting(0.0, "share of its photographs never pasted, for evaluate.robustness", ge=0, lt=1)
    placements: int = setting(16, "placements stored for each image", ge=1, le=256)
    crowd_placements: int = setting(0, "placements of other training people for each image; 0 for none", ge=0, le=256)
    seed: int = setting(0, "seeds the placements", ge=0)
