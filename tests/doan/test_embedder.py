import numpy as np
import pytest
from PIL import Image

from bank.errors import InputError
from doan import Embedder
from doan.retrieval import PartDistance
from doan.search import search
from tests.doan.retrieval_builders import save_random_model
from tests.support import make_image


@pytest.fixture(scope="module")
def embedder(tmp_path_factory):
    return Embedder.load(save_random_model(tmp_path_factory.mktemp("model") / "model.safetensors"), "cpu", "fp32")


def test_paths_pillow_images_arrays_and_boxes_give_the_same_embeddings(embedder, tmp_path):
    frame = make_image(0, (120, 200))
    crop = frame[10:120, 150:200]
    Image.fromarray(crop).save(path := tmp_path / "crop.png")
    expected = embedder([crop]).embeddings
    for source in (
        crop,
        crop[None],
        path,
        str(path),
        iter([path]),
        Image.open(path),
        [Image.open(path).convert("RGBA")],
    ):
        np.testing.assert_array_equal(embedder(source).embeddings, expected)
    np.testing.assert_array_equal(embedder(frame, [[150.2, 9.8, 230, 140]]).embeddings, expected)
    assert embedder(frame, []).embeddings.shape == (0, 6, 512)
    for boxes, message in (
        ([[0, 0, 9, 9], [150, 10, 50, 110]], "Box 1"),
        ([[0, 0, 9, 9, 0.8]], r"\(N, 4\)"),
        ([[0, 0, 9, 9], [1]], r"\(N, 4\)"),
    ):
        with pytest.raises(InputError, match=message):
            embedder(frame, boxes)


def test_maps_are_probabilities_whose_argmax_gives_the_visible_parts(embedder):
    _, visible, maps = embedder([make_image(seed) for seed in range(5)], maps=True, batch_size=2)
    assert maps.shape == (5, 6, 16, 8)
    np.testing.assert_allclose(maps.sum(1), 1, atol=1e-5)
    for image_visible, probabilities in zip(visible, maps, strict=True):
        assert set(np.flatnonzero(image_visible)) == {0, *probabilities.argmax(0).ravel()}


def test_an_empty_box_gives_a_zero_row_that_matches_nobody(embedder):
    frame = make_image(0, (120, 160))
    boxes = np.array([[10, 10, 40, 90], [200, 10, 230, 90], [159.2, 10, 190, 90], [60, 10, 90, 90], [5, 5, 5, 5]])
    actual, expected = embedder(frame, boxes), embedder(frame, boxes[[0, 3]])
    np.testing.assert_array_equal(actual.embeddings[[0, 3]], expected.embeddings)
    is_empty = np.array([False, True, True, False, True])
    assert not actual.embeddings[is_empty].any()
    assert not actual.visible[is_empty].any()
    assert not embedder.estimate_visibility(frame, boxes)[is_empty].any()
    assert (embedder(frame, boxes[1:2], maps=True).maps[:, 0] == 1).all()

    np.testing.assert_array_equal(np.isinf(PartDistance(*actual)(*actual)), is_empty[:, None] | is_empty)
    assert search(actual, [actual], 3).images.tolist() == [[0, 3, -1], [-1] * 3, [-1] * 3, [3, 0, -1], [-1] * 3]


def test_without_a_visibility_head_the_estimate_is_the_share_of_visible_parts(embedder):
    images = np.stack([make_image(seed, (64, 32)) for seed in range(4)])
    expected = embedder(images).visible[:, 1:].mean(1)
    actual = embedder.estimate_visibility(images)
    assert actual.dtype == np.float32
    np.testing.assert_allclose(actual, expected, atol=1e-6)
