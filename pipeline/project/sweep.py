"""Running the rows of a study over several seeds, as DVC experiments."""

import hashlib
import itertools
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from dulwich import porcelain
from dulwich.repo import Repo

from bank.errors import InputError
from bank.storage.hdf5 import get_text
from pipeline.common import paths
from pipeline.common.tables import write_text
from pipeline.config.file import PARAMS, Params, load_params, parse_yaml, read_yaml_text, render_params
from pipeline.execution.code_digests import CODE_RECORD, require_recorded_code
from pipeline.execution.definitions import load_definitions, resolve_stage
from pipeline.execution.extension_sources import make_project_importable
from pipeline.execution.locks import IN_SWEEP_VARIABLE, PARAMS_BEFORE_SWEEP, acquire_stage_lock, require_no_sweep
from pipeline.execution.staleness import require_fresh_inputs, require_fresh_outputs
from pipeline.formats.images import ImageSet
from pipeline.project.catalogue import Row, load_study
from pipeline.project.sweep_tables import Metrics, RowResult, format_summary, write_results

DVC_LOCK = Path("dvc.lock")
MAX_ROW_COUNT = 1000


def plan_rows(study_name: str | None, row_keys: Sequence[str], variations: Sequence[str]) -> dict[str, Row]:
    """Cross the rows of a study, or those in `row_keys`, with every combination of `section.key=A,B` variations."""
    study_rows = load_study(study_name).rows if study_name else {"": Row("", [])}
    if unknown_keys := [key for key in row_keys if key not in study_rows]:
        raise InputError(
            f"--row {unknown_keys[0]}: no such row. Name a study, and one of its rows: {', '.join(study_rows)}"
        )
    rows = {}
    for key in row_keys or study_rows:
        study_row = study_rows[key]
        for overrides in itertools.product(*map(_expand_variation, variations)):
            title = ", ".join(filter(None, [study_row.title, *overrides])) or "as it is"
            name = "-".join(filter(None, [key, *overrides]))
            rows[name] = Row(title, [*study_row.set, *overrides], study_row.paper)
            if len(rows) > MAX_ROW_COUNT:
                raise InputError(f"--vary makes more than {MAX_ROW_COUNT:,} combinations. Give fewer values.")
    return rows


def run_sweep(name: str, rows: Mapping[str, Row], seed_count: int) -> None:
    """Run each row with each seed, write and print the tables, and leave the project as it was."""
    require_no_sweep()
    require_recorded_code(load_definitions())
    experiments = _plan_experiments(rows, seed_count)
    _require_cached_model()
    _ensure_git_commit()
    make_project_importable()
    # Prepared here and not in the first experiment, so that the project keeps the result.
    _run_dvc("repro", "ingest-test", "fuse", "blur")
    results = {key: RowResult(row, {}) for key, row in rows.items()}
    with acquire_stage_lock("sweep"), _restore_project_on_exit():
        for number, ((key, seed), params) in enumerate(experiments.items(), start=1):
            print(f"\nExperiment {number} of {len(experiments)}: {rows[key].title}, seed {seed}", flush=True)
            results[key].metrics_by_seed[seed] = _run_experiment(f"{name}-{key}-seed{seed}", params)
        row_results, benchmarks = list(results.values()), _choose_paper_benchmarks(rows)
        written_paths = write_results(name, row_results, benchmarks)
    print(f"\nWrote {', '.join(map(str, written_paths))}\n\n{format_summary(row_results, benchmarks)}")


def _expand_variation(variation: str) -> list[str]:
    key, _, text = variation.partition("=")
    values = parse_yaml(f"[{text}]", f"--vary {variation}")
    if not values:
        raise InputError(f"--vary {variation}: write it as section.key=value,value.")
    return [f"{key}={json.dumps(value, default=str, ensure_ascii=False)}" for value in values]


def _plan_experiments(rows: Mapping[str, Row], seed_count: int) -> dict[tuple[str, int], Params]:
    """Validate the settings of every (row key, seed), and refuse those that could only repeat another's scores."""
    first_seed = load_params().train.seed
    experiments = {
        (key, seed): load_params(overrides=[*row.set, f"train.seed={seed}"])
        for seed in range(first_seed, first_seed + seed_count)
        for key, row in rows.items()
    }
    keys_by_settings: dict[str, str] = {}
    for key in rows:
        params = experiments[key, first_seed]
        if not params.ingest.train or Path(params.evaluate.model) != paths.MODEL:
            raise InputError(
                f"A sweep scores the models that it trains. Set ingest.train, and evaluate.model to {paths.MODEL}."
            )
        other_key = keys_by_settings.setdefault(params.model_dump_json(exclude={"launch"}), key)
        if other_key != key:
            raise InputError(
                f"Rows {other_key} and {key} have the same settings, apart from `launch` and the seed, which --seeds "
                "sets. Start from a project that has everything they vary."
            )
    return experiments


