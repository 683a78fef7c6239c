from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from doan.motion_blur import MotionBlur, Trail

seeds = st.integers(0, 10**6)


def make_noise(seed, size):
    return np.random.default_rng(seed).integers(256, size=(*size, 3), dtype=np.uint8)


@given(seeds, st.integers(1, 300), st.integers(1, 200), st.integers(1, 9), st.integers(1, 12))
def test_blur_stays_in_the_image_and_changes_only_its_trail(seed, height, width, length, frequency):
    blur, image = MotionBlur(length, frequency), make_noise(seed, (height, width))
    top, left, rows, columns, (down, right) = blur.sample_trail((height, width), np.random.default_rng(seed))
    assert int(0.15 * height) <= top < top + rows <= height - int(0.15 * height)
    assert int(0.1 * width) <= left < left + columns <= width - int(0.1 * width)
    trail = np.zeros((height, width), bool)
    for copy in range(1, frequency + 1):
        y, x = top + down * (copy * length * height // 256), left + right * (copy * length * width // 128)
        assert 0 <= y <= height - rows
        assert 0 <= x <= width - columns
        trail[y : y + rows, x : x + columns] = True
    trail[top : top + rows, left : left + columns] = False
    np.testing.assert_array_equal(blur(image, np.random.default_rng(seed))[~trail], image[~trail])


def test_the_trail_is_seven_blurred_copies_three_pixels_apart_with_the_nearest_on_top():
    image = make_noise(0, (256, 128))
    result = MotionBlur(kernel=3).render_trail(image, Trail(100, 40, 50, 30, (0, 1))).paste_onto(image)
    for copy in range(1, 8):  # only the last three columns of each copy show
        for column in (27, 28):
            expected = image[100:150, 39 + column : 42 + column].mean(1)
            np.testing.assert_allclose(result[100:150, 40 + column + 3 * copy], expected, atol=0.51)


def test_blur_directions_follow_the_paper():
    rng = np.random.default_rng(0)
    counts = Counter(MotionBlur().sample_trail((256, 128), rng).direction for _ in range(4000))
    assert len(counts) == 6
    for (down, _), count in counts.items():
        assert count / 4000 == pytest.approx(0.05 if down else 0.4, abs=0.02)
