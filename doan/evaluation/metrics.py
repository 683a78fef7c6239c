"""The single-query ranking protocol: CMC, mAP and mINP."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import chain

import numpy as np
import torch

from bank.errors import InputError
from doan.evaluation.reranking import iterate_reranked_blocks
from doan.evaluation.verification import Verification
from doan.retrieval import Split, iterate_distance_blocks

RANKS = (1, 3, 5, 10)
BOOTSTRAP_RESAMPLES = 2000
MIN_QUERIES, MIN_IDENTITIES = 20, 5  # a score from fewer has a caveat


@dataclass(frozen=True)
class Scores:
    """The arrays have one value for each scored query, which is a query with a match in the gallery."""

    queries: np.ndarray  # its index among all queries
    identity_labels: np.ndarray
    first_match: np.ndarray  # the rank of its first match, from 1
    average_precision: np.ndarray
    inverse_negative_penalty: np.ndarray
    verification: Verification = field(default_factory=Verification)  # of all their pairs
    single_track_count: int = 0  # scored queries whose matches are all in their own track

    def compute_cmc(self, rank: int) -> float:
        """The percentage of queries with a match among their first `rank` results."""
        return 100 * float((self.first_match <= rank).mean())

    def summarize(self) -> dict[str, float]:
        """The metrics in percent, their 95% intervals, and the number of scored queries."""
        return {
            **{f"rank{rank}": self.compute_cmc(rank) for rank in RANKS},
            "mAP": 100 * float(self.average_precision.mean()),
            "mINP": 100 * float(self.inverse_negative_penalty.mean()),
            "scored_queries": len(self.first_match),
            **self._compute_intervals(),
        }

    def get_caveat(self) -> dict[str, str]:
        """`{"caveat": text}` if the scores say little about re-identification, and otherwise an empty dictionary."""
        query_count, identity_count = len(self.queries), len(np.unique(self.identity_labels))
        sentences = []
        if query_count < MIN_QUERIES or identity_count < MIN_IDENTITIES:
            sentences.append(
                f"Too few queries for a reliable score (queries: {query_count:,}, identities: {identity_count:,})."
            )
        if self.single_track_count:
            sentences.append(
                f"{self.single_track_count:,} of {query_count:,} queries have matches only within their own track, "
                "which is easier than matching across cameras."
            )
        return {"caveat": " ".join(sentences)} if sentences else {}

    def _compute_intervals(self) -> dict[str, float]:
        """95% bootstrap intervals. Identities are resampled, because the queries of one identity are correlated."""
        identity_indices = np.unique(self.identity_labels, return_inverse=True)[1]
        query_counts = np.bincount(identity_indices)
        probabilities = np.full(len(query_counts), 1 / len(query_counts))
        weights = np.random.default_rng(0).multinomial(len(query_counts), probabilities, BOOTSTRAP_RESAMPLES)
        bounds = {}
        for name, values in (("rank1", self.first_match == 1), ("mAP", self.average_precision)):
            means = 100 * (weights @ np.bincount(identity_indices, values)) / (weights @ query_counts)
            bounds[f"{name}_low"], bounds[f"{name}_high"] = np.percentile(means, (2.5, 97.5)).tolist()
        return bounds


def compute_scores(
    query: Split,
    gallery: Split,
    device: torch.device | str = "cpu",
    rerank: bool = False,
    *,
    copies: Mapping[int, np.ndarray] | None = None,
    tracks: tuple[np.ndarray, np.ndarray] | None = None,
) -> Scores:
    """Rank the gallery for each query. See `find_matches` for the images that are left out, and for `copies`.

    `tracks` has the track numbers of the queries and of the gallery, negative for none. It changes no metric.
    """
    for split in (query, gallery):
        if not (math.isfinite(split.embeddings.min(initial=0)) and math.isfinite(split.embeddings.max(initial=0))):
            raise InputError("Some embeddings are not finite. Embed in fp32, or train with a lower learning rate.")
    iterate_blocks = iterate_reranked_blocks if rerank else iterate_distance_blocks
    blocks = iterate_blocks(query.drop_labels(), gallery.drop_labels(), device)
    match_ranks, scored_queries, verification, single_track_count = [], [], Verification(), 0
    for query_index, distances in enumerate(chain.from_iterable(blocks)):
        matches = find_matches(query, gallery, query_index, copies)
        if not len(matches):
            continue
        wrong_distances = distances[gallery.identity_labels != query.identity_labels[query_index]]
        match_ranks.append(_rank_matches(wrong_distances, distances[matches]))
        verification.add(distances[matches], wrong_distances)
        scored_queries.append(query_index)
        if tracks and (query_track := tracks[0][query_index]) >= 0:
            single_track_count += bool((tracks[1][matches] == query_track).all())
    if not match_ranks:
        if copies:
            raise InputError("No query has a match in the gallery other than a copy of itself. Add other images.")
        raise InputError("No query has a match from another camera in the gallery. Check ids and cameras.")
    return Scores(
        queries=np.array(scored_queries),
        identity_labels=query.identity_labels[scored_queries],
        first_match=np.array([ranks[0] for ranks in match_ranks]),
        average_precision=np.array([_compute_average_precision(ranks) for ranks in match_ranks]),
        inverse_negative_penalty=np.array([len(ranks) / ranks[-1] for ranks in match_ranks]),
        verification=verification,
        single_track_count=single_track_count,
    )


def find_matches(
    query: Split, gallery: Split, query_index: int, copies: Mapping[int, np.ndarray] | None = None
) -> np.ndarray:
    """The gallery indices of a query's correct matches. The other images of its identity are left out of the ranking.

    Those are the images from its own camera, and the copies of its pixels, whose indices are `copies[query_index]`.
    """
    same_identity = np.flatnonzero(gallery.identity_labels == query.identity_labels[query_index])
    matches = same_identity[gallery.cameras[same_identity] != query.cameras[query_index]]
    return np.setdiff1d(matches, copies[query_index]) if copies and query_index in copies else matches


def _compute_average_precision(match_ranks: np.ndarray) -> float:
    """The mean of the precision at each correct match, from the sorted ranks of those matches."""
    precisions = np.arange(1, len(match_ranks) + 1) / match_ranks
    return float(precisions.mean())


def _rank_matches(wrong_distances: np.ndarray, match_distances: np.ndarray) -> np.ndarray:
    """The ranks of the correct matches. A tie counts against the match, so the gallery's order never matters."""
    sorted_matches = np.sort(match_distances)
    nearer_wrong_distances = wrong_distances[wrong_distances <= float(sorted_matches[-1])]  # a copy
    nearer_wrong_distances.sort()
    wrong_counts = nearer_wrong_distances.searchsorted(sorted_matches, side="right")
    match_counts = np.arange(1, len(sorted_matches) + 1)
    return wrong_counts + match_counts
