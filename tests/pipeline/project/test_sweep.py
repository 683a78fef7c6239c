"""Planning a sweep and tabulating its results, with no experiment run."""

import csv
import json
from pathlib import Path

import pytest

from pipeline.project.catalogue import Row, load_preset
from pipeline.project.sweep import _plan_experiments, plan_rows
from pipeline.project.sweep_tables import RowResult, format_summary, write_results

CAVEAT = "Only 4 queries."


@pytest.fixture(autouse=True)
def default_params(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("params.yaml").write_text("train: {seed: 5}")


def make_results(title="full"):
    def make_metrics(rank1, auc):
        entry = {"rank1": rank1, "mAP": 50.0, "mAP_low": 40.0, "scored_queries": 4, "queries": "one per camera"}
        return {"site": entry | {"visibility_auc": auc, "caveat": CAVEAT}, "yard": entry}

    return [RowResult(Row(title, [], {"Market": "95.7 / 89.9"}), {0: make_metrics(70, 0.8), 1: make_metrics(74, 0.9)})]


def test_values_are_crossed_with_each_other_and_with_the_rows():
    rows = plan_rows("motionblur", ["on"], ["blur.length=2,4", "train.model.size=[64, 32],[128, 64]"])
    params = [load_preset("tiny", row.set) for row in rows.values()]
    assert [(p.blur.length, p.train.model.size[0]) for p in params] == [(2, 64), (2, 128), (4, 64), (4, 128)]


def test_each_row_runs_with_each_seed_from_the_projects_own():
    experiments = _plan_experiments(plan_rows("motionblur", [], []), 2)
    actual = [(params.train.augment.blur, params.train.seed) for params in experiments.values()]
    assert actual == [(0, 5), (0.2, 5), (0, 6), (0.2, 6)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["table5"], "table4"),
        (["table4", "--row", "9"], "no such row"),
        (["--vary", "blur.length"], "section.key=value,value"),
        (["--vary", "blur.length=3,99"], "no trail fits"),
        (["--vary", "train.lr=0.1,0.10000,1e-1", "--vary", "train.seed=1,2"], "same settings"),
        (["--vary", "launch.processes=1,2"], "same settings"),
        (["--vary", "evaluate.model=other.safetensors"], "models that it trains"),
    ],
)
def test_a_faulty_sweep_is_refused_before_anything_runs(doan, arguments, message):
    assert message in doan("sweep", *arguments, ok=False)
    assert not Path("artifacts").exists()


def test_a_sweep_does_not_replace_a_model_that_dvc_cannot_restore(doan):
    Path("artifacts").mkdir()
    Path("artifacts/model.safetensors").write_text("trained by hand")
    assert "would destroy it" in doan("sweep", ok=False)


def test_tables_hold_every_numeric_metric_and_the_caveat():
    _, csv_path, markdown_path, latex_path = write_results("study", make_results(), ["Market"])
    site, yard = csv.DictReader(csv_path.read_text().splitlines())
    assert (float(site["rank1_mean"]), float(site["rank1_std"])) == pytest.approx((72, 8**0.5), abs=1e-5)
    assert (site["visibility_auc_mean"], site["caveat"]) == ("0.85", CAVEAT)
    assert (yard["visibility_auc_mean"], yard["caveat"]) == ("", "")
    assert markdown_path.read_text().splitlines() == [
        r"| row | test set | seeds | Rank-1 | mAP | scored\_queries | visibility\_auc | paper, on Market |",
        "|---|---|--:|--:|--:|--:|--:|--:|",
        "| full | site (1) | 2 | 72.0 ± 2.8 | 50.0 ± 0.0 | 4 | 0.850 ± 0.071 | 95.7 / 89.9 |",
        "| full | yard | 2 | 72.0 ± 2.8 | 50.0 ± 0.0 | 4 | - | 95.7 / 89.9 |",
        "",
        f"(1) {CAVEAT}",
    ]
    assert r"full & site (1) & 2 & 72.0 $\pm$ 2.8 & 50.0 $\pm$ 0.0 & 4 & 0.850 $\pm$ 0.071" in latex_path.read_text()
    assert CAVEAT in latex_path.read_text()
    *_, scores, note = format_summary(make_results(), []).splitlines()
    assert "72.0 +-2.8 / 50.0 +-0.0 (1)" in scores
    assert note == f"(1) {CAVEAT}"


def test_a_users_text_stays_text():
    _, csv_path, markdown_path, latex_path = write_results("study", make_results("=a|<b>\\input{c}_5%\n&"), [])
    with csv_path.open(newline="") as file:
        assert next(csv.DictReader(file))["row"] == "'=a|<b>\\input{c}_5%\n&"
    assert r"| =a\|\<b\>\\input{c}\_5%\\n\& |" in markdown_path.read_text()
    expected_latex = r"=a\textbar{}\textless{}b\textgreater{}\textbackslash{}input\{c\}\_5\%\textbackslash{}n\& &"
    assert expected_latex in latex_path.read_text()


def test_a_second_sweep_keeps_the_results_of_the_first():
    for title in ("first", "second"):
        write_results("study", make_results(title), [])
    assert list(json.loads(Path("reports/study.json").read_text())) == ["first"]
    assert list(json.loads(Path("reports/study-2.json").read_text())) == ["second"]
