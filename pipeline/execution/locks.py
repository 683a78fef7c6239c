"""Keeping runs in one project directory apart."""

import os
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from bank.errors import InputError
from pipeline.common.tables import write_text
from pipeline.config.file import PARAMS

PARAMS_BEFORE_SWEEP = Path("params.before-sweep.yaml")
IN_SWEEP_VARIABLE = "DOAN_IN_SWEEP"
LOCK_DIRECTORY = Path(".dvc/tmp/doan")


@contextmanager
def acquire_stage_lock(name: str) -> Iterator[None]:
    """Refuse to run beside another `name` in this project. The lock is released when its process ends or is killed."""
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(LOCK_DIRECTORY / name, timeout=0))
        except Timeout as error:
            raise InputError(f"{Path.cwd()}: {name} is already running here. Wait for it, or stop it.") from error
        yield


def require_no_sweep() -> None:
    """Refuse to run while `params.yaml` holds a sweep's settings, unless that sweep started this process."""
    if PARAMS_BEFORE_SWEEP.exists() and IN_SWEEP_VARIABLE not in os.environ:
        raise InputError(
            f"{PARAMS} holds a sweep's settings. Wait for the sweep or, if it was killed, restore yours with: "
            f"mv {PARAMS_BEFORE_SWEEP} {PARAMS}"
        )


def get_project_id() -> str:
    """Return a random ID, created on first use. Nodes agree on it wherever each has mounted the project."""
    path = LOCK_DIRECTORY / "project-id"
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            write_text(path, uuid.uuid4().hex)
        return path.read_text()
