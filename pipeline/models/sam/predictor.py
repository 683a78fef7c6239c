"""Masks for many small crops from segment-anything.

The stock predictor enlarges every image to a 1024x1024 canvas, so a small crop costs as much as a photograph. Here a
crop is a small tile at the centre of that canvas, and the rest is never computed. In a corner, a tile loses 0.05 IoU.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from segment_anything.modeling import MaskDecoder
from torch import Tensor

from doan.images import resize
from doan.runtime.hardware import Hardware
from pipeline.models.sam.encoder import encode_tile
from pipeline.models.sam.loading import load_sam
from pipeline.models.weights import Weights

PATCH_SIZE = 16  # pixels
CANVAS_SIZE = 64  # patches
PATCHES_PER_BATCH = 2048


@dataclass(frozen=True)
class Prompt:
    """An RGB uint8 crop and the object to segment in it. Coordinates are (x, y), as fractions of the crop's size."""

    image: np.ndarray
    box: tuple[float, float, float, float]  # left, top, right, bottom
    foreground_points: tuple[tuple[float, float], ...] = ()
    background_points: tuple[tuple[float, float], ...] = ()


@dataclass(frozen=True)
class MaskCandidates:
    """SAM's four masks for one prompt: its single-mask output, then its three multi-mask outputs."""

    logits: np.ndarray  # (4, h, w) over the crop, positive inside the object
    predicted_ious: np.ndarray  # (4): SAM's own estimate of each mask's quality

    def resize_logits(self, size: tuple[int, ...]) -> np.ndarray:
        """The logits resampled to (4, height, width), from the first two elements of `size`."""
        height, width = size[:2]
        return np.stack([cv2.resize(logits, (width, height)) for logits in self.logits])


