"""Scoring the held-out identities during training. No score selects a checkpoint."""

from copy import deepcopy

from doan.embedder import Embedder
from doan.evaluation.metrics import compute_scores
from doan.model.network import DOAN
from doan.retrieval import Split
from doan.runtime.hardware import Hardware
from pipeline.formats.images import ImageSet
from pipeline.leaks.duplicates import find_query_copies


def score_validation_set(model: DOAN, validation: ImageSet, hardware: Hardware) -> dict[str, float]:
    """Return Rank-1 and mAP in percent. `model` is left as it is."""
    embedder = Embedder(deepcopy(model), hardware)  # a copy, because the embedder casts the weights
    embeddings, visible = embedder(validation.images)
    query, gallery = (
        Split(embeddings[rows], visible[rows], validation.identity_labels[rows], validation.cameras[rows])
        for rows in (slice(validation.queries), slice(validation.queries, None))
    )
    summary = compute_scores(query, gallery, hardware.device, copies=find_query_copies(validation)).summarize()
    return {name: summary[name] for name in ("rank1", "mAP")}
