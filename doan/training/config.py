"""Settings of the training loop."""

from dataclasses import dataclass
from typing import Literal

from bank.settings import setting

BUILT_IN_LOSSES = ("identity", "triplet", "parsing", "recovery", "visibility")


@dataclass(frozen=True)
class TrainingConfig:
    seed: int = setting(0, "seeds new weights, batches and augmentation", ge=0, lt=2**32)
    epochs: int = setting(120, "passes over the training set", ge=1)
    warmup_epochs: int = setting(5, "linear warm-up before the cosine decay, for at most half the run", ge=0)
    optimiser: Literal["sgd", "adamw"] = setting("sgd", "sgd or adamw")
    lr: float = setting(0.008, "the peak learning rate", gt=0)
    backbone_lr_factor: float = setting(1.0, "multiplies it for the backbone; not in the paper", gt=0)
    frozen: float = setting(0.0, "share of the backbone's first layers that are frozen; not in the paper", ge=0, le=1)
    decoder_lr_factor: float = setting(1.0, "multiplies it for the recovery decoder; not in the paper", gt=0)
    momentum: float = setting(0.9, "SGD's momentum, or AdamW's first beta", ge=0, lt=1)
    weight_decay: float = setting(1e-4, "weight decay", ge=0)
    batch_people: int = setting(16, "identities in a batch", ge=2)
    batch_images: int = setting(4, "images of each identity in a batch", ge=2)
    smoothing: float = setting(0.1, "label smoothing of the identity and parsing losses", ge=0, lt=1)
    margin: float = setting(0.3, "triplet margin (alpha)", ge=0)
    parsing_weight: float = setting(0.4, "weight of the parsing loss (lambda)", ge=0)
    compile: bool = setting(
        False, "torch.compile: meant for a GPU; takes minutes at the start, and needs a C++ compiler"
    )
