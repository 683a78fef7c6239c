"""The stage that starts every `dvc repro`. It checks what DVC cannot, and imports no model library."""

from pathlib import Path

from bank.errors import InputError, format_list
from pipeline.common import paths
from pipeline.common.tables import write_text
from pipeline.config.file import load_params
from pipeline.execution.code_digests import require_recorded_code
from pipeline.execution.definitions import load_definitions
from pipeline.execution.extension_sources import hash_extensions, list_extensions, make_project_importable
from pipeline.execution.locks import require_no_sweep

PLACEHOLDER_TEXT = "DVC has no optional dependencies. This file stands in for one that is not in use.\n"
STAGE_OUTPUTS: tuple[Path, ...] = (paths.BANK, paths.MODEL, paths.NOTHING)


def run_check() -> None:
    """Refuse changed code and missing inputs, then write the placeholders and the digest of the extensions."""
    require_no_sweep()
    require_recorded_code(load_definitions())
    params = load_params()
    input_paths = params.get_input_paths()
    missing = [f"{path} ({key})" for path, key in input_paths.items() if not (path in STAGE_OUTPUTS or path.exists())]
    if missing:  # DVC would stop at the first, with no remedy
        raise InputError(
            "These do not exist. Link each with `ln -s`, fetch it with `dvc import` or `dvc pull`, or correct its "
            f"parameter in params.yaml:{format_list(missing)}"
        )
    make_project_importable()
    write_text(paths.EXTENSIONS, hash_extensions(list_extensions(params.train)) + "\n")
    write_text(paths.NOTHING, PLACEHOLDER_TEXT)
    write_text(paths.ALSO_TRAIN / ".nothing", PLACEHOLDER_TEXT)
