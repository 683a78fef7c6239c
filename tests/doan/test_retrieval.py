import numpy as np
import pytest
from scipy.spatial.distance import cdist

from bank.errors import InputError
from doan import retrieval
from doan.retrieval import PartDistance


def test_distances_over_several_large_tiles_equal_scipys(monkeypatch):
    monkeypatch.setattr(retrieval, "TILE_SIDE", 150)
    rng = np.random.default_rng(0)
    queries, gallery = (rng.standard_normal((count, 3, 256), np.float32) for count in (280, 310))
    query_visible, gallery_visible = (rng.random((count, 3)) < [1, 0.8, 0.1] for count in (280, 310))
    by_part = np.stack([cdist(queries[:, part], gallery[:, part]) for part in range(3)], 2)
    expected = by_part.mean(2, where=query_visible[:, None] & gallery_visible)
    np.testing.assert_allclose(
        retrieval.PartDistance(gallery, gallery_visible)(queries, query_visible), expected, rtol=1e-5
    )


def test_images_with_no_part_in_common_rank_last():
    distance = PartDistance(np.ones((2, 2, 3)), np.array([[True, False], [False, True]]))
    assert distance(np.ones((1, 2, 3)), np.array([[True, False]])).tolist() == [[0, np.inf]]


@pytest.mark.parametrize(("shape", "visible_shape"), [((1, 2, 4), (1, 2)), ((1, 2, 3), (1, 3)), ((1, 6), (1, 6))])
def test_embeddings_of_another_shape_are_an_input_error(shape, visible_shape):
    distance = PartDistance(np.ones((2, 2, 3)), np.ones((2, 2), bool))
    with pytest.raises(InputError, match="query embeddings"):
        distance(np.ones(shape), np.ones(visible_shape, bool))
