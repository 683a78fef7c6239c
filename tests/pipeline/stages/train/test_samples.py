from pathlib import Path

import h5py
import numpy as np

from doan.data.config import AugmentConfig
from pipeline.stages.train.samples import TrainingSamples

BANK = Path("data/bank.h5")
NO_GEOMETRY = {"flip": 0, "pad": 0, "erase": 0}


def test_fused_labels_are_background_exactly_under_the_pasted_occluder(prepared):
    samples = TrainingSamples(str(BANK), (128, 64), AugmentConfig(occlude=1, blur=0, **NO_GEOMETRY))
    with h5py.File("artifacts/parsing.h5") as file:
        parsed = file["labels"][()][:, 2::4, 2::4]
    for index in range(24):
        image, clean, labels = samples.make_sample(index, np.random.default_rng(index))
        np.testing.assert_array_equal(clean, samples.dataset.images[index])
        pasted = (image != clean).any(2)[2::4, 2::4]
        removed = labels != parsed[index]
        assert not labels[removed].any()
        assert pasted[removed].all()
        assert removed.sum() > 0.7 * (pasted & (parsed[index] > 0)).sum() > 0  # the rest is the soft edge


def test_a_blurred_sample_keeps_its_labels_and_its_sharp_target(prepared):
    sharp, blurred = (
        TrainingSamples(str(BANK), (128, 64), AugmentConfig(0, blur=probability, **NO_GEOMETRY))
        for probability in (0, 1)
    )
    for index in range(24):
        plain, sample = (samples.make_sample(index, np.random.default_rng(0)) for samples in (sharp, blurred))
        np.testing.assert_array_equal(sample.clean, plain.image)
        np.testing.assert_array_equal(sample.labels, plain.labels)
        assert 0 < (sample.image != plain.image).any(2).mean() < 0.3


def test_without_aware_labels_an_occluder_keeps_the_labels_under_it(prepared):
    clear, plain = (
        TrainingSamples(
            str(BANK), (128, 64), AugmentConfig(probability, aware_labels=False, blur=0, **NO_GEOMETRY)
        ).make_sample(0, np.random.default_rng(0))
        for probability in (0, 1)
    )
    assert (plain.image != clear.image).any()
    np.testing.assert_array_equal(plain.labels, clear.labels)
