"""`reports/index.html`: the scores of a run, and figures of the model's outputs."""

import json
import platform
import tempfile
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from ruamel.yaml import YAML

from bank.reader import Bank
from bank.storage.digests import hash_file
from doan.images import read_image
from doan.model.checkpoint import read_header
from pipeline.common import paths
from pipeline.common.sheets import sample_evenly
from pipeline.rendering.bank_sheet import save_bank_sheet
from pipeline.rendering.pages import encode_data_url, write_html
from pipeline.stages.evaluate import figures
from pipeline.stages.evaluate.charts import Chart, draw_line_chart
from pipeline.stages.evaluate.evaluator import Evaluator

REPORT_PATH = paths.REPORTS / "index.html"
FALSE_MATCH_PERCENTS = (0.01, 0.1, 1, 10)
LIBRARIES = ("doan-reid", "torch", "timm", "numpy", "pillow", "h5py")
SHEETS = {"Training images": "dataset", "Part labels": "labels", "Occlusions": "occlusions", "MotionBlur": "blur"}
Rows = Sequence[Mapping[str, float]]


def build_section(evaluator: Evaluator, cmc: Rows, occlusion: Rows, blur: Rows, bank: Bank | None) -> dict[str, Any]:
    """One test set's section. It holds no embeddings, so that only one set's are in memory at a time."""
    scores, model = evaluator.scores, evaluator.embedder.model
    charts = [_plot_columns("CMC: queries matched (%)", cmc, "rank", ["cmc"])]
    for title, rows in (("Under occlusion", occlusion), ("Under blur", blur)):
        if len(rows) > 1:
            charts.append(_plot_columns(title, rows, "percent", ["rank1", "mAP"]))
    worst_positions = np.argsort(scores.average_precision, kind="stable")[: figures.EXAMPLE_COUNT].tolist()
    return {
        "name": evaluator.name,
        "digest": evaluator.test.digest,
        "charts": charts,
        "thresholds": {percent: scores.verification.find_threshold(percent) for percent in FALSE_MATCH_PERCENTS},
        "by_visibility": _score_by_visibility(evaluator) if model.part_count else [],
        "attention": figures.draw_attention(evaluator) if model.part_count else [],
        "recoveries": figures.draw_recoveries(evaluator, bank) if model.config.recovery else [],
        "rankings": figures.draw_rankings(evaluator, sample_evenly(len(scores.queries), figures.EXAMPLE_COUNT)),
        "worst": figures.draw_rankings(evaluator, worst_positions),
    }


def write_report(
    model: Path, metrics: Mapping[str, Any], sections: list[dict[str, Any]], settings_yaml: str, bank: Bank | None
) -> None:
    """Write REPORT_PATH. The contact sheets describe the project's own model, so any other gets none."""
    header = read_header(model)
    provenance = header["provenance"]
    digests = {"model": hash_file(model), **provenance.get("inputs", {})}
    digests |= {f"test set {section['name']}": section["digest"] for section in sections}
    write_html(
        REPORT_PATH,
        Path(__file__).with_name("report.html"),
        config=header["config"],
        parts=header["parts"],
        metrics=metrics,
        tests=sections,
        losses=_plot_losses(provenance.get("losses", [])),
        sheets=_load_sheets(bank) if model == paths.MODEL else {},
        training_settings=_format_settings(provenance.get("settings", {})),
        project_settings=_format_settings(YAML(typ="safe").load(settings_yaml)),
        versions={"python": platform.python_version()} | {name: version(name) for name in LIBRARIES},
        digests=digests,
    )


def _score_by_visibility(evaluator: Evaluator) -> list[tuple[int, int, float, float]]:
    """For each estimated visibility, rounded to 10%: that percentage, the number of queries, Rank-1 and mAP."""
    scores = evaluator.scores
    percents = 10 * np.rint(10 * evaluator.visibility[scores.queries]).astype(int)
    rows = []
    for percent in np.unique(percents).tolist():
        is_selected = percents == percent
        rank1 = 100 * (scores.first_match[is_selected] == 1).mean()
        rows.append((percent, int(is_selected.sum()), rank1, 100 * scores.average_precision[is_selected].mean()))
    return rows


def _plot_losses(history: Rows) -> list[Chart]:
    """A chart for each loss term that was in use, a user's own included."""
    terms = [name for name in history[0] if name not in ("epoch", "total")] if history else []
    active_terms = [term for term in terms if any(row[term] for row in history)]
    return [_plot_columns(f"{term.capitalize()} loss", history, "epoch", [term]) for term in active_terms]


def _plot_columns(title: str, rows: Rows, x_column: str, y_columns: Sequence[str]) -> Chart:
    series = {column: [row[column] for row in rows] for column in y_columns}
    return draw_line_chart(title, x_column, [row[x_column] for row in rows], series)


def _format_settings(settings: object) -> str:
    return json.dumps(_shorten_paths(settings), indent=2, ensure_ascii=False)


def _shorten_paths(value: object) -> object:
    """Reduce each URL and each path outside the project to its file name, since they can name users and hosts."""
    if isinstance(value, dict):
        return {key: _shorten_paths(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_shorten_paths(item) for item in value]
    if isinstance(value, str):
        path = PureWindowsPath(value)  # which accepts both separators
        if path.anchor or value.startswith(("~", "..")) or "://" in value:
            return f".../{path.name.partition('?')[0]}"
    return value


def _load_sheets(bank: Bank | None) -> dict[str, str]:
    """The data URL of each contact sheet that exists, by title."""
    sheet_paths = {title: paths.REPORTS / f"{name}.png" for title, name in SHEETS.items()}
    with tempfile.TemporaryDirectory() as directory:
        if bank:  # drawn here, because a shared bank comes without a sheet
            sheet_paths["Occluder bank"] = Path(directory, "bank.png")
            save_bank_sheet(sheet_paths["Occluder bank"], bank)
        return {title: encode_data_url(read_image(path), None) for title, path in sheet_paths.items() if path.exists()}
