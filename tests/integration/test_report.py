"""The pages, as a browser shows them."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from doan import Embedder

MARKUP = "<img src=x onerror=document.title='ran'>\"&amp;{{7*7}}"


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    assert path, "these tests need chromium on the PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def open_page(browser):
    """Opens a page offline, and checks that its images load, that it fits a phone screen and fetches nothing."""
    context = browser.new_context(viewport={"width": 360, "height": 740}, offline=True)

    def open_path(path):
        page, fetched = context.new_page(), []
        page.on("request", lambda request: fetched.append(request.url))
        page.goto(path.resolve().as_uri())
        assert [url for url in fetched if not url.startswith("data:")] == [path.resolve().as_uri()]
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        return page

    yield open_path
    context.close()


def test_the_report_shows_the_scores_the_figures_and_true_rankings(checkout, open_page):
    page = open_page(checkout / "reports/index.html")
    entry = json.loads((checkout / "reports/metrics.json").read_text())["people"]
    assert page.locator("#metrics td").nth(1).inner_text().split()[0] == f"{entry['mAP']:.1f}"
    counts = {"svg": 5, ".attention img": 4 * 6, ".recoveries img": 4 * 3, ".sheet": 5}
    assert {selector: page.locator(selector).count() for selector in counts} == counts
    assert sum(map(int, page.locator(".by-visibility td:nth-child(2)").all_inner_texts())) == entry["scored_queries"]

    for strip in page.locator(".rankings > div, .worst > div").all():
        query, *results = (Path(name).name[:7] for name in strip.locator(".name").all_inner_texts())
        marks = strip.locator("b").all_inner_texts()
        assert len(results) == 10
        assert query not in results  # the same person from the same camera
        assert marks == ["✓ right" if name[:4] == query[:4] else "✗ wrong" for name in results]
        assert f"rank {marks.index('✓ right') + 1};" in strip.locator("h4").inner_text()
    precision = {
        kind: [int(re.search(r"(\d+)%", title)[1]) for title in page.locator(f".{kind} h4").all_inner_texts()]
        for kind in ("worst", "rankings")
    }
    assert precision["worst"] == sorted(precision["worst"])
    assert precision["worst"][0] <= min(entry["mAP"], *precision["rankings"])


def test_file_names_stay_text_on_both_pages(prepared, doan, open_page):
    for path in list(Path("data/people/query").iterdir()):
        path.rename(path.with_stem(path.stem + MARKUP + "w" * 80))
    doan("ingest")
    doan("train")
    doan("evaluate", "--set", "evaluate.rerank=true")
    assert list(json.loads(Path("reports/metrics.json").read_text())) == ["people", "people+rerank"]
    doan("search", "artifacts/model.safetensors", "data/people/query", "data/people/query", "--html", "found.html")
    for path in ("reports/index.html", "found.html"):
        page = open_page(Path(path))
        assert MARKUP in page.inner_text("body")
        assert not page.locator("img[onerror]").count()


def test_the_threshold_gives_its_rates_on_the_embedders_own_distances(checkout):
    entry = json.loads((checkout / "reports/metrics.json").read_text())["people"]
    embedder = Embedder.load(checkout / "artifacts/model.safetensors", "cpu")
    files = [sorted((checkout / "data/people" / split).iterdir()) for split in ("query", "bounding_box_test")]
    (queries, query_visible), (gallery, gallery_visible) = map(embedder, files)
    distance = np.linalg.norm(queries[:, None] - gallery, axis=3).mean(
        2, where=query_visible[:, None] & gallery_visible
    )
    is_same_identity, is_same_camera = (np.equal.outer(*([p.name[:n] for p in side] for side in files)) for n in (4, 7))
    is_accepted = distance < entry["threshold"] - 1e-6
    assert not is_accepted[~is_same_identity].any()
    assert 100 * is_accepted[is_same_identity & ~is_same_camera].mean() == pytest.approx(entry["true_match"])


def test_tensorboard_gets_the_losses(checkout):
    (run_directory,) = (checkout / "reports/tensorboard").iterdir()
    events = EventAccumulator(str(run_directory)).Reload()
    losses = np.genfromtxt(checkout / "reports/losses.csv", delimiter=",", names=True)
    for term in ("total", "identity", "triplet", "parsing", "recovery"):
        logged = [(event.step, event.value) for event in events.Scalars(f"loss/{term}")]
        np.testing.assert_allclose(logged, list(zip(losses["epoch"], losses[term], strict=True)), atol=1e-4)
