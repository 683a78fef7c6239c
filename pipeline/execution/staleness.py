"""Provenance records: writing one when a stage finishes, and checking them before a stage that is run by hand.

A record lies beside the artifacts and not inside them, so equal data gives equal bytes and reruns nothing downstream.
It holds only digests and import paths, because `dvc push` sends it. It covers nothing that `dvc.yaml` does not
declare, so `dvc repro` reruns every stage whose record is refused.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py
from pydantic import BaseModel, ValidationError

from bank.errors import InputError
from bank.storage.digests import hash_file
from bank.storage.hdf5 import get_text
from pipeline.common import paths
from pipeline.common.provenance import Provenance
from pipeline.common.tables import write_json
from pipeline.config.file import PARAMS, Params
from pipeline.execution.code_digests import hash_stage_code
from pipeline.execution.definitions import Stage, list_stages
from pipeline.execution.extension_sources import hash_extensions


class ProvenanceRecord(BaseModel):
    """The stored form of a `Provenance`, with the digests of the outputs that it describes."""

    stage: str
    params_digest: str
    file_params_digest: str  # of params.yaml without `--set`, so that later stages need not repeat the overrides
    input_digests: dict[str, str]
    import_paths: list[str]
    code_digest: str
    output_digests: dict[str, str]


def compute_provenance(stage: Stage, import_paths: Sequence[str]) -> Provenance:
    """Describe a run of `stage` on the files and the code as they are now. `import_paths` name its extensions."""
    code_digest = hash_stage_code(stage.name)
    if import_paths:
        code_digest = _hash_json([code_digest, hash_extensions(import_paths)])
    return Provenance(stage.section, stage.params, _hash_artifacts(stage.inputs), code_digest)


def write_record(stage: Stage, provenance: Provenance, file_params: Mapping[str, Any], import_paths: list[str]) -> None:
    """Record a finished run. `file_params` are the stage's values in `params.yaml` when the run started."""
    if stage.record_path is None:
        return
    record = ProvenanceRecord(
        stage=stage.name,
        params_digest=_hash_json(provenance.params),
        file_params_digest=_hash_json(file_params),
        input_digests=dict(provenance.input_digests),
        import_paths=import_paths,
        code_digest=provenance.code_digest,
        output_digests=_hash_outputs(stage),
    )
    write_json(stage.record_path, record.model_dump())


def require_fresh_inputs(stage: Stage, params: Params) -> None:
    """Refuse if an artifact that `stage` reads is stale, directly or through the artifacts that it was made from."""
    required_paths = _list_data_inputs(stage)
    upstream_stages: list[Stage] = []
    for candidate in reversed(list_stages(params)):
        if any(output.is_relative_to(path) for output in candidate.outputs for path in required_paths):
            upstream_stages.insert(0, candidate)
            required_paths += _list_data_inputs(candidate)
    for upstream_stage in upstream_stages:  # the earliest first, because it must be rerun first
        require_fresh_outputs(upstream_stage)


def require_fresh_outputs(stage: Stage) -> None:
    """Refuse unless the record of `stage` matches its outputs, parameters, inputs and code."""
    outputs = [path for path in stage.outputs if path != stage.record_path and path.exists()]
    if stage.record_path is None or not outputs:  # the stage that reads a missing file reports it
        return
    if cause := _find_stale_cause(stage, stage.record_path):
        raise InputError(f"{outputs[0]}: {cause}. Run `doan {stage.section}`, or `dvc repro`.")


def require_recorded_extensions(import_paths: Sequence[str]) -> None:
    """Refuse extensions that changed after `ingest-check`, since DVC would cache the model under their old digest."""
    if paths.EXTENSIONS.exists() and paths.EXTENSIONS.read_text().strip() != hash_extensions(import_paths):
        raise InputError(
            f"{paths.EXTENSIONS}: your own modules, or their import paths in {PARAMS}, changed after ingest-check "
            "recorded them. Run `dvc repro`, which skips the finished stages."
        )


def _find_stale_cause(stage: Stage, record_path: Path) -> str | None:
    try:
        record = ProvenanceRecord.model_validate_json(record_path.read_bytes())
    except (FileNotFoundError, ValidationError):
        return f"its provenance record {record_path} is missing or damaged"
    for name, digest in _hash_outputs(stage).items():
        if record.output_digests.get(name) != digest:
            return f"{Path(name).name} is not the file that {stage.section} last wrote"
    current = compute_provenance(stage, record.import_paths)
    if _hash_json(current.params) not in (record.params_digest, record.file_params_digest):
        return f"made with other {stage.section} settings than those of {PARAMS} and --set"
    for name, digest in current.input_digests.items():
        if record.input_digests.get(name) != digest:
            return f"made from another {stage.inputs[name].name}"
    if current.code_digest != record.code_digest:
        return f"made before a change to the code of {stage.section}"
    return None


def _list_data_inputs(stage: Stage) -> list[Path]:
    """Leave out the contact sheets, which only appear in the report."""
    return [path for path in stage.inputs.values() if not path.is_relative_to(paths.REPORTS)]


def _hash_outputs(stage: Stage) -> dict[str, str]:
    return _hash_artifacts({path.as_posix(): path for path in stage.outputs if path != stage.record_path})


def _hash_artifacts(named_paths: Mapping[str, Path]) -> dict[str, str]:
    """Digest the data files among `named_paths`. Only DVC tracks directories, which take too long to hash here."""
    digests = {}
    for name, path in named_paths.items():
        if not path.is_file() or path in (paths.NOTHING, paths.EXTENSIONS) or path.is_relative_to(paths.REPORTS):
            continue
        try:
            with h5py.File(path, "r") as file:
                digests[name] = get_text(file, "digest")
        except OSError:  # a checkpoint, or a damaged file
            digests[name] = hash_file(path)
    return digests


def _hash_json(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
