"""A sweep's results as JSON, CSV, Markdown and LaTeX, and as a summary for the terminal."""

import csv
import io
import itertools
import json
import re
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bank.errors import escape_control_characters
from pipeline.common import paths
from pipeline.common.tables import format_table, write_text
from pipeline.project.catalogue import Row

Metrics = dict[str, dict[str, Any]]  # test set -> metric -> value, as in metrics.json
SUFFIXES = (".json", ".csv", ".md", ".tex")
HEADLINE_METRICS = {"rank1": "Rank-1", "mAP": "mAP"}
FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")
MARKDOWN_SPECIALS = re.compile(r"[\\`*_\[\]<>|&~$]")
LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", "±": r"$\pm$"}
)


@dataclass(frozen=True)
class RowResult:
    row: Row
    metrics_by_seed: dict[int, Metrics]

    def list_entries(self, test_name: str) -> list[dict[str, Any]]:
        return [metrics[test_name] for metrics in self.metrics_by_seed.values() if test_name in metrics]

    def list_values(self, test_name: str, metric: str) -> list[float]:
        return [entry[metric] for entry in self.list_entries(test_name) if _is_number(entry.get(metric))]

    def get_caveat(self, test_name: str) -> str:
        return " ".join(_deduplicate(entry["caveat"] for entry in self.list_entries(test_name) if entry.get("caveat")))


def write_results(name: str, results: Sequence[RowResult], benchmarks: Sequence[str]) -> list[Path]:
    """Write `reports/NAME.*` or, to keep an earlier sweep's files, `NAME-2.*` and so on. Returns the paths.

    `benchmarks` are those whose published scores get a column.
    """
    for number in itertools.count(1):
        stem = name if number == 1 else f"{name}-{number}"
        output_paths = [paths.REPORTS / f"{stem}{suffix}" for suffix in SUFFIXES]
        if not any(path.exists() for path in output_paths):
            break
    cells, notes = _build_table(results, benchmarks)
    scores = json.dumps({result.row.title: result.metrics_by_seed for result in results}, indent=2) + "\n"
    texts = (scores, _render_csv(results), _render_markdown(cells, notes), _render_latex(cells, notes))
    for path, text in zip(output_paths, texts, strict=True):
        write_text(path, text)
    return output_paths


def format_summary(results: Sequence[RowResult], benchmarks: Sequence[str]) -> str:
    """Return Rank-1 and mAP as the mean and sample deviation over seeds, beside the paper's scores."""
    test_names, caveats = _list_test_names(results), _list_caveats(results)
    lines = [["Rank-1 / mAP", "seeds", *test_names, *(f"paper, on {benchmark}" for benchmark in benchmarks)]]
    for result in results:
        line = [result.row.title, str(len(result.metrics_by_seed))]
        for test_name in test_names:
            scores = " / ".join(
                _format_mean(result.list_values(test_name, name), 1, " +-") for name in HEADLINE_METRICS
            )
            line.append(scores + _format_note_mark(result.get_caveat(test_name), caveats))
        lines.append([*line, *(result.row.paper.get(benchmark, "") for benchmark in benchmarks)])
    return "\n".join([format_table(lines), *_format_notes(caveats)])


def _build_table(results: Sequence[RowResult], benchmarks: Sequence[str]) -> tuple[list[list[str]], list[str]]:
    """Return the cells, headings first, with one line for each row and test set, and the notes below them."""
    test_names, caveats = _list_test_names(results), _list_caveats(results)
    # One run's confidence interval would be confused with the deviation over seeds. The CSV file has it.
    metrics = [name for name in _list_metrics(results) if not name.endswith(("_low", "_high"))]
    decimal_counts = {name: _choose_decimal_count(results, name) for name in metrics}
    headings = ["row", "test set", "seeds", *(HEADLINE_METRICS.get(name, name) for name in metrics)]
    cells = [[*headings, *(f"paper, on {benchmark}" for benchmark in benchmarks)]]
    for result, test_name in itertools.product(results, test_names):
        if entries := result.list_entries(test_name):
            marked_name = test_name + _format_note_mark(result.get_caveat(test_name), caveats)
            scores = [
                _format_mean(result.list_values(test_name, name), decimal_counts[name], " ± ") for name in metrics
            ]
            published = [result.row.paper.get(benchmark, "") for benchmark in benchmarks]
            cells.append([result.row.title, marked_name, str(len(entries)), *scores, *published])
    return cells, _format_notes(caveats)


