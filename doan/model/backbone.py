"""A timm network, or a user's own, as four feature maps."""

import importlib
import pkgutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import timm
from timm.models import Eva, VisionTransformer, group_parameters
from torch import Tensor, nn

from bank.errors import InputError
from doan.model.config import ModelConfig
from doan.model.timm_network import create_timm_network
from doan.runtime.hardware import Hardware
from doan.runtime.linear import replace_linears

STAGE_STRIDES = [4, 8, 16, 32]
STAGE_COUNT = len(STAGE_STRIDES)

_custom_backbones: dict[str, Callable[[], nn.Module]] = {}  # by import path


def is_import_path(backbone: str) -> bool:
    """Whether `backbone` names a user's class. A timm name can contain a dot too, before its tag."""
    return "." in backbone and not timm.is_model(backbone)


def register_backbone(import_path: str, directory: Path = Path()) -> None:
    """Import a user's backbone class, so that configurations and checkpoints can name it. timm names are ignored.

    The module is searched for in `sys.path`, then in `directory`. Importing runs its code, so never pass a value
    that was read from a checkpoint.
    """
    if not is_import_path(import_path):
        return
    search_directory = str(directory.absolute())
    sys.path.append(search_directory)
    importlib.invalidate_caches()
    try:
        factory = pkgutil.resolve_name(import_path)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise InputError(
            f"The backbone {import_path!r} is not a timm architecture, and cannot be imported ({error}). "
            f"Correct the name, or put its module in {search_directory}."
        ) from error
    finally:
        del sys.path[-1 - sys.path[::-1].index(search_directory)]  # the appended entry, not an earlier equal one
    _custom_backbones[import_path] = factory


class FeatureMaps(NamedTuple):
    stages: list[Tensor]  # F_1..F_4, each (B, h, w, D)
    summary: Tensor  # (B, D): a ViT's class token, or else the mean of F_4


