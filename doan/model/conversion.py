"""Converting other projects' checkpoints to timm's names and shapes.

timm converts the formats of each architecture's original authors. This module adds the re-ID projects: TransReID and
its derivatives, CLIP-ReID and SOLIDER.
"""

import contextlib
import io
import math
import re
import sys
import warnings
from collections.abc import Iterable
from typing import Any

import torch
from timm.layers import resample_abs_pos_embed
from timm.layers.activations import QuickGELU
from torch import Tensor
from torch.nn import functional as F

from doan.model.config import ModelConfig
from doan.model.ics_stem import STEM_STRIDE

StateDict = dict[str, Tensor]

REGISTER_KEYS = ("reg_token", "register_tokens", "storage_tokens")  # in timm, DINOv2 and DINOv3
REID_IMAGE_SIZES = ((256, 128), (384, 128), (384, 192))
MIN_PATCH_STRIDE = 10  # TransReID overlaps its 16-pixel patches, with strides down to this one
ICS_RENAMES = ((r"\.IN\.", ".instance_norm."), (r"\.BN\.", ".batch_norm."))
SOLIDER_RENAMES = (
    (r"^patch_embed\.projection\.", "patch_embed.proj."),
    (r"^stages\.(\d)\.downsample\.", lambda match: f"layers.{int(match[1]) + 1}.downsample."),
    (r"^stages\.", "layers."),
    (r"\.attn\.w_msa\.", ".attn."),
    (r"\.ffn\.layers\.0\.0\.", ".mlp.fc1."),
    (r"\.ffn\.layers\.1\.", ".mlp.fc2."),
    (r"^norm3\.", "norm."),
)


class IncompatibleWeightsError(Exception):
    """The weights need other settings. The message gives the cause and the remedy."""


def rename_reid_checkpoint(state: StateDict, network: Any, config: ModelConfig) -> StateDict:
    """Give the backbone in a re-ID project's checkpoint names that timm knows. Other checkpoints are unchanged."""
    if "image_encoder.class_embedding" in state:
        return _rename_clip_reid(state, network)
    if "b1.0.attn.qkv.weight" in state and "base.cls_token" in state:
        return _promote_global_branch(state)
    solider_key = "stages.0.blocks.0.attn.w_msa.qkv.weight"
    for key in state:
        if key.endswith(solider_key):
            return _convert_solider(state, key.removesuffix(solider_key), config.semantic_weight)
    return state


def convert_to_network(state: StateDict, network: Any, config: ModelConfig) -> StateDict:
    """Convert the weights of a backbone, without a prefix, to the names and input size of the timm `network`."""
    _check_optional_parts(state, network, config)
    if config.ics_stem:
        state = {_rename_key(key, ICS_RENAMES): tensor for key, tensor in state.items()}
    if getattr(network, "pos_embed", None) is not None:
        state = _resample_rectangular_positions(state, network, config)
    # Each timm family converts its authors' names, and resamples patches and square position grids.
    timm_filter = getattr(sys.modules[type(network).__module__], "checkpoint_filter_fn", None)
    if timm_filter is None:
        return state
    # The filters warn about their own indexing style, and print a line for each all-zero bias that they drop.
    with warnings.catch_warnings(action="ignore", category=UserWarning), contextlib.redirect_stdout(io.StringIO()):
        return timm_filter(state, network)


def _check_optional_parts(state: StateDict, network: Any, config: ModelConfig) -> None:
    """Refuse weights that would otherwise load without a part that they were trained with."""
    if any(key in state for key in REGISTER_KEYS) and getattr(network, "reg_token", None) is None:
        raise IncompatibleWeightsError(
            "they have register tokens. Set train.model.backbone to an architecture with registers, such as "
            "vit_small_patch14_reg4_dinov2 or vit_small_patch16_dinov3"
        )
    drops_biases = "storage_tokens" in state and getattr(network.blocks[0].attn, "q_bias", None) is None
    if drops_biases and any(tensor.any() for key, tensor in state.items() if key.endswith("attn.qkv.bias")):
        raise IncompatibleWeightsError(
            "they have non-zero attention biases. Set train.model.backbone to the DINOv3 architecture whose name "
            "ends in _qkvb"
        )
    has_ics_stem = "patch_embed.conv.1.IN.weight" in state
    if has_ics_stem and not config.ics_stem:
        raise IncompatibleWeightsError("they have an ICS convolution stem. Set train.model.ics_stem to true")


def _rename_key(key: str, renames: Iterable[tuple[str, Any]]) -> str:
    for pattern, replacement in renames:
        key = re.sub(pattern, replacement, key)
    return key


def _rename_clip_reid(state: StateDict, network: Any) -> StateDict:
    """CLIP-ReID stores OpenAI's `visual` module as `image_encoder`."""
    if not any(isinstance(module, QuickGELU) for module in network.modules()):
        raise IncompatibleWeightsError(
            "CLIP-ReID uses the QuickGELU activation. Set train.model.backbone to vit_base_patch16_clip_quickgelu_224"
        )
    return {re.sub(r"^image_encoder\.", "visual.", key): tensor for key, tensor in state.items()}


