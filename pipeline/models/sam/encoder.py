"""Running segment-anything's image encoder on a small tile of its 1024x1024 input."""

import math

import torch
from segment_anything.modeling.image_encoder import Attention, Block, ImageEncoderViT
from torch import Tensor


def encode_tile(encoder: ImageEncoderViT, pixels: Tensor, tile: tuple[slice, slice]) -> Tensor:
    """The embeddings (B, D, h, w) of normalised images (B, 3, H, W) that cover the patch rows and columns `tile`."""
    tokens = encoder.patch_embed(pixels) + encoder.pos_embed[:, *tile]  # (B, h, w, D)
    for block in encoder.blocks:
        tokens = tokens + _apply_window_attention(block, block.norm1(tokens))
        tokens = tokens + block.mlp(block.norm2(tokens))
    return encoder.neck(tokens.permute(0, 3, 1, 2))


def _apply_window_attention(block: Block, tokens: Tensor) -> Tensor:
    """Split `tokens` (B, h, w, D) into near-equal windows no larger than the block's, so that none needs padding."""
    for axis in (1, 2):
        if 0 < block.window_size < tokens.shape[axis]:  # a window size of 0 means global attention
            windows = tokens.chunk(math.ceil(tokens.shape[axis] / block.window_size), axis)
            return torch.cat([_apply_window_attention(block, window) for window in windows], axis)
    return _apply_attention(block.attn, tokens)


def _apply_attention(attention: Attention, tokens: Tensor) -> Tensor:
    """Attention over `tokens` (B, h, w, D), with the position bias folded into the product of queries and keys.

    The bias is a term for the key's row plus a term for its column. Each query carries those terms as extra channels,
    and each key carries one-hot codes of its row and column, so the bias matrix is never materialised.
    """
    batch_size, height, width, _ = tokens.shape
    projected = attention.qkv(tokens).view(batch_size, height * width, 3, attention.num_heads, -1)
    queries, keys, values = projected.permute(2, 0, 3, 1, 4)  # each (B, heads, h*w, head channels)

    query_grid = queries.unflatten(2, (height, width))
    row_bias = torch.einsum("bnhwc,hkc->bnhwk", query_grid, _gather_relative_positions(attention.rel_pos_h, height))
    column_bias = torch.einsum("bnhwc,wkc->bnhwk", query_grid, _gather_relative_positions(attention.rel_pos_w, width))
    queries = torch.cat([query_grid * attention.scale, row_bias, column_bias], 4).flatten(2, 3)

    row_codes = torch.eye(height, dtype=keys.dtype, device=keys.device).repeat_interleave(width, 0)
    column_codes = torch.eye(width, dtype=keys.dtype, device=keys.device).repeat(height, 1)
    position_codes = torch.cat([row_codes, column_codes], 1)  # (h*w, h + w)
    keys = torch.cat([keys, position_codes.expand(*keys.shape[:2], -1, -1)], 3)

    attended = (queries @ keys.mT).softmax(3) @ values
    return attention.proj(attended.transpose(1, 2).reshape(tokens.shape))


def _gather_relative_positions(table: Tensor, length: int) -> Tensor:
    """The entry of `table` for each query and key along one axis: (length, length, C).

    segment-anything's `get_rel_pos` would interpolate the table to `length` instead.
    """
    coordinates = torch.arange(length, device=table.device)
    offsets = coordinates[:, None] - coordinates
    return table[offsets + len(table) // 2]
