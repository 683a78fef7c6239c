"""The labels of `doan score`."""

import json

import numpy as np
import pytest

# Two queries at 0 and 10. Each has a copy from camera 1, and a match from camera 2 that a wrong image outranks.
ARRAYS = {
    "query": np.array([0.0, 10]).reshape(2, 1, 1),
    "query_id": np.array([7, 8]),
    "query_camera": np.array([1, 1]),
    "gallery": np.array([0.0, 10, 2, 12, 1, 11]).reshape(6, 1, 1),
    "gallery_id": np.array([7, 8, 7, 8, 9, 9]),
    "gallery_camera": np.array([1, 1, 2, 2, 2, 2]),
    "query_visible": np.ones((2, 1), bool),
    "gallery_visible": np.ones((6, 1), bool),
}


@pytest.mark.parametrize(
    ("changes", "rank1", "mean_average_precision"),
    [
        ({}, 0, 50),
        ({"query_camera": ["1", "01"]}, 0, 50),
        ({"query_camera": [b"Door", b"door"], "gallery_camera": ["DOOR"] * 2 + ["hall"] * 4}, 0, 50),
        ({"query_camera": ["cam_01", "Camera 1"]}, 0, 50),
        ({"query_id": ["007", "8.0"]}, 0, 50),
        ({"query": ARRAYS["query"].astype(">f4"), "gallery_id": ARRAYS["gallery_id"].astype(">i4")}, 0, 50),
        ({"gallery_id": [7, 8, 7, 8, -1, -1]}, 100, 100),
        ({"gallery_id": [7, 8, 7, 8, np.nan, 9]}, 50, 75),
        ({"query_camera": [-1, -1], "gallery_camera": [-1] * 6}, 100, 100 * (1 + 2 / 3) / 2),
    ],
)
def test_labels_are_normalized_as_a_datasets_are(tmp_path, doan, changes, rank1, mean_average_precision):
    np.savez(tmp_path / "scores.npz", **ARRAYS | changes)
    scores = json.loads(doan("score", tmp_path / "scores.npz", "--json"))
    assert (scores["rank1"], scores["mAP"]) == pytest.approx((rank1, mean_average_precision))


def test_labels_of_dtype_object_are_refused_with_their_conversion(tmp_path, doan):
    np.savez(tmp_path / "scores.npz", **ARRAYS | {"query_id": np.array(["7", "8"], object)})
    assert "numpy.array(labels, str)" in doan("score", tmp_path / "scores.npz", ok=False)


def test_queries_with_no_identity_do_not_match_each_other(tmp_path, doan):
    np.savez(tmp_path / "scores.npz", **ARRAYS | {"query_id": ["unknown"] * 2, "gallery_id": ["unknown"] * 6})
    assert "no query row has an identity" in doan("score", tmp_path / "scores.npz", ok=False)
