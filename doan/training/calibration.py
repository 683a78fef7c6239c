"""Calibration: a linear map of each embedding, learnt after training on the comparison that retrieval makes.

Training compares parts only through their joint identity loss and an unnormalised triplet loss. Retrieval
compares each at unit length, where directions that follow the viewpoint count as much as those of the identity.
"""

from collections.abc import Callable
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from doan.embedder import Embedder
from doan.model.network import DOAN, apply_calibration
from doan.retrieval import Embeddings
from doan.runtime.hardware import Hardware
from doan.training.batches import group_by_identity

# The limits on the images that are embedded, which bound time and memory.
MAX_IDENTITY_COUNT = 512
MAX_IMAGES_PER_IDENTITY = 32

STEP_COUNT = 100
BATCH_IDENTITY_COUNT = 64
BATCH_IMAGES_PER_IDENTITY = 4
TEMPERATURE = 0.15
LEARNING_RATE = 0.2
MOMENTUM = 0.9
WEIGHT_DECAY = 0.06  # keeps each map near the identity matrix


def calibrate_model(
    model: DOAN, get_image: Callable[[int], np.ndarray], identity_labels: np.ndarray, hardware: Hardware, seed: int
) -> None:
    """Fill `model.calibration`, which is still zero. `get_image(i)` is a training image of `identity_labels[i]`."""
    rng = np.random.default_rng(seed)
    indices = _sample_images(group_by_identity(identity_labels), MAX_IDENTITY_COUNT, MAX_IMAGES_PER_IDENTITY, rng)
    embedder = Embedder(deepcopy(model), hardware)  # a copy, because the embedder casts the weights
    embeddings = embedder(map(get_image, indices.tolist()))
    model.calibration.copy_(fit_maps(embeddings, identity_labels[indices], rng, hardware.device))


def fit_maps(
    embeddings: Embeddings, identity_labels: np.ndarray, rng: np.random.Generator, device: torch.device
) -> Tensor:
    """Return each slot's map minus the identity matrix, as (K+1, D, D)."""
    vectors = torch.from_numpy(embeddings.embeddings).to(device)
    visible = torch.from_numpy(embeddings.visible).to(device)
    labels = torch.from_numpy(identity_labels).to(device)
    groups = group_by_identity(identity_labels)
    slot_count, channels = vectors.shape[1:]
    maps = torch.zeros(slot_count, channels, channels, device=device, requires_grad=True)
    optimiser = torch.optim.SGD([maps], LEARNING_RATE, MOMENTUM, weight_decay=WEIGHT_DECAY)
    for step in range(STEP_COUNT):
        rows = _sample_images(groups, BATCH_IDENTITY_COUNT, BATCH_IMAGES_PER_IDENTITY, rng)
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * (1 - step / STEP_COUNT)
        optimiser.zero_grad()
        loss = compute_ranking_loss(apply_calibration(vectors[rows], maps), visible[rows], labels[rows])
        # The loss averages the slots. Undoing that lets one learning rate serve any K.
        (slot_count * loss).backward()
        optimiser.step()
    return maps.detach()


def compute_ranking_loss(vectors: Tensor, visible: Tensor, identity_labels: Tensor) -> Tensor:
    """The cross-entropy of each positive pair against its anchor's negatives, by mean cosine over shared slots.

    `vectors` (B, K+1, D) have unit length, and `visible` is (B, K+1).
    """
    masked = (vectors * visible[..., None]).flatten(1)
    weights = visible.to(vectors.dtype)
    logits = masked @ masked.T / (weights @ weights.T) / TEMPERATURE  # (B, B)
    same_identity = identity_labels[:, None] == identity_labels
    negative_logits = logits.masked_fill(same_identity, -torch.inf).logsumexp(1, keepdim=True)
    positives = same_identity & ~torch.eye(len(identity_labels), dtype=torch.bool, device=identity_labels.device)
    return (F.softplus(negative_logits - logits) * positives).sum() / positives.sum().clamp_min(1)


def _sample_images(
    groups: list[np.ndarray], identity_count: int, images_per_identity: int, rng: np.random.Generator
) -> np.ndarray:
    """Up to `images_per_identity` indices from each of up to `identity_count` of the `groups`."""
    identities = rng.permutation(len(groups))[:identity_count]
    return np.concatenate([rng.permutation(groups[identity])[:images_per_identity] for identity in identities])
