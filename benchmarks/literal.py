"""DOAN exactly as the paper writes it: the tests' oracle, and the baseline for speed.

It shares the backbone and the parameter names with `doan.model.DOAN`, so that either loads the other's weights.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from doan.model.network import DOAN, Outputs


def _conv1x1(x: Tensor, layer: nn.Linear) -> Tensor:
    return F.conv2d(x, layer.weight[:, :, None, None], layer.bias)


def _pool(x: Tensor) -> Tensor:
    """The mean and the maximum over axis 1, as two channels."""
    return torch.cat([x.mean(1, keepdim=True), x.max(1, keepdim=True).values], 1)


def _masked_mean(mask: Tensor, x: Tensor) -> Tensor:
    return (mask[:, None] * x).sum((2, 3)) / mask.sum((1, 2))[:, None]


class LiteralDOAN(DOAN):
    def forward(self, images: Tensor) -> Outputs:
        maps = self.backbone(self.normalise(images))
        stages = [stage.permute(0, 3, 1, 2) for stage in maps.stages]
        recovered = self.recover(stages[-1]) if self.config.recovery else None
        if not self.config.pixel_classifier:
            f_g = maps.summary if self.backbone.is_plain_vit else stages[-1].mean((2, 3))
            return Outputs(None, f_g[:, None], self.whole_neck(f_g)[None], recovered, maps.stages)

        size = stages[0].shape[2:]
        concatenated = torch.cat([F.interpolate(stage, size, mode="bilinear") for stage in stages], 1)
        f_n1 = self.pcsa(_conv1x1(concatenated, self.attention_fusion.linear))
        logits = _conv1x1(f_n1, self.pixel_classifier.classifier)
        f_n2 = _conv1x1(concatenated, self.feature_fusion.linear)
        if self.backbone.is_plain_vit:  # not in the paper: a ViT's maps are brought up to the size of the labels
            label_size = [side // 4 for side in self.config.size]
            logits, f_n2 = (F.interpolate(each, label_size, mode="bilinear") for each in (logits, f_n2))

        masks = logits.softmax(1)[:, 1:]
        f_p = [_masked_mean(mask, f_n2) for mask in masks.unbind(1)]
        f_f, f_c, f_g = _masked_mean(masks.max(1).values, f_n2), torch.cat(f_p, 1), f_n2.mean((2, 3))
        identities = [self.foreground_neck(f_f), self.parts_neck(f_c), self.whole_neck(f_g)]
        return Outputs(logits, torch.stack(f_p, 1), torch.stack(identities), recovered, maps.stages)

    def recover(self, f_4: Tensor) -> Tensor:
        side = self.backbone.stride
        expanded = _conv1x1(f_4, self.decoder)  # (B, 3*side*side, h, w)
        batch, _, height, width = expanded.shape
        blocks = expanded.reshape(batch, 3, side, side, height, width).permute(0, 1, 4, 2, 5, 3)
        return blocks.reshape(batch, 3, height * side, width * side)

    def pcsa(self, x: Tensor) -> Tensor:
        """(B, D, h, w) through both rotated branches, and then the spatial gate."""
        gates = self.pixel_classifier
        if self.config.channel_attention:
            branches = []
            for gate, order in ((gates.height_gate, (0, 3, 2, 1)), (gates.width_gate, (0, 2, 3, 1))):
                rotated = x.permute(order)
                attended = rotated * gate.norm(gate.conv(_pool(rotated))).sigmoid()
                branches.append(attended.permute([order.index(axis) for axis in range(4)]))
            x = branches[0] + branches[1]
        return x * gates.spatial_gate.conv(_pool(x)).sigmoid() if self.config.spatial_attention else x
