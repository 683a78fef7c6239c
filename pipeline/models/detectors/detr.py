"""Boxes from DETR."""

from itertools import pairwise

import numpy as np
import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_weights
from transformers import DetrForObjectDetection
from transformers.models.detr.modeling_detr import DetrFrozenBatchNorm2d

from doan.images import resize
from doan.runtime.hardware import Hardware
from pipeline.models.detectors.interface import MAX_UPSCALE, Detection
from pipeline.models.hub_models import load_pretrained, normalise_images
from pipeline.models.weights import Weights

SHORT_SIDE, LONG_SIDE = 800, 1333  # pixels, as in DETR's training
MIN_SIDE = 32  # the stride of its ResNet
DEFAULT_MIN_SCORE = 0.9
BATCH_NORM_EPSILON = 1e-5  # hard-coded in DetrFrozenBatchNorm2d


class Detr:
    def __init__(self, weights: Weights, hardware: Hardware, min_score: float | None) -> None:
        self.hardware = hardware
        self.min_score = min_score or DEFAULT_MIN_SCORE
        self.model = load_pretrained(DetrForObjectDetection, weights, hardware.device)
        _fold_batch_norms(self.model)
        hardware.cast_weights(self.model.model)
        self.classes: list[str] = list(self.model.config.id2label.values())

    @torch.inference_mode()
    def __call__(self, image: np.ndarray) -> list[Detection]:
        height, width = image.shape[:2]
        scale = min(SHORT_SIDE / min(height, width), LONG_SIDE / max(height, width), MAX_UPSCALE)
        input_size = (max(MIN_SIDE, round(height * scale)), max(MIN_SIDE, round(width * scale)))
        with self.hardware.autocast():
            pixels = normalise_images(resize(image, input_size)[None], self.hardware.device)
            queries = self.model.model(pixels).last_hidden_state[0].float()  # (queries, D)

        # The heads run in fp32: 16 bits would round a box to 1/256 of the image.
        probabilities = self.model.class_labels_classifier(queries).softmax(1)
        scores, class_ids = probabilities[:, :-1].max(1)  # the last class is "no object"
        centres, extents = self.model.bbox_predictor(queries).sigmoid().cpu().split(2, 1)
        boxes = torch.cat([centres - extents / 2, centres + extents / 2], 1).clamp(0, 1)
        boxes *= torch.tensor([width, height, width, height])
        return [
            Detection(self.model.config.id2label[class_id], score, tuple(box))
            for score, class_id, box in zip(scores.tolist(), class_ids.tolist(), boxes.tolist(), strict=True)
            if score >= self.min_score
        ]


def _fold_batch_norms(model: nn.Module) -> None:
    """Fold each frozen batch norm into the preceding convolution. Unfolded, they take a quarter of the run time."""
    for parent in list(model.modules()):
        for (_, conv), (norm_name, norm) in pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, DetrFrozenBatchNorm2d):
                conv.weight, conv.bias = fuse_conv_bn_weights(
                    conv.weight,
                    conv.bias,
                    norm.running_mean,
                    norm.running_var,
                    BATCH_NORM_EPSILON,
                    norm.weight,
                    norm.bias,
                )
                parent.add_module(norm_name, nn.Identity())
