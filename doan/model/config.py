"""Settings of the network."""

from dataclasses import dataclass

from bank.settings import setting

LABEL_STRIDE = 4  # labels and part masks are this many times smaller than the image
Colour = tuple[float, float, float]


@dataclass(frozen=True)
class ModelConfig:
    backbone: str = setting("swin_base_patch4_window7_224", "a timm architecture, or your own class's import path")
    size: tuple[int, int] = setting((256, 128), "input height and width: multiples of 32, or for a ViT of its patch")
    window: int = setting(8, "Swin's attention window; 8 tiles 256x128 without padding", ge=1)
    patch: int = setting(16, "a plain ViT's patch side; weights with another are resampled", ge=4, multiple_of=4)
    layers: int | None = setting(None, "keep only this many of a plain ViT's first layers; null keeps all", ge=4)
    drop_path: float | None = setting(0.1, "stochastic depth; null for a backbone that has no such setting", ge=0, lt=1)
    mean: Colour | None = setting(None, "RGB mean in pre-training, from 0 to 1; null takes the weights' own")
    std: Colour | None = setting(None, "RGB standard deviation in pre-training; null takes the weights' own")
    pixel_classifier: bool = setting(True, "PC: part features; without it the model has one global feature")
    channel_attention: bool = setting(True, "PCA: the first half of PCSA")
    spatial_attention: bool = setting(True, "SA: the second half of PCSA")
    recovery: bool = setting(True, "OAR: the recovery decoder and its loss")
    mirror: bool = setting(False, "embed the mirror image too, which takes twice as long; not in the paper")
    calibrate: bool = setting(False, "after training, learn a linear map of each embedding; not in the paper")
    visibility_head: bool = setting(False, "learn how much of each person is hidden; not in the paper")
    compare_all_parts: bool = setting(False, "the distance takes every part as visible, in place of Eq. 8's rule")
    ics_stem: bool = setting(False, "a plain ViT with TransReID-SSL's convolution stem (ICS)")
    semantic_weight: float | None = setting(None, "for SOLIDER's Swin weights, usually 0.2; otherwise null", ge=0, le=1)

    def __post_init__(self) -> None:
        if any(side % LABEL_STRIDE or not 32 <= side <= 1024 for side in self.size):
            raise ValueError(f"size must be two multiples of {LABEL_STRIDE}, from 32 to 1024")
        if (self.mean is None) != (self.std is None):
            raise ValueError("set both mean and std, or neither")
        if not all(0 <= mean <= 1 and 0 < std <= 1 for mean, std in zip(self.mean or (), self.std or (), strict=True)):
            raise ValueError("mean and std must be from 0 to 1, and std must be above 0")
