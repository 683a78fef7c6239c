"""The examples of docs/extending.md, run as written."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest
from ruamel.yaml import YAML
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from doan.data.config import AugmentConfig
from doan.model.checkpoint import load_model
from pipeline.common import paths
from pipeline.stages.train.params import AugmentationParams
from pipeline.stages.train.samples import TrainingSamples
from tests.support import ROOT, replace_in

PAGE = (ROOT / "docs/extending.md").read_text()


@pytest.fixture
def extended(prepared, monkeypatch):
    """A prepared project with the page's modules, none of which is named in params.yaml yet."""
    Path("my_project").mkdir()
    for name, source in re.findall(r"Save this as\s+`(my_project/\w+\.py)`.*?```python\n(.*?)```", PAGE, re.S):
        assert len(source.splitlines()) < 30
        Path(name).write_text(source)
    monkeypatch.syspath_prepend(prepared)
    yield prepared
    for name in [name for name in sys.modules if name.startswith("my_project")]:
        del sys.modules[name]


def test_the_documented_extensions_are_trained_logged_and_reported(extended, doan):
    yaml = YAML()
    params = yaml.load(Path("params.yaml"))
    for block in re.findall(r"```yaml\n(.*?)```", PAGE, re.S):
        for kind, entries in yaml.load(block)["train"].items():
            params["train"][kind].update(entries)

    yaml.dump(params, Path("params.yaml"))
    assert "Augmentation darken: my_project.augmentations.Darken" in doan("train")

    losses = np.genfromtxt(paths.LOSSES, delimiter=",", names=True)
    terms = ("identity", "triplet", "parsing", "recovery", "visibility", "center", "max_pooled_identity")
    assert losses.dtype.names == ("epoch", "total", *terms)
    np.testing.assert_allclose(sum(losses[term] for term in terms), losses["total"], atol=1e-4)
    (run_directory,) = Path("reports/tensorboard").iterdir()
    logged = [event.value for event in EventAccumulator(str(run_directory)).Reload().Scalars("loss/center")]
    np.testing.assert_allclose(logged, losses["center"], atol=1e-4)

    doan("evaluate")
    assert re.search("center loss", Path("reports/index.html").read_text(), re.IGNORECASE)
    Path("my_project").rename("removed")
    assert load_model(paths.MODEL).identity_count == 6


@pytest.mark.parametrize(("probability", "changed"), [(0, False), (1, True)])
def test_an_augmentation_changes_the_batch_with_its_probability(extended, probability, changed):
    darken = AugmentationParams("my_project.augmentations.Darken", {"min_gain": 0}, probability)
    plain, augmented = (
        TrainingSamples("data/bank.h5", (64, 32), AugmentConfig(), augmentations)[[(0, 0, 0, 0)]]
        for augmentations in ({}, {"darken": darken})
    )
    assert (augmented.images.sum() < plain.images.sum()) == changed
    assert augmented.clean.equal(plain.clean)


def test_a_faulty_extension_is_named_with_its_remedy(extended, doan):
    replace_in(Path("my_project/losses.py"), ".sum(1).mean()", ".sum(1)")
    replace_in(Path("my_project/augmentations.py"), '.astype("uint8")', "")
    Path("my_project/broken.py").write_text("import absent_library\n")
    darken = "augmentations={a: {target: my_project.augmentations.Darken"
    for setting, message in (
        ("losses={a: {target: my_project.absent.Loss}}", "train.losses.a: cannot import my_project.absent.Loss"),
        ("losses={a: {target: my_project.losses.CenterLoss}}", "returned shape [16]. Return a scalar"),
        ("losses={a: {target: my_project.broken.Loss}}", "No module named 'absent_library'"),
        ("losses={total: {target: my_project.losses.CenterLoss}}", "a column of losses.csv"),
        ("losses={a: {target: CenterLoss}}", "must be an import path"),
        ("heads={a: {target: my_project.heads.IdentityHead}}", "add one to losses"),
        (darken + "}}", "Correct train.augmentations.a.arguments"),
        (darken + ", arguments: {min_gain: 0.5}}}", "must return a Sample of uint8 arrays"),
    ):
        assert message in doan("train", f"--set=train.{setting}", ok=False)
    assert not paths.MODEL.exists()
