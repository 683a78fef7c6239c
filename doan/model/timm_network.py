"""Building the timm network that a `ModelConfig` describes."""

from typing import Any

import timm
from torch import nn

from bank.errors import InputError
from doan.model.config import ModelConfig
from doan.model.ics_stem import IcsPatchEmbed

VIT_FAMILIES = ("vision_transformer", "deit", "eva")  # timm's module names; `eva` has EVA-02 and DINOv3


def create_timm_network(config: ModelConfig) -> Any:
    """The network `config.backbone` for images of `config.size`, with random weights and no classifier."""
    if not timm.is_model(config.backbone):
        raise InputError(
            f"timm has no backbone named {config.backbone!r}. Set train.model.backbone to a name in "
            "`timm.list_models()`, or to the import path of your own class."
        )
    family = timm.model_entrypoint(config.backbone).__module__.rpartition(".")[2]
    if config.ics_stem and family != "vision_transformer":
        raise InputError(f"The backbone {config.backbone} is not a plain ViT. Set train.model.ics_stem to false.")
    if config.semantic_weight is not None and family != "swin_transformer":
        raise InputError(f"The backbone {config.backbone} is not a Swin. Set train.model.semantic_weight to null.")

    options: dict[str, Any] = {"drop_path_rate": config.drop_path}  # timm ignores an option that is None
    if family.startswith("swin"):
        options |= {"img_size": config.size, "window_size": config.window}
    elif family in VIT_FAMILIES:
        options |= {"img_size": config.size, "patch_size": config.patch}
    embed_layer = IcsPatchEmbed if config.ics_stem else None
    try:
        network = timm.create_model(config.backbone, num_classes=0, embed_layer=embed_layer, **options)
    except (TypeError, ValueError, RuntimeError, AssertionError) as error:
        raise InputError(
            f"timm cannot build the backbone {config.backbone} with {options} ({error}). "
            "Change the corresponding settings in train.model."
        ) from error
    if not hasattr(network, "forward_intermediates"):
        raise InputError(
            f"The backbone {config.backbone} does not expose its intermediate feature maps. "
            "Choose another train.model.backbone."
        )
    if config.semantic_weight is not None:
        _add_patch_merging_biases(network)
    return network


def _add_patch_merging_biases(swin: Any) -> None:
    """Make room for SOLIDER's semantic controller, which `doan.model.conversion` folds into these layers."""
    for stage in swin.layers[1:]:
        reduction = stage.downsample.reduction
        reduction.bias = nn.Parameter(reduction.weight.new_zeros(reduction.out_features))
