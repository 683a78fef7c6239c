"""Crowds, from `fuse` to finished samples, on images in which each identity has its own flat colour."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

from doan import Embedder
from doan.data.config import AugmentConfig
from doan.parts import HIDDEN_OFFSET
from pipeline.common import paths
from pipeline.stages.train.samples import TrainingSamples
from tests.support import make_image

NOTHING_ELSE = {"occlude": 0, "blur": 0, "flip": 0, "pad": 0, "erase": 0}
SILHOUETTE = np.s_[4:124, 16:48]  # of the `project` fixture's labels


@pytest.fixture
def crowded(project, doan):
    """A person's red channel is 40 times their identity, and the background's is 0."""
    for seed, path in enumerate(sorted(Path("data/people/bounding_box_train").iterdir())):
        image = make_image(seed)
        image[..., 0] = 0
        image[SILHOUETTE][..., 0] = 40 * int(path.name[:4])
        path.unlink()
        Image.fromarray(image).save(path.with_suffix(".png"))
    for command in (["ingest"], ["parse"], ["blur"], ["fuse", "--set=fuse.crowd_placements=4"]):
        doan(*command)


def iterate_samples(mark_hidden=False, **settings):
    """Yield the red channels of the input and of the clean image, the labels, and the unoccluded labels."""
    samples = TrainingSamples("data/bank.h5", (128, 64), AugmentConfig(**NOTHING_ELSE | settings), {}, mark_hidden)
    with h5py.File(paths.PARSING) as file:
        parsed = file["labels"][()][:, 2::4, 2::4]
    for index in range(24):
        image, clean, labels = samples.make_sample(index, np.random.default_rng(index))
        yield image[2::4, 2::4, 0].astype(int), clean[2::4, 2::4, 0].astype(int), labels, parsed[index]


def test_a_person_in_front_has_another_identity_and_removes_the_labels_under_them(crowded):
    for red, clean_red, labels, parsed in iterate_samples(crowd=1):
        hidden = labels != parsed
        assert not labels[hidden].any()
        assert 0 < hidden.sum() / np.count_nonzero(parsed) < 0.7
        own_red, other_red = clean_red.max(), np.median(red[hidden])
        assert abs(other_red - own_red) > 15
        shows_other = np.abs(red - other_red) < np.abs(red - own_red)
        assert (shows_other == hidden)[parsed > 0].mean() > 0.85  # the rest is the soft edge


def test_a_person_behind_changes_only_the_background(crowded):
    changed_shares = []
    for red, clean_red, labels, parsed in iterate_samples(crowd_behind=1):
        np.testing.assert_array_equal(labels, parsed)
        np.testing.assert_array_equal(red[parsed > 0], clean_red[parsed > 0])
        changed_shares.append((red != clean_red).mean())
    assert min(changed_shares) > 0.02


@pytest.mark.parametrize("settings", [{"crowd": 1}, {"occlude": 1}, {"erase": 1}])
def test_marked_labels_say_which_part_is_hidden_where(crowded, settings):
    pairs = zip(iterate_samples(**settings), iterate_samples(True, **settings), strict=True)
    for (_, _, plain, parsed), (_, _, marked, _) in pairs:
        np.testing.assert_array_equal(marked, np.where(plain == parsed, parsed, parsed + HIDDEN_OFFSET))


def test_crowds_and_the_visibility_head_train_and_need_their_placements(crowded, doan):
    settings = ("augment.crowd=0.5", "model.visibility_head=true", "model.compare_all_parts=true")
    options = [f"--set=train.{setting}" for setting in settings]
    doan("train", "--set=fuse.crowd_placements=4", *options)
    assert np.genfromtxt(paths.LOSSES, delimiter=",", names=True)["visibility"].all()
    embedder = Embedder.load(paths.MODEL)
    assert embedder(make_image(0)).visible.all()
    assert 0 < embedder.estimate_visibility(make_image(0))[0] < 1
    assert "fuse.crowd_placements" in doan("train", *options, ok=False)
