import math

import numpy as np
import pytest
import torch

from doan.parts import UNLABELLED
from doan.training.losses import compute_identity_loss, compute_parsing_loss, compute_triplet_loss


def compute_smoothed_cross_entropy(logits, target, epsilon):
    logs = logits - math.log(sum(math.exp(value) for value in logits))
    return -sum((epsilon / len(logs) + (1 - epsilon) * (k == target)) * log for k, log in enumerate(logs))


def test_parsing_loss_is_equation_1_over_labelled_pixels():
    torch.manual_seed(0)
    logits, labels = torch.randn(2, 6, 3, 2), torch.randint(6, (2, 3, 2), dtype=torch.uint8)
    labels[1] = UNLABELLED
    terms = [compute_smoothed_cross_entropy(logits[0, :, y, x], labels[0, y, x], 0.1) for y, x in np.ndindex(3, 2)]
    assert compute_parsing_loss(logits, labels, 0.1).item() == pytest.approx(float(sum(terms)) / 6, rel=1e-5)
    assert compute_parsing_loss(logits[1:], labels[1:], 0.1) == 0


def test_identity_loss_sums_the_three_heads():
    torch.manual_seed(0)
    logits, identities = torch.randn(3, 4, 7), torch.tensor([0, 6, 2, 2])
    terms = [compute_smoothed_cross_entropy(logits[head, i], identities[i], 0.1) for head, i in np.ndindex(3, 4)]
    assert compute_identity_loss(logits, identities, 0.1).item() == pytest.approx(float(sum(terms)) / 4, rel=1e-5)


def test_triplet_loss_mines_on_the_part_averaged_distance():
    torch.manual_seed(0)
    parts, identities = (
        torch.randn(9, 4, 5) + 3 * torch.arange(3).repeat_interleave(3)[:, None, None] / 4,
        [0] * 3 + [1] * 3 + [2] * 3,
    )
    terms = []
    for i in range(9):
        distances = [np.mean([math.dist(parts[i, k], parts[j, k]) for k in range(4)]) for j in range(9)]
        positive = max(d for d, identity in zip(distances, identities, strict=True) if identity == identities[i])
        negative = min(d for d, identity in zip(distances, identities, strict=True) if identity != identities[i])
        terms.append(max(0, positive - negative + 0.3))
    assert compute_triplet_loss(parts, torch.tensor(identities), 0.3) == pytest.approx(np.mean(terms), rel=1e-4)


def test_triplet_gradients_stay_finite_for_repeated_images():
    parts = torch.randn(2, 3, 4).repeat_interleave(2, 0).requires_grad_()
    compute_triplet_loss(parts, torch.tensor([0, 0, 1, 1]), 100).backward()
    assert parts.grad.isfinite().all()
    assert parts.grad.any()
