"""DOAN: the backbone, the OASA branch and the OAR branch."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from doan.model.backbone import Backbone
from doan.model.config import LABEL_STRIDE, ModelConfig
from doan.model.fusion import Fusion
from doan.model.pcsa import AttentiveClassifier
from doan.model.visibility import VisibilityHead, compute_visible_fractions
from doan.parts import make_mirror_table


class Features(NamedTuple):
    """The OASA branch's result for a batch."""

    part_logits: Tensor  # (B, K+1, h, w), background first
    parts: Tensor  # f_p: (B, K, D)
    foreground: Tensor  # f_f: (B, D)
    whole: Tensor  # f_g: (B, D)


class Outputs(NamedTuple):
    """What the losses are computed from. A disabled branch gives None."""

    part_logits: Tensor | None  # (B, K+1, H/4, W/4), background first
    parts: Tensor  # (B, K, D), or the global feature as (B, 1, D)
    identity_logits: Tensor  # (3, B, identities) from f_f, f_c and f_g, or (1, B, identities) from the global feature
    recovered: Tensor | None  # I_rec, normalised: (B, 3, H, W)
    stages: Sequence[Tensor]  # the backbone's F_1..F_4, each (B, h, w, D_i)
    visibility_logits: Tensor | None = None  # (B, 1+2K, h, w), at the size of F_4
    heads: Mapping[str, Tensor] = {}  # the outputs of the user's auxiliary heads, by name

    def cast(self, dtype: torch.dtype, with_stages: bool) -> Self:
        """Return these outputs in `dtype`. The stages are large, and are cast only `with_stages`."""
        tensors = {name: value.to(dtype) for name, value in self._asdict().items() if torch.is_tensor(value)}
        stages = [stage.to(dtype) for stage in self.stages] if with_stages else self.stages
        return self._replace(**tensors)._replace(stages=stages)  # type: ignore[arg-type]


class Inference(NamedTuple):
    """What `DOAN.embed` returns. Slot 0 is the foreground."""

    embeddings: Tensor  # (B, K+1, D), each of unit length
    visible: Tensor  # bool (B, K+1): the slots that the distance compares
    part_logits: Tensor  # (B, K+1, H/4, W/4), background first
    visibility: Tensor  # (B): the visible fraction of each person, from 0 to 1


