"""The text files that describe datasets."""

import csv
from collections.abc import Iterator, Sequence
from pathlib import Path

from bank.errors import InputError

MAX_BYTES = 1 << 29
csv.field_size_limit(MAX_BYTES)  # the default of 128 KiB is less than one run-length mask


def read_lines(path: Path) -> list[str]:
    """Return the lines of a UTF-8 file, with their line ends."""
    if not path.is_file():
        raise InputError(f"{path}: no such file. Restore it from the dataset's download.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_BYTES >> 20} MiB. Split the dataset.")
    try:
        with path.open(encoding="utf-8-sig") as file:
            return file.readlines()
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text. Save it as UTF-8.") from error


def read_entries(path: Path) -> list[str]:
    """Return the trimmed lines of a list file that are not blank, with forward slashes."""
    return [line.strip().replace("\\", "/") for line in read_lines(path) if line.strip()]


def parse_rows(path: Path, lines: Sequence[str], delimiter: str, start: int = 0) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and trimmed cells of each row that is not blank, from `lines[start]` on."""
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells):
                yield start + reader.line_num, cells
    except csv.Error as error:
        raise InputError(f"{path}, line {start + reader.line_num}: {error}. Correct its quotes.") from error