class Backbone(nn.Module):
    """Takes normalised images (B, 3, H, W). Its weights are random until `load_backbone` fills them.

    A hierarchical network gives its stages of stride 4 to 32. A plain ViT gives four evenly spaced blocks.
    """

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.name = config.backbone
        self.is_custom = is_import_path(config.backbone)
        self.net: Any = _create_custom_network(config) if self.is_custom else create_timm_network(config)
        self.is_plain_vit = not self.is_custom and isinstance(self.net, VisionTransformer | Eva)
        if config.layers and not (self.is_plain_vit and config.layers <= len(self.net.blocks)):
            raise InputError(
                f"The backbone {self.name} is not a plain ViT of at least {config.layers} layers. "
                "Set train.model.layers to null."
            )

        self.channels: list[int]
        self.stride: int  # of the last feature map
        self.pruned_prefixes: tuple[str, ...] = ()  # of the weights of the blocks that `config.layers` removes
        if self.is_custom:
            self.channels = list(self.net.channels)
            self.stride = STAGE_STRIDES[-1]
        else:
            self._select_timm_layers(config.layers)
        if any(side % self.stride for side in config.size):
            raise InputError(
                f"The backbone {self.name} needs a size in multiples of {self.stride}, not {list(config.size)}. "
                "Change train.model.size."
            )

        # Without normalisation, the large activations of some stages dominate the fusion.
        first_used_stage = 0 if config.pixel_classifier else STAGE_COUNT - 1
        stages_to_normalise = range(first_used_stage, STAGE_COUNT - self._count_normalised_stages())
        self.norms = nn.ModuleList(
            nn.LayerNorm(channel_count) if stage in stages_to_normalise else nn.Identity()
            for stage, channel_count in enumerate(self.channels)
        )

    def _select_timm_layers(self, layer_limit: int | None) -> None:
        """Choose the four layers to read, and remove the layers after them."""
        layers = self.net.feature_info
        if self.is_plain_vit:
            kept_count = layer_limit or len(layers)
            self.layer_indices = [kept_count * (stage + 1) // STAGE_COUNT - 1 for stage in range(STAGE_COUNT)]
            self.pruned_prefixes = tuple(f"blocks.{index}." for index in range(kept_count, len(layers)))
        else:
            self.layer_indices = list(range(len(layers)))[-STAGE_COUNT:]
        strides = [layers[index]["reduction"] for index in self.layer_indices]
        if not self.is_plain_vit and strides != STAGE_STRIDES:
            raise InputError(
                f"The backbone {self.name} has strides {strides}, not {STAGE_STRIDES}. "
                "Choose another train.model.backbone."
            )
        self.stride = strides[-1]
        self.channels = [layers[index]["num_chs"] for index in self.layer_indices]
        self.net.prune_intermediate_layers(self.layer_indices, prune_head=True)

    def _count_normalised_stages(self) -> int:
        """How many of the last stages pass through the network's own final norm."""
        if self.is_custom:
            return 0
        if isinstance(self.net, Eva) and isinstance(self.net.norm, nn.Identity):  # EVA-02 normalises after pooling
            return 0
        if self.is_plain_vit:
            return STAGE_COUNT
        return int(isinstance(getattr(self.net, "norm", None), nn.LayerNorm))

    def freeze(self, fraction: float) -> None:
        """Freeze the first `fraction` (0 to 1) of the layers, which then need no backward pass."""
        if self.is_custom:
            layers = [weights for module in self.net.modules() if (weights := list(module.parameters(recurse=False)))]
        else:
            groups = group_parameters(self.net, self.net.group_matcher(), return_values=True)
            layers = [groups[index] for index in sorted(groups)]
        for layer in layers[: round(fraction * len(layers))]:
            for weight in layer:
                weight.requires_grad_(False)

    def optimize_for_device(self, hardware: Hardware) -> None:
        """Choose the fastest form of each layer. For sequences this short, fused attention is faster only on a GPU."""
        replace_linears(self.net)
        for module in self.net.modules():
            if hasattr(module, "fused_attn"):
                module.fused_attn = hardware.device.type == "cuda"

    def forward(self, images: Tensor) -> FeatureMaps:
        feature_maps, class_token = self._run_network(images)
        stages = [
            norm(feature_map.permute(0, 2, 3, 1).contiguous())
            for norm, feature_map in zip(self.norms, feature_maps, strict=True)
        ]
        summary = stages[-1].mean((1, 2)) if class_token is None else self.norms[-1](class_token)
        return FeatureMaps(stages, summary)

    def _run_network(self, images: Tensor) -> tuple[Sequence[Tensor], Tensor | None]:
        """The four feature maps (B, D, h, w), and the class token (B, D) of a network that has one."""
        if self.is_custom:
            feature_maps = self.net(images)
            self._check_shapes(feature_maps, images)
            return feature_maps, None
        options = {"indices": self.layer_indices, "norm": True, "intermediates_only": True}
        if not self.is_plain_vit or self.net.cls_token is None:
            return self.net.forward_intermediates(images, **options), None
        outputs = self.net.forward_intermediates(images, return_prefix_tokens=True, **options)
        feature_maps, prefix_tokens = zip(*outputs, strict=True)
        return feature_maps, prefix_tokens[-1][:, 0]

    def _check_shapes(self, feature_maps: Sequence[Tensor], images: Tensor) -> None:
        height, width = images.shape[2:]
        expected = [
            (channel_count, height // stride, width // stride)
            for channel_count, stride in zip(self.channels, STAGE_STRIDES, strict=True)
        ]
        actual = [tuple(feature_map.shape[1:]) for feature_map in feature_maps]
        if actual != expected:
            raise InputError(
                f"The backbone {self.name} must return feature maps with (channels, height, width) of {expected}, "
                f"but returned {actual}. Correct its `forward` or its `channels`."
            )


def _create_custom_network(config: ModelConfig) -> Any:
    if config.backbone not in _custom_backbones:
        raise InputError(
            f"The backbone {config.backbone!r} is not a timm architecture, and is not registered. If you trust that "
            "code, pass its import path as `doan --backbone IMPORT_PATH ...`, or call "
            "`doan.model.backbone.register_backbone(IMPORT_PATH)` first."
        )
    if config.mean is None:
        raise InputError(f"The backbone {config.backbone} has no default normalisation. Set train.model.mean and std.")
    if config.ics_stem or config.semantic_weight is not None:
        raise InputError(
            f"The backbone {config.backbone} is not from timm. Unset train.model.ics_stem and semantic_weight."
        )
    try:
        network = _custom_backbones[config.backbone]()
    except TypeError as error:
        raise InputError(
            f"The backbone {config.backbone} cannot be called without arguments ({error}). "
            "Name a class or function that can."
        ) from error
    channels = getattr(network, "channels", None)
    if not (isinstance(network, nn.Module) and isinstance(channels, Sequence) and len(channels) == STAGE_COUNT):
        raise InputError(
            f"The backbone {config.backbone} must be a torch.nn.Module whose `channels` attribute lists the channel "
            f"counts of its {STAGE_COUNT} feature maps. Add that attribute."
        )
    return network
