import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import bootstrap

from bank.errors import InputError
from doan import retrieval
from doan.evaluation.metrics import Scores, compute_scores
from doan.retrieval import PartDistance, Split
from tests.doan.retrieval_builders import make_random_split


def test_distance_and_metrics_match_the_reference_programs(real_data, doan):
    path = real_data / "retrieval-golden.npz"
    golden = np.load(path)
    distance = PartDistance(golden["gallery"], golden["gallery_visible"])(golden["query"], golden["query_visible"])
    np.testing.assert_allclose(distance, golden["distance"], atol=1e-5)
    expected = {f"rank{rank}": 100 * golden["cmc"][rank - 1] for rank in (1, 3, 5, 10)}
    expected |= {
        "mAP": 100 * golden["mAP"],
        "mINP": 100 * golden["mINP"],
        "scored_queries": golden["scored_queries"],
    }
    # One match is a single float32 step from its neighbour, which is worth 0.0001 mAP either way.
    scored = json.loads(doan("score", path, "--json"))
    assert {key: scored[key] for key in expected} == pytest.approx({k: float(v) for k, v in expected.items()}, abs=1e-3)


@given(st.integers(0, 10**6), st.sampled_from([1, 100, 1 << 23]), st.integers(2, 40))
def test_scores_equal_a_full_sort_for_any_block_size(seed, block, tile):
    rng = np.random.default_rng(seed)
    query, gallery = make_random_split(rng, 9), make_random_split(rng, 30)
    expected = []
    for vectors, visible, identity, camera in zip(*query, strict=True):
        ranking = sorted(
            (np.linalg.norm(vectors - other, axis=1)[visible & other_visible].mean(), other_identity == identity)
            for other, other_visible, other_identity, other_camera in zip(*gallery, strict=True)
            if (other_identity, other_camera) != (identity, camera)
        )
        if hits := [rank for rank, (_, is_match) in enumerate(ranking, start=1) if is_match]:
            expected.append((hits[0], np.mean([n / rank for n, rank in enumerate(hits, 1)]), len(hits) / hits[-1]))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(retrieval, "MAX_BLOCK_DISTANCES", block)
        patch.setattr(retrieval, "TILE_SIDE", tile)
        scores = compute_scores(query, gallery)
    actual = np.stack([scores.first_match, scores.average_precision, scores.inverse_negative_penalty], 1)
    np.testing.assert_allclose(actual, expected)


def test_intervals_resample_identities_as_scipy_does():
    rng = np.random.default_rng(0)
    identities = np.repeat(np.arange(40), rng.integers(1, 12, 40))
    precision = rng.random(40)[identities]  # one identity's queries succeed or fail together
    summary = Scores(
        np.arange(len(identities)), identities, np.where(precision > 0.3, 1, 2), precision, precision
    ).summarize()
    for name, values in (("mAP", precision), ("rank1", precision > 0.3)):
        sums = (100 * np.bincount(identities, values), np.bincount(identities))
        expected = bootstrap(sums, lambda a, n: a.sum() / n.sum(), paired=True, method="percentile", rng=rng)
        assert (summary[f"{name}_low"], summary[f"{name}_high"]) == pytest.approx(expected.confidence_interval, abs=1.2)


def test_a_collapsed_model_gains_nothing_from_the_gallery_order():
    def make_split(identities, camera):
        count = len(identities)
        return Split(np.ones((count, 1, 2)), np.ones((count, 1), bool), np.array(identities), np.full(count, camera))

    assert compute_scores(make_split([7], 0), make_split([7, 1, 2], 1)).first_match == [3]


def make_labelled_split(identities, camera):
    embeddings = np.random.default_rng(camera).normal(size=(len(identities), 1, 4))
    return Split(embeddings, np.ones((len(identities), 1), bool), identities, np.full(len(identities), camera))


def test_a_copy_of_the_query_is_scored_as_if_it_were_not_in_the_gallery():
    query, gallery = make_labelled_split(np.arange(10), 0), make_labelled_split(np.arange(40) % 10, 1)
    gallery.embeddings[:10] = query.embeddings
    assert compute_scores(query, gallery).summarize()["rank1"] == 100
    scores = compute_scores(query, gallery, copies={index: np.array([index]) for index in range(10)})
    for index in range(10):
        one_query = Split(*(column[index : index + 1] for column in query))
        expected = compute_scores(one_query, Split(*(np.delete(column, index, 0) for column in gallery)))
        assert scores.average_precision[index] == expected.average_precision[0]
    with pytest.raises(InputError, match="copy of itself"):
        compute_scores(query, gallery, copies={index: np.arange(40) for index in range(10)})


@pytest.mark.parametrize(
    ("query_count", "identity_count", "has_caveat"), [(19, 19, True), (40, 4, True), (20, 5, False)]
)
def test_few_queries_or_identities_give_a_caveat(query_count, identity_count, has_caveat):
    identities = np.arange(query_count) % identity_count
    caveat = compute_scores(make_labelled_split(identities, 0), make_labelled_split(identities, 1)).get_caveat()
    assert list(caveat) == ["caveat"] * has_caveat
    assert not has_caveat or f"queries: {query_count}, identities: {identity_count}" in caveat["caveat"]


def test_only_queries_with_no_match_outside_their_track_give_a_caveat():
    query, gallery = make_labelled_split(np.arange(30), 0), make_labelled_split(np.arange(60) % 30, 1)
    gallery_tracks = np.concatenate([np.arange(30), np.arange(12), 100 + np.arange(18)])
    caveat = compute_scores(query, gallery, tracks=(np.arange(30), gallery_tracks)).get_caveat()["caveat"]
    assert caveat.startswith("12 of 30 queries")
    assert compute_scores(query, gallery, tracks=(np.full(30, -1), np.full(60, -1))).get_caveat() == {}
