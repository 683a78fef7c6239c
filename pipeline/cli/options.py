"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from bank.errors import InputError

Device = Annotated[str, typer.Option(envvar="DOAN_DEVICE", help="auto, cpu, cuda or cuda:N.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Output = Annotated[Path, typer.Option("--output", "-o", help="The file to write.")]
Force = Annotated[bool, typer.Option("--force", help="Replace the output if it exists.")]


def check_output(path: Path, replace: bool, suffix: str = "") -> None:
    """Refuse, before any work, a name that would destroy another file."""
    if suffix and path.suffix.lower() != suffix:
        raise InputError(f"{path}: give the output a name that ends in {suffix}.")
    if path.exists() and not replace:
        raise InputError(f"{path} exists. Choose another name, or pass --force to replace it.")