def _run_experiment(name: str, params: Params) -> Metrics:
    """Run in the workspace, since queued and temporary experiments do not see the links in data/."""
    write_text(PARAMS, render_params(params))
    used_names = _run_dvc("exp", "list", "--name-only", capture_output=True).split()
    stem = re.sub(r"[^A-Za-z0-9]+", "-", name)[-100:].strip("-")
    candidates = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    experiment_name = next(candidate for candidate in candidates if candidate not in used_names)
    _run_dvc("exp", "run", "--name", experiment_name)
    evaluate_stage = resolve_stage("evaluate", params)
    try:  # DVC skips a frozen stage, whatever has changed
        require_fresh_inputs(evaluate_stage, params)
        require_fresh_outputs(evaluate_stage)
    except InputError as error:
        if experiment_name in _run_dvc("exp", "list", "--name-only", capture_output=True).split():
            _run_dvc("exp", "remove", experiment_name)
        raise InputError(
            f"{experiment_name} was discarded, because DVC skipped a stale stage. Undo `dvc freeze` with "
            f"`dvc unfreeze`, or `dvc commit` with `dvc repro --force STAGE`.\n{error}"
        ) from error
    metrics: Metrics = json.loads(paths.METRICS.read_bytes())
    return metrics


def _choose_paper_benchmarks(rows: Mapping[str, Row]) -> list[str]:
    """Return the benchmarks with published scores that the project tests on or, if there is none, the first."""
    published = list(dict.fromkeys(benchmark for row in rows.values() for benchmark in row.paper))
    tested = [get_text(ImageSet(path).file, "benchmark") for path in paths.TESTS.glob("*.h5")]
    return [benchmark for benchmark in published if benchmark in tested] or published[:1]


def _require_cached_model() -> None:
    """Each experiment replaces the model, and only one that DVC made can be restored."""
    if not paths.MODEL.exists():
        return
    with paths.MODEL.open("rb") as file:
        md5 = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
    if not DVC_LOCK.exists() or md5.encode() not in DVC_LOCK.read_bytes():
        raise InputError(f"{paths.MODEL}: not made by `dvc repro`, so the sweep would destroy it. Move it first.")


def _ensure_git_commit() -> None:
    """DVC stores experiments under a commit, so a new repository gets its first."""
    with Repo.discover() as repository:
        if b"HEAD" in repository.get_refs():
            return
        names = (PARAMS, "dvc.yaml", CODE_RECORD, ".gitignore", ".dvcignore", ".dvc/config", ".dvc/.gitignore")
        porcelain.add(repository, [Path(name).absolute() for name in names if Path(name).exists()])
        porcelain.commit(repository, b"Start the project")
    print("Made the repository's first Git commit, which DVC's experiments need")


@contextmanager
def _restore_project_on_exit() -> Iterator[None]:
    saved_texts = {path: read_yaml_text(path) for path in (PARAMS, DVC_LOCK)}
    write_text(PARAMS_BEFORE_SWEEP, saved_texts[PARAMS])
    try:
        yield
    finally:
        for path, text in saved_texts.items():
            write_text(path, text)
        PARAMS_BEFORE_SWEEP.unlink(missing_ok=True)
        # The last experiment's outputs are in DVC's cache, and must not be taken for the project's own.
        _run_dvc("checkout", "--quiet", "--force", "--allow-missing", "dvc.yaml")


def _run_dvc(*arguments: str, capture_output: bool = False) -> str:
    command = [sys.executable, "-m", "dvc", *arguments]
    environment = os.environ | {IN_SWEEP_VARIABLE: "1"}
    with psutil.Popen(command, stdout=subprocess.PIPE if capture_output else None, text=True, env=environment) as dvc:
        try:
            output = dvc.communicate()[0]
        except BaseException:  # DVC forwards no signal, and its stage must not outlive the sweep
            _terminate_process_tree(dvc)
            raise
    if dvc.returncode:
        raise InputError(
            f"`dvc {' '.join(arguments)}` failed, as shown above. Correct that and run the sweep again: "
            "finished experiments come from DVC's cache."
        )
    return output or ""


def _terminate_process_tree(root: psutil.Process) -> None:
    with suppress(psutil.NoSuchProcess):
        processes = [*root.children(recursive=True), root]
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.terminate()
        psutil.wait_procs(processes, timeout=30)