def _promote_global_branch(state: StateDict) -> StateDict:
    """With its jigsaw module, TransReID trains a copy of the last block and norm in `b1`, and never the originals."""
    last_block = max(int(key.split(".")[2]) for key in state if key.startswith("base.blocks."))
    renames = ((r"^b1\.0\.", f"base.blocks.{last_block}."), (r"^b1\.1\.", "base.norm."))
    trained = {_rename_key(key, renames): tensor for key, tensor in state.items() if key.startswith("b1.")}
    return {key: tensor for key, tensor in state.items() if not key.startswith("b1.")} | trained


def _convert_solider(state: StateDict, prefix: str, semantic_weight: float | None) -> StateDict:
    """Convert the Swin under `prefix`, which has the names and channel order of OpenMMLab's implementation."""
    others = {key: tensor for key, tensor in state.items() if not key.startswith(prefix)}
    swin = {
        _rename_key(key.removeprefix(prefix), SOLIDER_RENAMES): tensor
        for key, tensor in state.items()
        if key.startswith(prefix)
    }
    for key in swin:
        if ".downsample." in key:
            # Patch merging concatenates 2x2 pixels as (channel, row, column) there, and (column, row, channel) in timm.
            swin[key] = swin[key].unflatten(-1, (-1, 2, 2)).transpose(-3, -1).flatten(-3)

    has_controller = "semantic_embed_w.0.weight" in swin
    if has_controller != (semantic_weight is not None):
        raise IncompatibleWeightsError(
            "they have SOLIDER's semantic controller. Set train.model.semantic_weight, to 0.2 as SOLIDER-REID does"
            if has_controller
            else "they have no semantic controller. Set train.model.semantic_weight to null"
        )
    if semantic_weight is not None:
        _fold_semantic_controller(swin, semantic_weight)
    return others | {prefix + key: tensor for key, tensor in swin.items()}


def _fold_semantic_controller(swin: StateDict, semantic_weight: float) -> None:
    """Fold SOLIDER's `x * softplus(w) + b` into the linear patch merging that precedes it, in place.

    `w` and `b` are linear in (semantic_weight, 1 - semantic_weight), so they are constants here. The controller of
    the fourth stage follows the last feature map and has no effect.
    """
    control = torch.tensor([semantic_weight, 1 - semantic_weight])

    def pop_controller_output(name: str) -> Tensor:
        return F.linear(control, swin.pop(f"{name}.weight").float(), swin.pop(f"{name}.bias").float())

    for stage in range(3):
        reduction = f"layers.{stage + 1}.downsample.reduction"
        scale = F.softplus(pop_controller_output(f"semantic_embed_w.{stage}"))
        swin[f"{reduction}.weight"] = scale[:, None] * swin[f"{reduction}.weight"]
        swin[f"{reduction}.bias"] = pop_controller_output(f"semantic_embed_b.{stage}")


def _resample_rectangular_positions(state: StateDict, network: Any, config: ModelConfig) -> StateDict:
    """Resample a ViT's position embeddings to the grid of `network` if their grid is not square, as timm assumes."""
    is_clip = "visual.positional_embedding" in state
    position_key = "visual.positional_embedding" if is_clip else "pos_embed"
    patch_key = "visual.conv1.weight" if is_clip else "patch_embed.proj.weight"
    if position_key not in state or patch_key not in state or not hasattr(network, "no_embed_class"):
        return state
    positions = state[position_key][None] if is_clip else state[position_key]  # (1, prefix tokens + h*w, D)
    prefix_count = 0 if network.no_embed_class else network.num_prefix_tokens
    patch_count = positions.shape[1] - prefix_count
    # DINOv2's own files have a position for the class token, which timm's filter removes.
    if any(math.isqrt(count) ** 2 == count for count in (patch_count, positions.shape[1] - 1)):
        return state
    patch_size = state[patch_key].shape[-1] * (STEM_STRIDE if config.ics_stem else 1)
    old_grid = _infer_position_grid(patch_count, patch_size, config.size)
    positions = resample_abs_pos_embed(positions, network.patch_embed.grid_size, old_grid, prefix_count)
    return state | {position_key: positions[0] if is_clip else positions}


def _infer_position_grid(patch_count: int, patch_size: int, image_size: tuple[int, int]) -> tuple[int, int]:
    """The (rows, columns) of `patch_count` positions. No checkpoint stores them, so try the usual image sizes."""
    for stride in range(patch_size, min(patch_size, MIN_PATCH_STRIDE) - 1, -1):
        for size in (image_size, *REID_IMAGE_SIZES):
            rows, columns = ((side - patch_size) // stride + 1 for side in size)
            if rows * columns == patch_count:
                return rows, columns
    raise IncompatibleWeightsError(
        f"their {patch_count} position embeddings match no known image size. Check train.model.backbone, and set "
        "train.model.size to the size that they were trained at"
    )
