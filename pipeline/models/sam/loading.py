"""Building segment-anything's model from Meta's checkpoints or from Hugging Face's."""

import re

import torch
from safetensors.torch import load_file
from segment_anything import sam_model_registry
from segment_anything.modeling import Sam

from bank.errors import InputError
from pipeline.models.weights import Weights

_VARIANTS_BY_WIDTH = {768: "vit_b", 1024: "vit_l", 1280: "vit_h"}
# Substitutions from Hugging Face's state dict keys to Meta's, applied in order.
_KEY_RENAMES = (
    (r"^vision_encoder\.layers", "image_encoder.blocks"),
    (r"^vision_encoder", "image_encoder"),
    (r"patch_embed\.projection", "patch_embed.proj"),
    (r"neck\.conv(\d)", lambda match: f"neck.{2 * int(match[1]) - 2}"),
    (r"neck\.layer_norm(\d)", lambda match: f"neck.{2 * int(match[1]) - 1}"),
    (r"mask_embed\.conv(\d)", lambda match: f"mask_downscaling.{3 * int(match[1]) - 3}"),
    (r"mask_embed\.layer_norm(\d)", lambda match: f"mask_downscaling.{3 * int(match[1]) - 2}"),
    (r"upscale_conv(\d)", lambda match: f"output_upscaling.{3 * int(match[1]) - 3}"),
    (r"upscale_layer_norm", "output_upscaling.1"),
    (r"layer_norm", "norm"),
    (r"(head|mlps\.\d)\.layers\.0", r"\1.layers.1"),
    (r"proj_in", "layers.0"),
    (r"proj_out", "layers.2"),
    (r"\.point_embed\.", ".point_embeddings."),
    (r".*shared_(image_)?embedding.*", "prompt_encoder.pe_layer.positional_encoding_gaussian_matrix"),
)


def load_sam(weights: Weights) -> Sam:
    """Load SAM in evaluation mode. The width of the weights selects ViT-B, ViT-L or ViT-H."""
    try:
        if weights.path.suffix == ".safetensors":
            state = load_file(weights.path)
        else:
            state = torch.load(weights.path, map_location="cpu", weights_only=True)
        if "vision_encoder.pos_embed" in state:
            state = {_to_meta_key(key): tensor for key, tensor in state.items()}
        variant = _VARIANTS_BY_WIDTH[state["image_encoder.pos_embed"].shape[-1]]
        sam = sam_model_registry[variant]()
        sam.load_state_dict(state)
    except Exception as error:  # unpickling can raise any exception
        raise InputError(
            f"{weights.path}: not segment-anything weights. Use facebook/sam-vit-base, or a sam_vit_*.pth."
        ) from error
    return sam.eval()


def _to_meta_key(key: str) -> str:
    for pattern, replacement in _KEY_RENAMES:
        key = re.sub(pattern, replacement, key)
    return key
