"""Digests of each stage's code, and `code.json`, in which a project without source files records them."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from pathlib import Path

from bank.errors import InputError
from bank.storage.digests import hash_file
from pipeline.execution.definitions import (
    CHECK_STAGE,
    SOURCE_ROOT,
    is_code_dependency,
    load_definitions,
    read_template,
)

CODE_RECORD = Path("code.json")


def list_untracked_modules() -> set[Path]:
    """Return the modules that `.dvcignore` excludes from every stage's code."""
    lines = read_template(".dvcignore").splitlines()
    return {SOURCE_ROOT / line.removeprefix("/") for line in lines if line.startswith("/")}


def list_source_files(stage_name: str) -> list[Path]:
    """Return the files that DVC hashes for the code dependencies of a stage."""
    files = set()
    for dependency in filter(is_code_dependency, load_definitions()[stage_name]["deps"]):
        path = SOURCE_ROOT / dependency
        files |= {path, *path.rglob("[!.]*")}
    tracked_files = files - list_untracked_modules()
    return sorted(path for path in tracked_files if path.is_file() and path.parent.name != "__pycache__")


def hash_named_files(files: Mapping[str, Path]) -> str:
    """SHA-256 of the names, in their order, and of the files' contents. The files' locations do not enter it."""
    digests = [(name, hash_file(path)) for name, path in files.items()]
    return hashlib.sha256(json.dumps(digests).encode()).hexdigest()


def hash_stage_code(stage_name: str) -> str:
    """Digest the installed code of a stage. For the check stage, which computes nothing, digest `dvc.yaml` itself."""
    if stage_name == CHECK_STAGE:
        return hashlib.sha256(read_template("dvc.yaml").encode()).hexdigest()
    return hash_named_files({path.relative_to(SOURCE_ROOT).as_posix(): path for path in list_source_files(stage_name)})


def require_recorded_code(stage_names: Iterable[str]) -> None:
    """Refuse installed code that differs from `code.json`, since DVC would file its outputs under the old digest."""
    if not CODE_RECORD.exists():  # in the checkout, DVC tracks the source files themselves
        return
    try:
        recorded = dict(json.loads(CODE_RECORD.read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"{CODE_RECORD}: not a JSON object. Rewrite it with `doan init --update`.") from error
    if changed := [name for name in stage_names if name in recorded and recorded[name] != hash_stage_code(name)]:
        raise InputError(
            f"{CODE_RECORD}: the installed code of {', '.join(changed)} differs from the code that this project "
            "records. Run `doan init --update` to adopt it, and `dvc repro` will rerun the stages that changed."
        )
