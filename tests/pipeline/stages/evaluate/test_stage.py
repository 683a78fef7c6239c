"""The stage on packed test sets and an untrained model."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from doan import Embedder
from pipeline.leaks.checks import TrainingFingerprints
from pipeline.stages.evaluate import stage
from pipeline.stages.evaluate.params import EvaluateParams
from tests.doan.retrieval_builders import save_random_model
from tests.pipeline.leaks.builders import pack_images, recompress
from tests.support import make_image

QUERIES = [make_image(seed) for seed in range(20)]
GALLERY = [make_image(seed) for seed in range(100, 120)]
PROVENANCE = {
    "settings": {"weights": "C:\\Users\\Ada Lovelace\\swin.pth"},
    "losses": [{"epoch": epoch, "total": 3, "identity": 2, "parsing": 0, "center": 1} for epoch in (1, 2)],
}
SETTINGS = """
parse: {labels: /home/Ada Lovelace/masks, pose: "https://ada:secret@example.org/pose.pt?token=secret"}
segment: {photos: [../Ada Lovelace/street], sam: facebook/sam-vit-base}
"""


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("evaluate")
    training = pack_images(directory / "training.h5", [make_image(999)])
    fingerprints = TrainingFingerprints.from_training_data(training, [])._asdict()
    model = save_random_model(directory / "model.safetensors", 0, "test_resnet", PROVENANCE, fingerprints)
    identities = np.arange(60) % 20
    copies = [*QUERIES[:10], *map(recompress, QUERIES[10:])]
    pack_images(directory / "copies.h5", QUERIES + GALLERY + copies, identities, 20)
    pack_images(
        directory / "tracks.h5", QUERIES + GALLERY, identities[:40], 20, tracks=identities[:40], occluded_queries=True
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        tests = {name: Path(f"{name}.h5") for name in ("copies", "tracks")}
        stage.run(EvaluateParams(model=str(model), precision="fp32"), "unused.h5", tests, SETTINGS, "cpu")
    return directory


@pytest.fixture
def metrics(run_directory):
    return json.loads((run_directory / "reports/metrics.json").read_text())


@pytest.fixture
def report(run_directory):
    return (run_directory / "reports/index.html").read_text()


def test_a_query_does_not_match_its_own_pixels(metrics, report):
    assert metrics["copies"]["rank1"] < 40
    rankings = report.partition('class="rankings"')[2].partition("</section>")[0]
    indices = np.array(re.findall(r'title="(\d+).png"', rankings), int).reshape(4, 11)  # each query and its results
    assert not (indices[:, 1:] == indices[:, :1] + 40).any()


def test_only_the_set_with_matches_within_tracks_has_a_caveat(metrics, report):
    assert "caveat" not in metrics["copies"]
    assert metrics["tracks"]["caveat"].startswith("20 of 20 queries")
    assert metrics["tracks"]["caveat"] in report
    assert metrics["tracks"]["caveat"] in stage.format_score_table(metrics)


def test_visibility_auc_is_the_share_of_pairs_whose_query_is_less_visible(run_directory, metrics):
    embedder = Embedder.load(run_directory / "model.safetensors", "cpu", "fp32")
    queries, gallery = np.split(embedder.estimate_visibility(QUERIES + GALLERY), 2)
    expected = (queries[:, None] < gallery).mean() + (queries[:, None] == gallery).mean() / 2
    assert expected != 0.5
    assert metrics["tracks"]["visibility_auc"] == pytest.approx(expected)
    assert "visibility_auc" not in metrics["copies"]


def test_the_report_has_no_path_outside_the_project(run_directory, report):
    for private_text in ("Lovelace", "secret", "example.org", str(run_directory)):
        assert private_text not in report
    for setting in (".../swin.pth", ".../masks", ".../pose.pt", "facebook/sam-vit-base"):
        assert setting in report


def test_the_report_charts_each_loss_term_in_use(report):
    assert [term for term in ("Identity", "Center", "Parsing", "Total") if f"{term} loss" in report] == [
        "Identity",
        "Center",
    ]
