"""The `train` section of `params.yaml`."""

from dataclasses import dataclass, field
from typing import Any

from bank.settings import setting
from doan.data.config import AugmentConfig
from doan.model.config import ModelConfig
from doan.runtime.precision import PRECISION_HELP, Precision
from doan.training.config import BUILT_IN_LOSSES, TrainingConfig


@dataclass(frozen=True)
class ExtensionParams:
    """A user's own class, by import path, and the keyword arguments of its constructor."""

    target: str
    arguments: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        names = self.target.split(".")
        if len(names) < 2 or not all(name.isidentifier() for name in names):
            raise ValueError("target must be an import path, such as my_project.losses.CenterLoss")


@dataclass(frozen=True)
class LossParams(ExtensionParams):
    weight: float = setting(1.0, "multiplies the loss", ge=0)


@dataclass(frozen=True)
class AugmentationParams(ExtensionParams):
    probability: float = setting(1.0, "probability of applying it to a sample", ge=0, le=1)


@dataclass(frozen=True)
class TrainParams(TrainingConfig):
    """Training DOAN."""

    precision: Precision = setting("auto", PRECISION_HELP)
    weights: str = setting(
        "timm/swin_base_patch4_window7_224.ms_in22k_ft_in1k", "the backbone's weights, or a trained model to fine-tune"
    )
    validate_every: int = setting(5, "epochs between TensorBoard's scores on ingest.split.validation", ge=1)
    losses: dict[str, LossParams] = field(
        default_factory=dict, metadata={"description": "your own losses: {NAME: {target: IMPORT.PATH, weight: 1.0}}"}
    )
    heads: dict[str, ExtensionParams] = field(
        default_factory=dict, metadata={"description": "your own auxiliary heads: {NAME: {target: IMPORT.PATH}}"}
    )
    augmentations: dict[str, AugmentationParams] = field(
        default_factory=dict,
        metadata={"description": "your own augmentations: {NAME: {target: IMPORT.PATH, probability: 1.0}}"},
    )
    model: ModelConfig = field(default_factory=ModelConfig)
    augment: AugmentConfig = field(default_factory=AugmentConfig)

    def __post_init__(self) -> None:
        reserved = ("epoch", "total", *BUILT_IN_LOSSES)
        for name in self.losses:
            if name in reserved or not name.isidentifier():
                raise ValueError(
                    f"the loss name {name!r} becomes a column of losses.csv: use letters, digits and '_', "
                    f"and none of {', '.join(reserved)}"
                )
        if self.heads and not self.losses:
            raise ValueError("a head is trained only through a loss that reads outputs.heads: add one to losses")

    def get_import_paths(self) -> list[str]:
        """The import paths of the user's own code that training runs."""
        extensions = [*self.losses.values(), *self.heads.values(), *self.augmentations.values()]
        backbones = [self.model.backbone] if "." in self.model.backbone else []
        return [*(extension.target for extension in extensions), *backbones]
