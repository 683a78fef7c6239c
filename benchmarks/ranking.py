"""Distance, CMC and mAP on random embeddings, nine of 512 for each image."""

from collections import deque
from functools import partial

import numpy as np
import torch

from benchmarks.timing import Figures, Work, compare_speeds, measure_peak_gib, select_fastest_product
from doan.evaluation.metrics import compute_scores
from doan.retrieval import Split
from doan.runtime.hardware import Hardware

# Queries, gallery images and identities
OCCLUDED_DUKE, SMALL, MSMT17 = (2_210, 17_661, 1_110), (300, 1_000, 100), (11_659, 82_161, 3_060)


def measure_retrieval() -> Figures:
    return _compare_with_baseline(OCCLUDED_DUKE) | {
        "small": _compare_with_baseline(SMALL),
        "gib_beyond_embeddings": measure_peak_gib(_prepare_scoring, OCCLUDED_DUKE)[1],
    }


def measure_msmt() -> Figures:
    """Memory at MSMT17's size. With re-ranking the embeddings have 16 channels, on which its memory does not depend."""
    return {
        "gib_beyond_embeddings": measure_peak_gib(_prepare_scoring, MSMT17)[1],
        "reranking_gib_beyond_embeddings": measure_peak_gib(_prepare_scoring, MSMT17, 16, True)[1],
    }


def _make_splits(size: tuple[int, int, int], channels: int = 512) -> list[Split]:
    """`size` is (queries, gallery images, identities). The noise gives about as many errors as a real model."""
    rng, splits = np.random.default_rng(0), []
    centres = rng.standard_normal((size[2], 9, channels), np.float32) * 1.25 / channels**0.25
    for count in size[:2]:
        identities = rng.integers(size[2], size=count)
        vectors = rng.standard_normal((count, 9, channels), np.float32)
        vectors += centres[identities]
        vectors /= np.linalg.norm(vectors, axis=2, keepdims=True)
        splits.append(Split(vectors, rng.random((count, 9)) < [1, *[0.8] * 8], identities, rng.integers(8, size=count)))
    return splits


def _prepare_scoring(size: tuple[int, int, int], channels: int = 512, rerank: bool = False) -> Work:
    query, gallery = _make_splits(size, channels)
    return partial(compute_scores, query, gallery, Hardware.choose().device, rerank)


def _compare_with_baseline(size: tuple[int, int, int]) -> Figures:
    (query, gallery), device = _make_splits(size), Hardware.choose().device
    first, second = (torch.from_numpy(s.embeddings).to(device).transpose(0, 1).contiguous() for s in (query, gallery))
    product, map_values = select_fastest_product(first[0], second[0]), {}

    def run_ours() -> None:
        map_values["ours"] = compute_scores(query, gallery, device).summarize()["mAP"]

    figures = compare_speeds(
        run_ours, lambda: map_values.update(plain=_compute_baseline_map(query, gallery, device)), size[0], 3, 0
    )
    matmul_figures = compare_speeds(lambda: deque(map(product, first, second), 0), run_ours, 1, 3, 0)
    assert abs(map_values["ours"] - map_values["plain"]) < 0.01, map_values
    return figures | {"over_bare_products": matmul_figures["ratio"], "mAP": map_values["ours"]}


def _compute_baseline_map(query: Split, gallery: Split, device: torch.device) -> float:
    """mAP from a full distance tensor, a full sort and a loop over the queries."""
    vectors, visible = (
        [torch.from_numpy(split[column]).to(device).transpose(0, 1) for split in (query, gallery)] for column in (0, 1)
    )
    shared = visible[0][:, :, None] & visible[1][:, None]
    distance = ((torch.cdist(vectors[0], vectors[1]) * shared).sum(0) / shared.sum(0)).cpu().numpy()
    cmc_curves, average_precisions = [], []
    for order, identity, camera in zip(distance.argsort(1), query.identity_labels, query.cameras, strict=True):
        is_same_identity = gallery.identity_labels[order] == identity
        hits = is_same_identity[~(is_same_identity & (gallery.cameras[order] == camera))]
        if hits.any():
            cmc_curves.append(hits.cumsum()[:50] > 0)
            average_precisions.append((hits.cumsum() / np.arange(1, len(hits) + 1))[hits].mean())
    return 100 * float(np.mean(average_precisions))
