"""Small text outputs: what DVC reads as metrics and plots, and tables for the terminal."""

import csv
import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from bank.storage.atomic import write_atomically


def write_csv(path: Path, rows: Sequence[Mapping[str, float]]) -> None:
    with write_atomically(path) as temporary, temporary.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows({name: round(value, 5) for name, value in row.items()} for row in rows)


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=2) + "\n")


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 atomically, with the line endings that `text` has."""
    with write_atomically(path) as temporary:
        temporary.write_bytes(text.encode())


def format_table(rows: Sequence[Sequence[str]]) -> str:
    """Return lines with the first column aligned left, and the others right."""
    first_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ("  ".join([first.ljust(first_width), *map(str.rjust, others, widths)]) for first, *others in rows)
    return "\n".join(lines)