class BNNeck(nn.Module):
    """Batch normalisation without a shift, then an identity classifier without a bias."""

    def __init__(self, channels: int, identity_count: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(channels)
        self.norm.bias.requires_grad_(False)
        self.classifier = nn.Linear(channels, identity_count, bias=False)
        nn.init.normal_(self.classifier.weight, std=0.001)

    def forward(self, features: Tensor) -> Tensor:
        return self.classifier(self.norm(features))


def apply_calibration(vectors: Tensor, maps: Tensor) -> Tensor:
    """Pass embeddings (B, K+1, D) through their slots' `maps` (K+1, D, D), given minus the identity matrix."""
    return F.normalize(vectors + (vectors.transpose(0, 1) @ maps).transpose(0, 1), dim=2)


class DOAN(nn.Module):
    """Takes RGB uint8 images (B, H, W, 3) of the configured size. Without the pixel classifier, K is 0."""

    mean: Tensor
    std: Tensor
    calibration: Tensor

    def __init__(self, config: ModelConfig, part_count: int, identity_count: int) -> None:
        super().__init__()
        self.config = config
        self.part_count = part_count if config.pixel_classifier else 0
        self.identity_count = identity_count
        self.label_size = [side // LABEL_STRIDE for side in config.size]
        self.backbone = Backbone(config)
        for name, values in (("mean", config.mean), ("std", config.std)):
            self.register_buffer(name, 255 * torch.tensor(values or self.backbone.net.pretrained_cfg[name]))
        channels = self.backbone.channels[-1]
        if self.part_count:
            self.attention_fusion = Fusion(self.backbone.channels)
            self.pixel_classifier = AttentiveClassifier(
                channels, part_count, config.channel_attention, config.spatial_attention
            )
            self.feature_fusion = Fusion(self.backbone.channels)
            self.foreground_neck = BNNeck(channels, identity_count)
            self.parts_neck = BNNeck(part_count * channels, identity_count)
        self.whole_neck = BNNeck(channels, identity_count)
        if config.recovery:
            self.decoder = nn.Linear(channels, 3 * self.backbone.stride**2)
        self.visibility_head = (
            VisibilityHead(channels, part_count) if self.part_count and config.visibility_head else None
        )
        if config.mirror:
            self._mirrored_slots: list[int] = make_mirror_table(self.part_count)[: self.part_count + 1].tolist()
        if config.calibrate:
            # Not a buffer, which DDP would broadcast at every step.
            self.calibration = nn.Parameter(torch.zeros(self.part_count + 1, channels, channels), requires_grad=False)

    def forward(self, images: Tensor) -> Outputs:
        """Both branches, for training (Algorithm 1)."""
        stages, summary = self.backbone(self.normalise(images))
        recovered = None
        if self.config.recovery:
            recovered = F.pixel_shuffle(self.decoder(stages[-1]).permute(0, 3, 1, 2), self.backbone.stride)
        if not self.part_count:
            return Outputs(None, summary[:, None], self.whole_neck(summary)[None], recovered, stages)
        features = self.extract_features(stages)
        identity_logits = [
            self.foreground_neck(features.foreground),
            self.parts_neck(features.parts.flatten(1)),
            self.whole_neck(features.whole),
        ]
        visibility_logits = self.visibility_head(stages[-1]) if self.visibility_head else None
        return Outputs(
            features.part_logits, features.parts, torch.stack(identity_logits), recovered, stages, visibility_logits
        )

    def embed(self, images: Tensor) -> Inference:
        """Algorithm 2."""
        embeddings, visible, part_logits, visibility = self._embed_one_view(images)
        if self.config.mirror:
            mirrored = self._embed_one_view(images.flip(2))
            embeddings = F.normalize(embeddings + mirrored.embeddings[:, self._mirrored_slots], dim=2)
            visibility = (visibility + mirrored.visibility) / 2
        if self.config.calibrate:
            embeddings = apply_calibration(embeddings, self.calibration)
        if self.config.compare_all_parts:
            visible = torch.ones_like(visible)
        return Inference(embeddings, visible, part_logits, visibility)

    def normalise(self, images: Tensor) -> Tensor:
        """uint8 (B, H, W, 3) to the backbone's input (B, 3, H, W)."""
        return ((images - self.mean) / self.std).permute(0, 3, 1, 2)

    def extract_features(self, stages: list[Tensor]) -> Features:
        """The OASA branch: classify each pixel of F_n1, and pool F_n2 under the soft masks."""
        part_logits = self.pixel_classifier(self.attention_fusion(stages))
        if self.backbone.is_plain_vit:  # its patches are coarser than the labels
            part_logits = F.interpolate(part_logits, self.label_size, mode="bilinear")
        part_masks = part_logits.softmax(1)[:, 1:]  # (B, K, h, w)
        foreground_mask = part_masks.max(1, keepdim=True).values
        masks = torch.cat([part_masks, foreground_mask, torch.ones_like(foreground_mask)], 1)
        pooled = self.feature_fusion.pool(stages, masks)  # (B, K+2, D)
        return Features(part_logits, pooled[:, :-2], pooled[:, -2], pooled[:, -1])

    def _embed_one_view(self, images: Tensor) -> Inference:
        stages, summary = self.backbone(self.normalise(images))
        if self.part_count:
            features = self.extract_features(stages)
            foreground = self.foreground_neck.norm(features.foreground.float())
            parts = self.parts_neck.norm(features.parts.flatten(1).float()).view_as(features.parts)
            vectors = torch.cat([foreground[:, None], parts], 1)
            part_logits = features.part_logits
        else:
            vectors = self.whole_neck.norm(summary.float())[:, None]
            part_logits = vectors.new_zeros(images.shape[0], 1, *self.label_size)
        visible = self._find_visible_slots(part_logits)
        if self.visibility_head:
            visibility = compute_visible_fractions(self.visibility_head(stages[-1]))[:, 0]
        else:
            visibility = (visible[:, 1:] if self.part_count else visible).float().mean(1)
        return Inference(F.normalize(vectors, dim=2), visible, part_logits, visibility)

    def _find_visible_slots(self, part_logits: Tensor) -> Tensor:
        """A part is visible if it wins the arg-max at one pixel or more. Slot 0 always is. Returns bool (B, K+1)."""
        winners = part_logits.argmax(1).flatten(1)  # (B, h*w)
        slots = torch.arange(self.part_count + 1, device=part_logits.device)
        return (winners[:, None] == slots[:, None]).any(2) | (slots == 0)
