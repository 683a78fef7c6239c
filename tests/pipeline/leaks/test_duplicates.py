import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bank.errors import InputError
from doan.images import find_images, read_image
from pipeline.leaks import perceptual_hash
from pipeline.leaks.duplicates import check_no_shared_frames, check_no_shared_images, find_query_copies
from pipeline.leaks.perceptual_hash import compute_perceptual_hashes, find_copies, match_hashes
from tests.pipeline.leaks.builders import make_dark_image, pack_images, recompress
from tests.support import ROOT, make_image, run_command

BLACK = np.zeros((128, 64, 3), np.uint8)


@pytest.fixture
def training(tmp_path):
    return pack_images(tmp_path / "training.h5", [*map(make_image, range(5)), make_dark_image(0), BLACK])


@pytest.mark.parametrize(
    ("copy", "original_index"),
    [
        (make_image(2), 2),
        (recompress(make_image(2), 50), 2),
        (recompress(make_image(3), 85, 0.6), 3),
        (make_dark_image(0), 5),
    ],
    ids=["exact", "recompressed", "resized", "dark"],
)
def test_a_copy_of_a_training_image_is_refused(tmp_path, training, copy, original_index):
    with pytest.raises(InputError, match=rf"(?s)test set site .*\n  1\.png = {original_index}\.png$"):
        check_no_shared_images(training, pack_images(tmp_path / "test.h5", [make_image(9), copy]), "site")


def test_unrelated_dark_and_flat_images_are_no_leak(tmp_path, training):
    images = [make_image(9), make_dark_image(1), BLACK, BLACK + 1]
    assert check_no_shared_images(training, pack_images(tmp_path / "test.h5", images), "site") is None


def test_a_second_annotation_of_a_training_video_is_refused(tmp_path):
    training = pack_images(tmp_path / "training.h5", [make_image(0)], frames=[BLACK, make_image(10), make_image(11)])
    check_no_shared_frames(training, pack_images(tmp_path / "other.h5", [make_image(1)], frames=[BLACK]), "site")
    with pytest.raises(InputError, match="site shares 1 video frames"):
        check_no_shared_frames(
            training, pack_images(tmp_path / "same.h5", [make_image(1)], frames=[make_image(11)]), "site"
        )


def test_real_crops_match_their_copies_and_no_other_identity(real_data):
    training, test = (
        [read_image(path) for path in find_images(real_data / "walkers" / split)[::8]]
        for split in ("bounding_box_train", "bounding_box_test")
    )
    references = compute_perceptual_hashes(training)
    assert (find_copies(compute_perceptual_hashes(test), references) == -1).all()
    copies = compute_perceptual_hashes(recompress(image, 75, 0.7) for image in training)
    assert (find_copies(copies, references) >= 0).all()


def test_query_copies_are_gallery_images_of_the_same_identity(tmp_path):
    gallery = [make_image(0), recompress(make_image(0)), make_image(5), make_image(1), make_dark_image(0)]
    queries = [make_image(0), make_image(1), make_dark_image(0)]
    test = pack_images(tmp_path / "test.h5", queries + gallery, [0, 1, 2, 0, 0, 0, 3, 2], 3)
    assert {query: copies.tolist() for query, copies in find_query_copies(test).items()} == {0: [0, 1], 2: [4]}


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.integers(0, 40))
def test_the_hash_index_finds_a_copy_exactly_where_brute_force_does(seed, reference_count):
    rng = np.random.default_rng(seed)
    centres = rng.integers(256, size=(4, 70), dtype=np.uint8)

    def make_hashes(count):
        hashes = centres[rng.integers(4, size=count)]
        hashes[:, :64] ^= np.packbits(rng.random((count, 512)) < rng.uniform(0, 0.06, (count, 1)), axis=1)
        return hashes

    hashes, references = make_hashes(30), make_hashes(reference_count)
    matches, expected = find_copies(hashes, references), match_hashes(hashes[:, None], references)
    np.testing.assert_array_equal(matches >= 0, expected.any(1))
    assert expected[matches >= 0, matches[matches >= 0]].all()


def test_a_copy_that_differs_in_every_word_of_its_hash_is_found():
    reference = np.full((1, 70), 7, np.uint8)
    altered = reference.copy()
    altered[0, :64:4] ^= 1
    assert find_copies(altered, reference).tolist() == [0]


def test_the_number_of_compared_hashes_grows_linearly(monkeypatch):
    pair_counts = []

    def count_pairs(first, second):
        pair_counts[-1] += len(first)
        return match_hashes(first, second)

    monkeypatch.setattr(perceptual_hash, "match_hashes", count_pairs)
    hashes = compute_perceptual_hashes(make_image(seed, (16, 8)) for seed in range(3000))
    for count in (250, 2000):
        pair_counts.append(0)
        assert (find_copies(hashes[count // 2 : 3 * count // 2], hashes[:count]) >= 0).sum() == count // 2
    assert pair_counts[1] < 9 * pair_counts[0]


def test_the_hash_that_checkpoints_store_never_changes():
    image = (np.arange(16 * 8 * 3) ** 2 % 251).astype(np.uint8).reshape(16, 8, 3)
    assert compute_perceptual_hashes([image])[0, -16:].tobytes().hex() == "29610d625b12ef4a550b6e84787b7565"


def test_the_check_does_not_import_torch():
    script = "import sys, pipeline.leaks.duplicates; print('torch' in sys.modules)"
    assert run_command(sys.executable, "-c", script, cwd=ROOT).strip() == "False"