class TiledSam:
    """SAM on crops that are resized to a height of `tile_height` pixels."""

    def __init__(self, weights: Weights, hardware: Hardware, tile_height: int) -> None:
        self.hardware = hardware
        self.tile_height = tile_height
        self.sam = load_sam(weights).to(hardware.device)
        self._row_count = tile_height // PATCH_SIZE
        self._canvas_positions = self.sam.prompt_encoder.get_dense_pe()
        hardware.cast_weights(self.sam)

    def __call__[T](self, prompts: Iterable[tuple[T, Prompt]]) -> Iterator[tuple[T, MaskCandidates]]:
        """Yield (key, masks) for each (key, prompt), in order. The keys are the caller's and are not inspected."""
        batch = []
        patch_count = 0
        for key, prompt in prompts:
            batch.append((key, prompt))
            patch_count += self._row_count * self._count_columns(prompt)
            if patch_count >= PATCHES_PER_BATCH:
                yield from self._predict_batch(batch)
                batch = []
                patch_count = 0
        yield from self._predict_batch(batch)

    def _count_columns(self, prompt: Prompt) -> int:
        """The tile's width in patches: in proportion to the crop, from 2 to twice the tile's height."""
        height, width = prompt.image.shape[:2]
        proportional_count = round(self._row_count * width / height)
        return min(max(proportional_count, 2), 2 * self._row_count, CANVAS_SIZE)

    def _predict_batch[T](self, batch: list[tuple[T, Prompt]]) -> list[tuple[T, MaskCandidates]]:
        prompts = [prompt for _, prompt in batch]
        masks: dict[int, MaskCandidates] = {}
        for indices in _group_indices(map(self._count_columns, prompts)):
            group_masks = self._predict_equal_widths([prompts[index] for index in indices])
            masks.update(zip(indices, group_masks, strict=True))
        return [(key, masks[index]) for index, (key, _) in enumerate(batch)]

    @torch.inference_mode()
    def _predict_equal_widths(self, prompts: list[Prompt]) -> list[MaskCandidates]:
        row_count = self._row_count
        column_count = self._count_columns(prompts[0])
        top = (CANVAS_SIZE - row_count) // 2
        left = (CANVAS_SIZE - column_count) // 2
        tile = np.s_[top : top + row_count, left : left + column_count]

        tile_size = (row_count * PATCH_SIZE, column_count * PATCH_SIZE)
        images = np.stack([resize(prompt.image, tile_size) for prompt in prompts])
        pixels = torch.from_numpy(images).to(self.hardware.device).permute(0, 3, 1, 2)
        pixels = (pixels - self.sam.pixel_mean) / self.sam.pixel_std
        with self.hardware.autocast():
            embeddings = encode_tile(self.sam.image_encoder, pixels, tile)
        embeddings = embeddings + self.sam.prompt_encoder.no_mask_embed.weight[..., None, None]
        positions = self._canvas_positions[:, :, *tile]

        masks: dict[int, MaskCandidates] = {}
        point_counts = [(len(prompt.foreground_points), len(prompt.background_points)) for prompt in prompts]
        for indices in _group_indices(point_counts):
            prompt_tokens = self._encode_prompts([prompts[index] for index in indices], tile)
            with self.hardware.autocast():
                outputs = decode_masks(self.sam.mask_decoder, embeddings[indices], positions, prompt_tokens)
            logits, predicted_ious = (output.float().cpu().numpy() for output in outputs)
            masks.update(zip(indices, map(MaskCandidates, logits, predicted_ious), strict=True))
        return [masks[index] for index in range(len(prompts))]

    def _encode_prompts(self, prompts: list[Prompt], tile: tuple[slice, slice]) -> Tensor:
        """Tokens (B, points + 2, D) of prompts with equal numbers of points.

        This must run outside autocast: 16 bits cannot distinguish neighbouring pixels of the canvas.
        """
        device = self.hardware.device
        rows, columns = tile
        tile_origin = (columns.start, rows.start)
        tile_extent = (columns.stop - columns.start, rows.stop - rows.start)
        fractions = np.array(
            [
                [prompt.box[:2], prompt.box[2:], *prompt.foreground_points, *prompt.background_points]
                for prompt in prompts
            ]
        )
        canvas_pixels = (fractions * tile_extent + tile_origin) * PATCH_SIZE
        coordinates = torch.tensor(canvas_pixels, dtype=torch.float32, device=device)
        boxes = coordinates[:, :2].flatten(1)
        points = coordinates[:, 2:]
        point_labels = [[1] * len(prompt.foreground_points) + [0] * len(prompt.background_points) for prompt in prompts]
        tokens, _ = self.sam.prompt_encoder((points, torch.tensor(point_labels, device=device)), boxes, None)
        return tokens


def decode_masks(
    decoder: MaskDecoder, embeddings: Tensor, positions: Tensor, prompt_tokens: Tensor
) -> tuple[Tensor, Tensor]:
    """Mask logits (B, 4, 4h, 4w) and predicted IoUs (B, 4) for one prompt on each of `embeddings` (B, D, h, w).

    The decoder's own `forward` takes only one image.
    """
    output_tokens = torch.cat([decoder.iou_token.weight, decoder.mask_tokens.weight])
    tokens = torch.cat([output_tokens.expand(len(prompt_tokens), -1, -1), prompt_tokens], 1)
    tokens, image_tokens = decoder.transformer(embeddings, positions, tokens)
    upscaled = decoder.output_upscaling(image_tokens.mT.unflatten(2, embeddings.shape[2:]))  # (B, C, 4h, 4w)
    hypernetworks = enumerate(decoder.output_hypernetworks_mlps, start=1)  # token 0 is the IoU token
    mask_filters = torch.stack([mlp(tokens[:, index]) for index, mlp in hypernetworks], 1)  # (B, 4, C)
    logits = (mask_filters @ upscaled.flatten(2)).unflatten(2, upscaled.shape[2:])
    return logits, decoder.iou_prediction_head(tokens[:, 0])


def _group_indices(keys: Iterable[Hashable]) -> Iterable[list[int]]:
    """The indices of each distinct key, in order of first occurrence."""
    groups = defaultdict(list)
    for index, key in enumerate(keys):
        groups[key].append(index)
    return groups.values()