def _render_csv(results: Sequence[RowResult]) -> str:
    metrics, stream = _list_metrics(results), io.StringIO()
    columns = [f"{name}_{statistic}" for name in metrics for statistic in ("mean", "std")]
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(["row", "test_set", "seeds", *columns, "caveat"])
    for result, test_name in itertools.product(results, _list_test_names(results)):
        if entries := result.list_entries(test_name):
            numbers = []
            for name in metrics:
                values = result.list_values(test_name, name)
                numbers.append(round(statistics.fmean(values), 5) if values else None)
                numbers.append(round(statistics.stdev(values), 5) if len(values) > 1 else None)
            title, test_cell, caveat = map(_escape_formula, (result.row.title, test_name, result.get_caveat(test_name)))
            writer.writerow([title, test_cell, len(entries), *numbers, caveat])
    return stream.getvalue()


def _render_markdown(cells: Sequence[Sequence[str]], notes: Sequence[str]) -> str:
    def escape_text(text: str) -> str:
        return MARKDOWN_SPECIALS.sub(r"\\\g<0>", escape_control_characters(text))

    heading, *body = (f"| {' | '.join(map(escape_text, line))} |" for line in cells)
    alignment = "|---|---|" + "--:|" * (len(cells[0]) - 2)
    return "\n".join([heading, alignment, *body, *(f"\n{escape_text(note)}" for note in notes), ""])


def _render_latex(cells: Sequence[Sequence[str]], notes: Sequence[str]) -> str:
    def escape_text(text: str) -> str:
        return escape_control_characters(text).translate(LATEX_ESCAPES)

    heading, *body = (" & ".join(map(escape_text, line)) + r" \\" for line in cells)
    opening = rf"\begin{{tabular}}{{ll{'r' * (len(cells[0]) - 2)}}}"
    lines = [opening, r"\hline", heading, r"\hline", *body, r"\hline", r"\end{tabular}"]
    return "\n".join([*lines, *(f"\n{escape_text(note)}" for note in notes), ""])


def _escape_formula(text: str) -> str:
    """Prefix an apostrophe to text that a spreadsheet would evaluate."""
    return f"'{text}" if text.startswith(FORMULA_PREFIXES) else text


def _format_mean(values: Sequence[float], decimal_count: int, separator: str) -> str:
    if not values:
        return "-"
    mean = f"{statistics.fmean(values):.{decimal_count}f}"
    is_constant_count = decimal_count == 0 and len(set(values)) == 1
    if len(values) == 1 or is_constant_count:
        return mean
    return f"{mean}{separator}{statistics.stdev(values):.{decimal_count}f}"


def _choose_decimal_count(results: Sequence[RowResult], metric: str) -> int:
    """Return 0 for counts, 3 for values within 1 such as fractions and distances, and 1 for percentages."""
    if metric in HEADLINE_METRICS:
        return 1
    values = [
        value for test in _list_test_names(results) for each in results for value in each.list_values(test, metric)
    ]
    if all(isinstance(value, int) for value in values):
        return 0
    return 3 if max(map(abs, values)) <= 1 else 1


def _format_note_mark(caveat: str, caveats: list[str]) -> str:
    return f" ({caveats.index(caveat) + 1})" if caveat else ""


def _format_notes(caveats: Sequence[str]) -> list[str]:
    return [f"({number}) {caveat}" for number, caveat in enumerate(caveats, start=1)]


def _list_test_names(results: Sequence[RowResult]) -> list[str]:
    return _deduplicate(name for result in results for metrics in result.metrics_by_seed.values() for name in metrics)


def _list_metrics(results: Sequence[RowResult]) -> list[str]:
    entries = [entry for test in _list_test_names(results) for result in results for entry in result.list_entries(test)]
    numeric_names = [name for entry in entries for name, value in entry.items() if _is_number(value)]
    return _deduplicate([*HEADLINE_METRICS, *numeric_names])


def _list_caveats(results: Sequence[RowResult]) -> list[str]:
    return _deduplicate(filter(None, (each.get_caveat(test) for each in results for test in _list_test_names(results))))


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _deduplicate(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(texts))
