import json

import numpy as np
import pytest

from doan.evaluation.metrics import compute_scores
from doan.evaluation.reranking import iterate_reranked_blocks
from doan.retrieval import Embeddings, Split
from tests.doan.retrieval_builders import make_random_split


def rerank_by_definition(distances, query_count, k1=20, k2=6, original_weight=0.3):
    """Zhong et al. (2017), with Python sets and dense matrices. `distances` is between all pairs of images."""
    original = (distances / distances.max(1, keepdims=True)) ** 2
    ranking = original.argsort(1)

    def get_reciprocal_set(probe, k):
        return {image for image in ranking[probe, : k + 1] if probe in ranking[image, : k + 1]}

    features = np.zeros_like(original)
    for probe in range(len(original)):
        reciprocal = get_reciprocal_set(probe, k1)
        half_sets = [get_reciprocal_set(image, k1 // 2) for image in reciprocal]
        members = list(reciprocal.union(*(half for half in half_sets if 3 * len(half & reciprocal) > 2 * len(half))))
        features[probe, members] = np.exp(-original[probe, members])
    features /= features.sum(1, keepdims=True)
    features = features[ranking[:, :k2]].mean(1)  # local query expansion
    queries, gallery = features[:query_count, None], features[query_count:]
    jaccard = 1 - np.minimum(queries, gallery).sum(2) / np.maximum(queries, gallery).sum(2)
    return (1 - original_weight) * jaccard + original_weight * original[:query_count, query_count:]


@pytest.mark.parametrize(("seed", "image_count", "block"), [(0, 90, 1 << 23), (1, 70, 300), (2, 14, 20)])
def test_reranking_equals_the_definition(monkeypatch, seed, image_count, block):
    for module in ("retrieval", "evaluation.reranking"):
        monkeypatch.setattr(f"doan.{module}.MAX_BLOCK_DISTANCES", block)
    images = make_random_split(np.random.default_rng(seed), image_count).drop_labels()
    part_distances = np.linalg.norm(images.embeddings[:, None] - images.embeddings, axis=3)
    distances = part_distances.mean(2, where=images.visible[:, None] & images.visible)
    blocks = iterate_reranked_blocks(images.select(slice(10)), images.select(slice(10, None)))
    np.testing.assert_allclose(np.vstack(list(blocks)), rerank_by_definition(distances, 10), atol=1e-5)


@pytest.mark.parametrize("block", [3000, 1 << 23])
def test_reranking_matches_torchreid(real_data, doan, monkeypatch, block):
    for module in ("retrieval", "evaluation.reranking"):
        monkeypatch.setattr(f"doan.{module}.MAX_BLOCK_DISTANCES", block)
    golden = np.load(path := real_data / "retrieval-golden.npz")
    sides = (Embeddings(golden[side], golden[f"{side}_visible"]) for side in ("query", "gallery"))
    np.testing.assert_allclose(np.vstack(list(iterate_reranked_blocks(*sides))), golden["reranked_distance"], atol=1e-5)
    scored = json.loads(doan("score", path, "--rerank", "--json"))
    assert scored["mAP"] == pytest.approx(100 * golden["reranked_mAP"], abs=1e-3)


def test_reranking_takes_fewer_images_than_neighbours_and_exact_copies():
    def make_split(identities, camera):
        vectors = np.eye(2)[identities][:, None]
        return Split(
            vectors, np.ones((len(identities), 1), bool), np.array(identities), np.full(len(identities), camera)
        )

    for copies in (1, 30):
        assert (
            compute_scores(make_split([0, 1], 0), make_split([0, 1] * copies, 1), rerank=True).summarize()["mAP"] == 100
        )
