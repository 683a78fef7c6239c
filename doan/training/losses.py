"""The loss functions of Eq. 1 to 4, and of the visibility head.

Across ranks, the mean of each is its value on the whole batch.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from doan.parts import HIDDEN_OFFSET, UNLABELLED
from doan.runtime.distributed import average_across_ranks


def compute_parsing_loss(logits: Tensor, labels: Tensor, smoothing: float) -> Tensor:
    """Eq. 1: the mean cross-entropy of `logits` (B, K+1, h, w) over the labelled pixels of `labels` (B, h, w).

    A hidden part counts as background.
    """
    labels = labels.masked_fill((labels > HIDDEN_OFFSET) & (labels != UNLABELLED), 0)
    losses = F.cross_entropy(
        logits, labels.long(), ignore_index=UNLABELLED, label_smoothing=smoothing, reduction="none"
    )
    labelled_count = average_across_ranks((labels != UNLABELLED).sum().to(losses.dtype))
    return losses.sum() / labelled_count.clamp_min(1e-6)


def compute_visibility_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """The mean cross-entropy of the visibility head's `logits` (B, 1+2K, h, w) over the labelled pixels of `labels`.

    `labels` (B, H/4, W/4) are finer than the logits, so each cell's target is the share of each class in it.
    """
    parts = torch.arange(1, logits.shape[1] // 2 + 1, device=labels.device)
    classes = torch.cat([parts.new_zeros(1), parts, parts + HIDDEN_OFFSET])
    one_hot = (labels[:, None] == classes[:, None, None]).to(logits.dtype)  # all zero where unlabelled
    shares = F.adaptive_avg_pool2d(one_hot, (logits.shape[2], logits.shape[3]))
    return -(shares * logits.log_softmax(1)).sum() / average_across_ranks(shares.sum()).clamp_min(1e-6)


def compute_identity_loss(logits: Tensor, identity_labels: Tensor, smoothing: float) -> Tensor:
    """Eq. 2: cross-entropy, summed over the classifiers of `logits` (classifiers, B, identities)."""
    losses = [F.cross_entropy(scores, identity_labels, label_smoothing=smoothing) for scores in logits]
    return torch.stack(losses).sum()


def compute_triplet_loss(parts: Tensor, identity_labels: Tensor, margin: float) -> Tensor:
    """Eq. 3 and 4: batch-hard triplets over the distance averaged across `parts` (B, K, D)."""
    centred = (parts - parts.mean(0)).transpose(0, 1)  # (K, B, D); centring keeps the subtraction below accurate
    squared_norms = centred.square().sum(2)
    squared_distances = squared_norms[:, :, None] + squared_norms[:, None] - 2 * centred @ centred.mT  # (K, B, B)
    distances = squared_distances.clamp_min(1e-12).sqrt().mean(0)
    same_identity = identity_labels[:, None] == identity_labels
    hardest_positive = distances.masked_fill(~same_identity, 0).max(1).values
    hardest_negative = distances.masked_fill(same_identity, torch.inf).min(1).values
    return F.relu(hardest_positive - hardest_negative + margin).mean()
