"""The training objective: DOAN's four losses (Eq. 7), the visibility loss, and a user's own heads and losses."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from bank.errors import InputError
from doan.model.network import Outputs
from doan.runtime.distributed import gather_batch
from doan.training.batches import Batch
from doan.training.config import BUILT_IN_LOSSES, TrainingConfig
from doan.training.losses import (
    compute_identity_loss,
    compute_parsing_loss,
    compute_triplet_loss,
    compute_visibility_loss,
)


class WeightedLoss(NamedTuple):
    module: nn.Module  # maps (outputs, batch) to a scalar
    weight: float


class Criterion(nn.Module):
    """Maps a model's outputs and their batch to the weighted loss terms, by name. A disabled term is 0.

    Each of `heads` maps the outputs to a tensor, which the `losses` find in `outputs.heads`. The parameters of both
    are trained with the model, and are not saved with it.
    """

    def __init__(
        self,
        config: TrainingConfig,
        losses: Mapping[str, WeightedLoss] | None = None,
        heads: Mapping[str, nn.Module] | None = None,
    ) -> None:
        super().__init__()
        losses, heads = losses or {}, heads or {}
        self.config = config
        self.names = (*BUILT_IN_LOSSES, *losses)
        # Lists and not ModuleDicts, which refuse names such as "training" that are attributes of a module.
        self.losses = nn.ModuleList(loss.module for loss in losses.values())
        self.heads = nn.ModuleList(heads.values())
        self._loss_weights = {name: loss.weight for name, loss in losses.items()}
        self._head_names = list(heads)

    def forward(self, outputs: Outputs, batch: Batch, recovery_target: Tensor) -> dict[str, Tensor]:
        """`recovery_target` (B, 3, H, W) is I_orig, normalised. Every term is computed in its dtype."""
        config = self.config
        outputs = outputs.cast(recovery_target.dtype, with_stages=bool(self.losses))
        terms = dict.fromkeys(BUILT_IN_LOSSES, recovery_target.new_zeros(()))
        if outputs.part_logits is not None:
            parsing_loss = compute_parsing_loss(outputs.part_logits, batch.labels, config.smoothing)
            terms["parsing"] = config.parsing_weight * parsing_loss
        if outputs.visibility_logits is not None:
            terms["visibility"] = compute_visibility_loss(outputs.visibility_logits, batch.labels)
        if outputs.recovered is not None:
            terms["recovery"] = F.smooth_l1_loss(outputs.recovered, recovery_target)  # Eq. 5 and 6
        terms["identity"] = compute_identity_loss(outputs.identity_logits, batch.identity_labels, config.smoothing)
        all_parts, all_identity_labels = gather_batch(outputs.parts), gather_batch(batch.identity_labels)
        terms["triplet"] = compute_triplet_loss(all_parts, all_identity_labels, config.margin)
        return terms | self._compute_user_losses(outputs, batch)

    def _compute_user_losses(self, outputs: Outputs, batch: Batch) -> dict[str, Tensor]:
        head_outputs = {name: head(outputs) for name, head in zip(self._head_names, self.heads, strict=True)}
        outputs = outputs._replace(heads=head_outputs)
        terms = {}
        for (name, weight), loss in zip(self._loss_weights.items(), self.losses, strict=True):
            value = loss(outputs, batch)
            if not torch.is_tensor(value) or value.ndim:
                found = f"shape {list(value.shape)}" if torch.is_tensor(value) else type(value).__name__
                raise InputError(f"The loss {name!r} returned {found}. Return a scalar tensor, such as a `.mean()`.")
            terms[name] = weight * value
        return terms
