import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageEnhance

from doan.data.augment import PADDING_COLOUR, Augmenter, Sample
from doan.data.colour import relight, sample_jitter_matrix
from doan.data.config import AugmentConfig
from doan.parts import UNLABELLED
from tests.support import make_image, make_occluder

seeds = st.integers(0, 10**6)


@given(seeds)
def test_labels_and_target_follow_the_image_through_every_augmentation(seed):
    labels = np.kron(np.random.default_rng(seed).integers(1, 6, (8, 4)), np.ones((16, 16))).astype(np.uint8)
    image = np.repeat(labels[..., None] * 40, 3, 2)
    before = image.copy()
    result = Augmenter(AugmentConfig(), 5)(Sample(image, image, labels), np.random.default_rng(seed))
    np.testing.assert_array_equal(image, before)
    erased = (result.image != result.clean).any(2)
    padded = result.clean[..., 0] != result.clean[..., 2]
    np.testing.assert_array_equal(result.labels, np.where(erased | padded, 0, result.clean[..., 0] // 40)[2::4, 2::4])


@given(seeds, st.sampled_from([(64, 32), (256, 32)]))
def test_the_crop_is_a_window_of_the_padded_image_even_when_that_is_all_padding(seed, size):
    image, pad = make_image(seed, size), round(0.2 * size[0])
    padded = cv2.copyMakeBorder(image, pad, pad, pad, pad, cv2.BORDER_CONSTANT, value=PADDING_COLOUR)
    output, augment = np.zeros((2, *image.shape), np.uint8), Augmenter(AugmentConfig(flip=0, pad=0.2, erase=0), 5)
    augment(Sample(image, image, np.ones(size, np.uint8)), np.random.default_rng(seed), output)
    _, _, (left, top), _ = cv2.minMaxLoc(cv2.matchTemplate(padded, output[0], cv2.TM_SQDIFF))
    assert (output == padded[top : top + size[0], left : left + size[1]]).all()


def test_a_flip_swaps_left_and_right():
    labels = np.tile(np.arange(1, 9, dtype=np.uint8).repeat(4), (32, 1))
    image = make_image(0, (32, 32))
    result = Augmenter(AugmentConfig(flip=1, pad=0, erase=0), 8)(Sample(image, image, labels), np.random.default_rng(0))
    assert result.labels[0].tolist() == [7, 8, 5, 6, 4, 2, 3, 1]
    np.testing.assert_array_equal(result.image, image[:, ::-1])


def test_an_image_with_nobody_found_is_left_out_of_the_parsing_loss():
    sample = Sample(make_image(0), make_image(0), np.zeros((128, 64), np.uint8))
    assert (Augmenter(AugmentConfig(erase=1), 5)(sample, np.random.default_rng(0)).labels == UNLABELLED).all()


@given(seeds)
def test_jitter_equals_pillows_enhancers_and_changes_input_and_target_alike(seed):
    image = make_image(seed) // 3 + 64  # clear of black and white, where the order of clipping would matter
    expected = Image.fromarray(image)
    factors = np.exp(np.random.default_rng(seed).uniform(-0.3, 0.3, 3))
    for enhancer, factor in zip(
        (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color), factors, strict=True
    ):
        expected = enhancer(expected).enhance(factor)
    ours = cv2.transform(image, sample_jitter_matrix(image, 0.3, np.random.default_rng(seed)))
    assert np.abs(ours.astype(int) - expected).max() <= 4
    augment = Augmenter(AugmentConfig(flip=0, pad=0, erase=0, jitter=0.3), 5)
    result = augment(Sample(image, image, np.ones((128, 64), np.uint8)), np.random.default_rng(seed))
    np.testing.assert_array_equal([result.image, result.clean], [ours, ours])


def test_relighting_maps_black_and_white_to_the_images_own_and_keeps_alpha():
    image = np.repeat(np.array([[[40, 50, 60]], [[200, 180, 160]]], np.uint8), 64, 0).repeat(64, 1)
    rgba = make_occluder(0).rgba
    rgba[0, :, :3], rgba[1, :, :3] = 0, 255
    result = relight(rgba, image)
    assert result[:2, 0, :3].tolist() == [[40, 50, 60], [200, 180, 160]]
    np.testing.assert_array_equal(result[..., 3], rgba[..., 3])
