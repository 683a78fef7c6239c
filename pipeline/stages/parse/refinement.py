"""Turning coarse part scores into labels that follow the edges of the image."""

import cv2
import numpy as np
import torch
from torch import Tensor

WORKING_SIZE = (128, 64)  # parsers resize every crop to this height and width
COLOUR_SIGMA = 10.0  # of the Gaussian affinity, in 8-bit Lab units
SPATIAL_SIGMA = 10.0  # in pixels
PAIRWISE_WEIGHT = 4.0
MEAN_FIELD_ITERATIONS = 3
SUBSAMPLING_STEP = 3  # a third of the pixels give nearly the same kernel sums
MIN_COLOUR_DENSITY = 0.01  # added to every density, which bounds the penalty for an unseen colour
MAX_SQUARED_DISTANCE = 60  # keeps exp() out of the denormal range, which is many times slower


def refine_labels(scores: Tensor, image: np.ndarray, person_mask: np.ndarray) -> np.ndarray:
    """uint8 labels (H, W): 1 to C inside the bool `person_mask`, from log-scores (C, H, W), and 0 outside it.

    This is mean-field inference in a dense CRF: nearby pixels of a similar colour tend to get the same label.
    """
    colours = _compute_colour_features(image)[person_mask]
    coordinates = torch.from_numpy(np.argwhere(person_mask)) / SPATIAL_SIGMA
    features = torch.cat([colours, coordinates], 1)  # (pixels, 5)
    affinity = _compute_affinity(features, features[::SUBSAMPLING_STEP])
    affinity /= affinity.sum(1, keepdim=True) + 1e-3

    unary_scores = scores[:, torch.from_numpy(person_mask)].T  # (pixels, C)
    refined_scores = unary_scores
    for _ in range(MEAN_FIELD_ITERATIONS):
        probabilities = refined_scores[::SUBSAMPLING_STEP].softmax(1)
        refined_scores = unary_scores + PAIRWISE_WEIGHT * affinity @ probabilities
    labels = np.zeros(person_mask.shape, np.uint8)
    labels[person_mask] = refined_scores.argmax(1).numpy() + 1
    return labels


def compute_colour_scores(image: np.ndarray, seed_masks: np.ndarray, person_mask: np.ndarray) -> np.ndarray:
    """Log-densities (C, H, W) of each colour in `person_mask` among the colours in each of `seed_masks` (C, H, W)."""
    colours = _compute_colour_features(image)
    densities = np.zeros(seed_masks.shape, np.float32)
    for density, seed_mask in zip(densities, seed_masks, strict=True):
        if seed_mask.any():
            seed_colours = colours[seed_mask][::SUBSAMPLING_STEP]
            density[person_mask] = _compute_affinity(colours[person_mask], seed_colours).mean(1).numpy()
    return np.log(densities + MIN_COLOUR_DENSITY)


def remove_small_components(mask: np.ndarray) -> np.ndarray:
    """A bool `mask` without its connected components that have under a tenth of the largest one's area."""
    _, components, stats, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    areas = stats[:, cv2.CC_STAT_AREA]
    areas[0] = 0  # the background
    is_large = areas >= areas.max() / 10
    return mask & is_large[components]


def compute_ious(candidates: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The IoU of each of the bool `candidates` (M, H, W) with `mask` (H, W)."""
    intersections = (candidates & mask).sum((1, 2))
    unions = (candidates | mask).sum((1, 2))
    return intersections / np.maximum(unions, 1)


def select_silhouette(candidates: np.ndarray, estimate: np.ndarray, min_iou: float) -> np.ndarray:
    """The one of SAM's `candidates` (M, H, W) that best matches the rough mask `estimate`.

    If none reaches `min_iou`, SAM has segmented another object, and `estimate` itself is returned.
    """
    ious = compute_ious(candidates, estimate)
    return candidates[ious.argmax()] if ious.max() >= min_iou else estimate


def _compute_colour_features(image: np.ndarray) -> Tensor:
    return torch.from_numpy(cv2.cvtColor(image, cv2.COLOR_RGB2LAB)) / COLOUR_SIGMA


def _compute_affinity(first: Tensor, second: Tensor) -> Tensor:
    """The Gaussian kernel (N, M) between features (N, D) and (M, D)."""
    squared_distances = torch.cdist(first, second).square_().clamp_max_(MAX_SQUARED_DISTANCE)
    return squared_distances.mul_(-0.5).exp_()
