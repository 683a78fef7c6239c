"""Scores as a table for the terminal."""

from collections.abc import Iterator, Mapping
from typing import Any

from pipeline.common.tables import format_table

RERANKED_SUFFIX = "+rerank"  # ends the name of re-ranked scores; no test set's name has a plus
METRIC_NAMES = ("rank1", "rank3", "rank5", "rank10", "mAP", "mINP")
METRICS_WITH_INTERVAL = ("rank1", "mAP")


def format_score_table(metrics: Mapping[str, Mapping[str, Any]]) -> str:
    """A header, one row for each entry of `metrics`, and then each entry's threshold and caveat."""
    headings = [f"{metric} (95%)" if metric in METRICS_WITH_INTERVAL else metric for metric in METRIC_NAMES]
    rows = [["", *headings, "queries"]]
    for name, entry in metrics.items():
        label = f"{name} ({entry['queries']})" if "queries" in entry else name
        rows.append([label, *(_format_metric(entry, metric) for metric in METRIC_NAMES), str(entry["scored_queries"])])
    notes = [f"{name}: {note}" for name, entry in metrics.items() for note in _format_notes(entry)]
    return "\n".join([format_table(rows), *notes])


def _format_metric(entry: Mapping[str, Any], metric: str) -> str:
    if metric in METRICS_WITH_INTERVAL:
        return f"{entry[metric]:.1f} ({entry[f'{metric}_low']:.1f}-{entry[f'{metric}_high']:.1f})"
    return f"{entry[metric]:.1f}"


def _format_notes(entry: Mapping[str, Any]) -> Iterator[str]:
    if "threshold" in entry:
        yield (
            f"distances under {entry['threshold']:.4f} give {entry['true_match']:.1f}% true matches and "
            f"{entry['false_match']:.2g}% false; ROC area {entry['roc_auc']:.1f}%, equal error rate {entry['eer']:.1f}%"
        )
    if "visibility_auc" in entry:
        yield f"estimated visibility separates queries from the gallery with ROC area {entry['visibility_auc']:.3f}"
    if "caveat" in entry:
        yield f"caveat: {entry['caveat']}"
