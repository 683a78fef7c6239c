from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from doan.training.batches import IdentityBatches
from doan.training.config import TrainingConfig


@given(st.lists(st.integers(1, 30), min_size=2, max_size=40), st.integers(0, 100))
def test_every_batch_has_four_images_of_each_of_sixteen_identities(counts, seed):
    identities = np.random.default_rng(seed).permutation(np.repeat(np.arange(len(counts)), counts))
    batches = IdentityBatches(identities, TrainingConfig(seed=seed, epochs=2))
    listed = list(batches)
    assert len(listed) == len(batches) >= 2
    assert listed == list(batches)
    for batch in listed:
        images = [key[0] for key in batch]
        assert list(Counter(identities[images]).values()) == [4] * min(16, len(counts))
        assert len(set(images)) == sum(min(4, counts[identity]) for identity in set(identities[images]))
    assert len({key[1:] for batch in listed for key in batch}) == sum(map(len, listed))


def test_an_epoch_shows_nearly_every_image_and_differs_from_the_next():
    batches = IdentityBatches(np.repeat(np.arange(96), 20), TrainingConfig())
    first, second = list(batches.sample_epoch(0)), list(batches.sample_epoch(1))
    assert len({image for batch in first for image in batch}) > 0.97 * 96 * 20
    assert first != second
