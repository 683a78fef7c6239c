from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bank import deduplication
from bank.deduplication import drop_duplicates
from bank.thumbnail_index import ThumbnailIndex
from tests.support import make_image, make_occluder

TEMPLATE = make_occluder(0)


def make_opaque_cutout(rgb):
    return replace(TEMPLATE, rgba=cv2.cvtColor(rgb, cv2.COLOR_RGB2RGBA))


def make_clustered_rows(rng, count, length):
    """Rows near three centres, at RMS distances on both sides of 4."""
    centres = np.random.default_rng(0).integers(20, 236, (3, length))
    noise = rng.normal(size=(count, length)) * rng.uniform(0, 5, (count, 1))
    return (centres[rng.integers(3, size=count)] + noise).round().clip(0, 255).astype(np.uint8)


@given(st.integers(0, 10**6), st.integers(0, 60), st.sampled_from([0, 2, 4]), st.sampled_from([12, 48]))
def test_the_index_finds_a_match_exactly_where_brute_force_does(seed, count, tolerance, length):
    rng = np.random.default_rng(seed)
    thumbnails = make_clustered_rows(rng, count, length)
    queries = np.vstack([make_clustered_rows(rng, 20, length), thumbnails[:3]])
    is_accepted = rng.random((len(queries), count)) < 0.3
    expected = is_accepted & (np.square(queries[:, None] - thumbnails.astype(int)).mean(2) <= tolerance**2)
    matches = ThumbnailIndex(thumbnails).find_matches(queries, tolerance, lambda *pairs: is_accepted[pairs])
    np.testing.assert_array_equal(matches >= 0, expected.any(1))
    assert expected[matches >= 0, matches[matches >= 0]].all()


@pytest.mark.parametrize(("seed", "batch_size"), [(0, 3), (1, 16), (2, 512)])
def test_deduplication_equals_a_greedy_comparison_of_all_pairs(monkeypatch, seed, batch_size):
    monkeypatch.setattr(deduplication, "BATCH_SIZE", batch_size)
    rng = np.random.default_rng(seed)
    grids, heights = make_clustered_rows(rng, 80, 192).reshape(-1, 8, 8, 3), rng.integers(3, 7, 80)
    cutouts = [make_opaque_cutout(grid.repeat(height, 0)) for grid, height in zip(grids, heights, strict=True)]
    expected = []
    for index, (grid, height) in enumerate(zip(grids.astype(int), heights, strict=True)):
        is_similar = np.square(grids[expected] - grid).sum((1, 2, 3)) / 256 <= 3**2
        has_same_aspect = 4 * np.maximum(heights[expected], height) <= 5 * np.minimum(heights[expected], height)
        if not (is_similar & has_same_aspect).any():
            expected.append(index)
    assert 10 < len(expected) < 70
    assert list(map(id, drop_duplicates(cutouts, 3))) == [id(cutouts[index]) for index in expected]


def test_cutouts_of_one_colour_and_different_aspect_ratios_are_all_kept():
    sizes = [(200, 12), (40, 200), (120, 80), (60, 40)]
    cutouts = [make_opaque_cutout(np.full((*size, 3), 90, np.uint8)) for size in sizes]
    assert [cutout.rgba.shape[:2] for cutout in drop_duplicates(cutouts, 4)] == sizes[:3]


def test_the_number_of_compared_pairs_grows_linearly(monkeypatch):
    pair_counts, match_aspects = [], deduplication._match_aspects

    def count_pairs(first, second):  # every compared pair passes through this function
        pair_counts[-1] += np.broadcast(first, second).size
        return match_aspects(first, second)

    monkeypatch.setattr(deduplication, "_match_aspects", count_pairs)
    monkeypatch.setattr(deduplication, "BATCH_SIZE", 64)
    for count in (256, 2048):
        pair_counts.append(0)
        cutouts = [make_opaque_cutout(make_image(seed, (16, 8))) for seed in range(count)]
        assert len(list(drop_duplicates(cutouts * 2, 4))) == count
    assert pair_counts[1] < 9 * pair_counts[0]
