"""Running one stage: its parameters, the checks that it may run, its processes, its lock and its record."""

import importlib
import os
from collections.abc import Sequence
from contextlib import ExitStack

from bank.errors import InputError
from pipeline.common.provenance import Provenance
from pipeline.config.file import load_params
from pipeline.execution.code_digests import require_recorded_code
from pipeline.execution.definitions import resolve_stage
from pipeline.execution.extension_sources import list_extensions, make_project_importable
from pipeline.execution.invocation import Invocation
from pipeline.execution.locks import acquire_stage_lock, get_project_id, require_no_sweep
from pipeline.execution.staleness import (
    compute_provenance,
    require_fresh_inputs,
    require_recorded_extensions,
    write_record,
)


def run_stage(
    name: str,
    overrides: Sequence[str] = (),
    item: str | None = None,
    device: str | None = None,
    worker_count: int | None = None,
) -> None:
    """Run the stage `name` of `dvc.yaml`, or its `foreach` item. With a `device`, it runs as `launch` says."""
    require_no_sweep()
    require_recorded_code([name])
    params = load_params(overrides=overrides)
    file_params = resolve_stage(name, load_params(), item).params
    stage = resolve_stage(name, params, item)
    make_project_importable()
    import_paths = list_extensions(params.train) if stage.uses_extensions else []
    # DVC has made its own decision about the inputs, which includes the user's `dvc commit` and `frozen`.
    if "DVC_STAGE" not in os.environ:
        require_fresh_inputs(stage, params)
    elif stage.name == "train":
        require_recorded_extensions(import_paths)
    provenance = compute_provenance(stage, import_paths)

    with ExitStack() as stack:
        is_main_process = True
        if device:
            from pipeline.execution.launch import launch_processes

            rendezvous_id = make_rendezvous_id(provenance)
            is_main_process = stack.enter_context(launch_processes(params.launch, device, rendezvous_id))
        if is_main_process:
            stack.enter_context(acquire_stage_lock(stage.section))
        if stage.uses_extensions:
            from doan.model.backbone import register_backbone

            register_backbone(params.train.model.backbone)
        entry = importlib.import_module(f"pipeline.stages.{stage.section}.entry")
        entry.run(Invocation(stage, params, provenance, device or "cpu", worker_count))
        if is_main_process:
            write_record(stage, provenance, file_params, import_paths)


def run_ingest(overrides: Sequence[str], only_training: bool, only_test_name: str | None) -> None:
    """Run DVC's `ingest` and `ingest-test` stages: those selected, or all if none is."""
    params = load_params(overrides=overrides).ingest
    if only_test_name is not None and only_test_name not in params.tests:
        raise InputError(f"{only_test_name}: not named in ingest.tests. Choose one of: {', '.join(params.tests)}.")
    run_all = not (only_training or only_test_name)
    if only_training or (run_all and params.train):
        run_stage("ingest", overrides)
    for test_name in params.tests:
        if run_all or test_name == only_test_name:
            run_stage("ingest-test", overrides, test_name)


def make_rendezvous_id(provenance: Provenance) -> str:
    """Return an ID that nodes share only if they run one stage of one project, with equal settings, inputs and code."""
    return f"{provenance.stage}-{provenance.compute_digest(get_project_id())}"
