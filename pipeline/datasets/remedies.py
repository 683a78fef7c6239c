"""Declarations, spelled as the command-line options that make them."""

import json
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pipeline.datasets.params import Declaration


def format_options(directory: Path, name: str, current: Declaration, changes: Mapping[str, Any]) -> str:
    """Return two indented lines that add `changes` to the `current` declaration: for `inspect`, and for `--set`."""
    declaration: dict[str, Any] = dict(current)
    for key, value in changes.items():
        if key == "exclude":
            value = [*declaration.get(key, []), *value]
        elif key == "columns":
            value = declaration.get(key, {}) | value
        declaration[key] = value
    inspect_command = shlex.join(["doan", "inspect", str(directory), *_list_inspect_options(declaration)])
    return f"\n  {inspect_command}\n    in a project: {format_set_options(name, declaration)}"


def format_set_options(name: str, declaration: Mapping[str, Any]) -> str:
    """Return the `--set` options that make `declaration`. The values are JSON, which is YAML too."""
    values = {key: json.dumps(value, ensure_ascii=False) for key, value in declaration.items()}
    return " ".join("--set " + shlex.quote(f"ingest.layouts.{name}.{key}={value}") for key, value in values.items())


def _list_inspect_options(declaration: Mapping[str, Any]) -> Iterator[str]:
    for key, value in declaration.items():
        option = {"columns": "--column", "classes": "--class"}.get(key, f"--{key.replace('_', '-')}")
        if isinstance(value, dict):
            value = [f"{field}={heading or ''}" for field, heading in value.items()]
        for item in value if isinstance(value, list) else [value]:
            yield from (option, str(item))
