"""Score a trained model on each test set."""

import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from bank.errors import InputError
from bank.reader import Bank
from bank.storage.hdf5 import get_text
from doan.embedder import Embedder
from doan.evaluation.metrics import Scores
from pipeline.common import paths
from pipeline.common.chunks import drain_on_worker_ranks
from pipeline.common.tables import write_csv, write_json
from pipeline.formats.images import ImageSet
from pipeline.formats.occlusions import open_optional_bank
from pipeline.leaks.checks import TrainingFingerprints, check_bank
from pipeline.rendering.score_table import RERANKED_SUFFIX, format_score_table
from pipeline.stages.evaluate import robustness
from pipeline.stages.evaluate.evaluator import Evaluator, embed_test_set
from pipeline.stages.evaluate.params import EvaluateParams
from pipeline.stages.evaluate.report import REPORT_PATH, build_section, write_report

CMC_DIRECTORY, ROBUSTNESS_DIRECTORY = paths.REPORTS / "cmc", paths.REPORTS / "robustness"


def run(params: EvaluateParams, bank: str, tests: Mapping[str, Path], settings: str, device: str) -> None:
    """Write the metrics, the curves and the report. `settings` is YAML, and is only displayed in the report."""
    model_path = Path(params.model)
    test_sets = {name: ImageSet(path) for name, path in tests.items()}
    training_bank = open_optional_bank(bank) if model_path == paths.MODEL else None
    fingerprints = TrainingFingerprints.from_checkpoint(model_path)
    for name, test in test_sets.items():
        if not test.queries:
            raise InputError(f"{tests[name]}: holds no queries. Run `doan ingest`, or `dvc repro`.")
        fingerprints.check_test_set(name, test)
        if training_bank:  # its cut-outs reveal leaks that the checkpoint's thumbnails cannot
            check_bank(training_bank, name, test)
    robustness_bank = open_optional_bank(params.robustness)
    is_unseen = None if robustness_bank is None else _find_unseen_cutouts(robustness_bank, fingerprints)

    embedder = Embedder.load(model_path, device, params.precision)
    chunks = (chunk for name, test in test_sets.items() for chunk in embed_test_set(embedder, name, test))
    if drain_on_worker_ranks(chunks):
        return
    metrics: dict[str, dict[str, Any]] = {}
    tables: dict[Path, list[dict[str, float]]] = {}
    sections = []
    for name, test in test_sets.items():
        evaluator = Evaluator(embedder, name, test)
        metrics |= _build_metric_entries(evaluator, params)
        cmc = [{"rank": rank, "cmc": evaluator.scores.compute_cmc(rank)} for rank in range(1, params.max_rank + 1)]
        # Without a bank each curve still has its first point, because DVC warns about an empty directory.
        occlusion, blur = [_make_curve_point(0, evaluator.scores)], [_make_curve_point(0, evaluator.scores)]
        if robustness_bank is not None and is_unseen is not None:
            occlusion += _score_under_occlusion(evaluator, robustness_bank, is_unseen)
            blur += _score_under_blur(evaluator)
        tables[CMC_DIRECTORY / f"{name}.csv"] = cmc
        tables[ROBUSTNESS_DIRECTORY / f"{name}-occlusion.csv"] = occlusion
        tables[ROBUSTNESS_DIRECTORY / f"{name}-blur.csv"] = blur
        sections.append(build_section(evaluator, cmc, occlusion, blur, training_bank or robustness_bank))
        del evaluator  # otherwise two sets' embeddings would be in memory at once

    for directory in (CMC_DIRECTORY, ROBUSTNESS_DIRECTORY):  # removes the curves of other models and test sets
        shutil.rmtree(directory, ignore_errors=True)
    for path, rows in tables.items():
        write_csv(path, rows)
    write_report(model_path, metrics, sections, settings, training_bank)
    write_json(paths.METRICS, metrics)
    print(f"{format_score_table(metrics)}\nWrote {REPORT_PATH}")


def _build_metric_entries(evaluator: Evaluator, params: EvaluateParams) -> dict[str, dict[str, Any]]:
    """One test set's entries of metrics.json."""
    scores, test = evaluator.scores, evaluator.test
    notes = scores.get_caveat()
    if protocol := get_text(test.file, "protocol"):
        notes["queries"] = protocol
    entry: dict[str, Any] = scores.summarize() | scores.verification.summarize(params.false_match)
    if test.file.attrs.get("occluded_queries"):
        entry["visibility_auc"] = evaluator.compute_visibility_auc()
    entries = {evaluator.name: entry | notes}
    if params.rerank:
        entries[evaluator.name + RERANKED_SUFFIX] = {**evaluator.score_reranked().summarize(), **notes}
    return entries


def _find_unseen_cutouts(bank: Bank, fingerprints: TrainingFingerprints) -> np.ndarray:
    bank.verify()
    is_unseen = fingerprints.find_unseen_cutouts(bank)
    if not is_unseen.any():
        raise InputError(
            f"{bank.path}: the model was trained with cut-outs of all its photographs. Name another bank in "
            "evaluate.robustness, or raise fuse.held_out."
        )
    return is_unseen


def _score_under_occlusion(evaluator: Evaluator, bank: Bank, is_unseen: np.ndarray) -> Iterator[dict[str, float]]:
    for percent in robustness.OCCLUSION_PERCENTS:
        occluder = robustness.QueryOccluder(bank, is_unseen, percent)
        images = occluder.occlude_images(evaluator.iterate_query_images())
        scores = evaluator.score_altered_queries(images, f"{percent}% hidden")
        yield _make_curve_point(float(np.mean(occluder.hidden_percents)), scores)


def _score_under_blur(evaluator: Evaluator) -> Iterator[dict[str, float]]:
    for percent in robustness.BLUR_PERCENTS:
        images = (robustness.blur_horizontally(image, percent) for image in evaluator.iterate_query_images())
        yield _make_curve_point(percent, evaluator.score_altered_queries(images, f"{percent}% blur"))


def _make_curve_point(percent: float, scores: Scores) -> dict[str, float]:
    summary = scores.summarize()
    return {"percent": percent, **{name: summary[name] for name in ("rank1", "mAP", "mAP_low", "mAP_high")}}
