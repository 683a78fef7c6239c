import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from doan.retrieval import Embeddings
from doan.search import search


@given(st.integers(0, 10**6), st.integers(1, 25), st.integers(1, 20))
def test_search_equals_a_full_sort_for_any_block_size(seed, top, block):
    rng = np.random.default_rng(seed)
    query, gallery = (
        Embeddings(rng.normal(size=(n, 3, 4)).astype("f4"), rng.random((n, 3)) < [1, 0.6, 0.6]) for n in (3, 20)
    )
    parts = np.linalg.norm(query.embeddings[:, None] - gallery.embeddings, axis=3)
    parts[~(query.visible[:, None] & gallery.visible)] = np.nan
    order = np.nanmean(parts, 2).argsort(1)[:, :top]
    hits = search(query, (Embeddings(*(a[i : i + block] for a in gallery)) for i in range(0, 20, block)), top)
    np.testing.assert_array_equal(hits.images, order)
    np.testing.assert_allclose(hits.parts, np.take_along_axis(parts, order[..., None], 1), atol=1e-5)
    np.testing.assert_allclose(hits.distance, np.nanmean(hits.parts, 2), atol=1e-4)
