"""A CSV or TSV table with a row for each image or box."""

import math
import os
import re
import unicodedata
from pathlib import Path

from bank.errors import InputError, format_list
from doan.images import SUFFIXES
from pipeline.datasets.inventory import TABLE_SUFFIXES, Inventory
from pipeline.datasets.labels import MISSING, PERSON_LABELS, SPLIT_NAMES, normalize_label, parse_label, split_words
from pipeline.datasets.layouts.table_columns import HEADINGS, find_header, map_columns, normalize_heading
from pipeline.datasets.params import BoxFormat
from pipeline.datasets.records import UNSPLIT, Box, Manifest, Record
from pipeline.datasets.text import parse_rows, read_lines
from pipeline.datasets.validation import filter_by_visibility

MAX_COORDINATE = 1e9
CLASS_HEADINGS = ("class", "classname", "category", "categoryname", "label", "type", "classid", "categoryid")
FLAG_VALUES = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
OPPOSITE_SPLITS = {"train": "test", "test": "train", "val": "train", "query": "gallery", "gallery": "query"}
_ROUNDED_NUMBER = re.compile(r"\d[.,]\d+E\+\d+", re.IGNORECASE)
Row = dict[str, str]  # the cell of each mapped field


def find_tables(inventory: Inventory, directories: list[Path] | None) -> list[Path]:
    """Return the tables that refer to images, or else those that a failed export left empty.

    `directories` limits the search; None means the whole dataset.
    """
    tables, empty_tables = [], []
    for path in inventory.annotations:
        if path.suffix.lower() not in TABLE_SUFFIXES or (directories is not None and path.parent not in directories):
            continue
        try:
            lines = read_lines(path)
        except InputError as error:
            raise InputError(f"{error} Or leave it out:{inventory.format_exclude_remedy([path])}") from error
        if _refers_to_images(inventory, lines):
            tables.append(path)
        elif sum(bool(line.strip()) for line in lines) < 2:
            empty_tables.append(path)
    return tables or empty_tables


def read_manifest(inventory: Inventory, root: Path, tables: list[Path]) -> Manifest:
    table, *other_tables = tables
    if table not in inventory.annotations:
        raise InputError(f"{table}: no such table. Give the path of a .csv, .tsv or .txt file, from {root}.")
    if other_tables:
        choices = "".join(inventory.format_remedy(table=inventory.get_relative_name(path)) for path in tables[:8])
        raise InputError(f"{root}: has several tables of images. Join them, with a split column, or choose:{choices}")
    inventory.explained_paths.add(table)
    rows = _read_rows(inventory, table)
    locator = _ImageLocator(inventory, table, [row["path"] for row in rows.values()])
    box_format = _get_box_format(inventory, table, [row["box"] for row in rows.values() if "box" in row])

    records, faults = [], []
    for line_number, row in rows.items():
        try:
            record = _parse_row(row, locator.locate(row["path"]), box_format)
        except ValueError as error:
            faults.append(f"line {line_number}: {error}")
            continue
        if record.path not in inventory.explained_paths:
            records.append(record)
    if faults:
        hint = "\nA path leads from the table's directory to the image, and includes the file's suffix."
        raise InputError(f"Correct {table}:{format_list(faults)}{hint if locator.has_failed else ''}")

    listed = {record.path for record in records}
    inventory.exclude_files((path for path in inventory.images if path not in listed), f"not listed in {table.name}")
    records.sort(key=lambda record: (record.split, record.path, parse_label(record.identity), record.box or ()))
    if any(record.box for record in records):
        kept = filter_by_visibility(inventory, records)
        inventory.exclude_files(sorted(listed - {record.path for record in kept}), "has no box that is used")
        records = kept
    return Manifest(table.parent, "table", records)


def _refers_to_images(inventory: Inventory, lines: list[str]) -> bool:
    headings = find_header(inventory, lines).headings
    if set(HEADINGS["path"]).intersection(map(normalize_heading, headings)):
        return True
    cells = {cell.strip() for line in lines for cell in re.split(r"[,;\t|\"]", line)}
    if any(cell.lower().endswith(tuple(SUFFIXES)) for cell in cells):
        return True
    return 2 * len(cells.intersection(image.stem for image in inventory.images)) > len(inventory.images)


def _read_rows(inventory: Inventory, table: Path) -> dict[int, Row]:
    """Return the data rows by line number."""
    lines = read_lines(table)
    header_index, delimiter, headings = find_header(inventory, lines)
    title_count = sum(bool(line.strip(f"{delimiter} \n")) for line in lines[:header_index])
    inventory.exclude("row", "a title above the header", title_count, f"{table.name}, line 1")
    rows, overlong = {}, []
    for line_number, cells in parse_rows(table, lines, delimiter, header_index + 1):
        if cells == headings:
            inventory.exclude("row", "repeats the header", 1, f"{table.name}, line {line_number}")
        elif any(cells[len(headings) :]):
            overlong.append(f"line {line_number}: more cells than headings; quote a value that holds {delimiter!r}")
        else:
            rows[line_number] = cells + [""] * (len(headings) - len(cells))
    if overlong:
        raise InputError(f"Correct {table}:{format_list(overlong)}")
    if not rows:
        raise InputError(
            f"{table}: has no rows. Export it again, or leave it out:{inventory.format_exclude_remedy([table])}"
        )
    rows = _select_people(inventory, table, headings, rows)
    columns = map_columns(inventory, table, headings, list(rows.values()))
    for index in columns.get("split", []):
        _expand_split_flags(headings[index], index, list(rows.values()))
    return {
        line_number: {field: " ".join(cells[index] for index in indices) for field, indices in columns.items()}
        for line_number, cells in rows.items()
    }


def _select_people(
    inventory: Inventory, table: Path, headings: list[str], rows: dict[int, list[str]]
) -> dict[int, list[str]]:
    """Return the rows of the declared classes, or of people, if a column holds a detector's classes."""
    declared = {normalize_label(name) for name in inventory.declaration.get("classes", [])}
    kept_classes = declared or PERSON_LABELS
    names = [normalize_heading(heading) for heading in headings]
    for index in (names.index(name) for name in CLASS_HEADINGS if name in names):
        kept = {number: cells for number, cells in rows.items() if normalize_label(cells[index]) in kept_classes}
        if kept:
            for number in sorted(rows.keys() - kept.keys()):
                inventory.exclude("row", f"of class {rows[number][index]}", 1, f"{table.name}, line {number}")
            return kept
    if declared:
        raise InputError(f"{table}: no column headed class or category holds any of {sorted(declared)}. Add one.")
    return rows


def _expand_split_flags(heading: str, index: int, rows: list[list[str]]) -> None:
    """Overwrite the booleans of a column such as `is_train` with split names."""
    splits = {SPLIT_NAMES[word] for word in split_words(heading) if word in SPLIT_NAMES}
    if len(splits) == 1:
        (split,) = splits
        for cells in rows:
            if (flag := FLAG_VALUES.get(normalize_label(cells[index]))) is not None:
                cells[index] = split if flag else OPPOSITE_SPLITS[split]


class _ImageLocator:
    """Resolves a table's paths. They start at its directory, or at the parent where more of them exist.

    If none exists there, they start at the only directory of the dataset that has the first of them.
    """

    def __init__(self, inventory: Inventory, table: Path, names: list[str]) -> None:
        self._directory = inventory.directory
        self._real_directory = inventory.directory.resolve()
        images = [*inventory.images, *(path for path in inventory.explained_paths if path.suffix.lower() in SUFFIXES)]
        self._exact = {inventory.get_relative_name(image): image for image in images}
        # macOS and Linux can store the same name in different Unicode forms.
        self._normalized = {unicodedata.normalize("NFC", name): image for name, image in self._exact.items()}
        bases = list(table.relative_to(inventory.directory).parents)
        self._base = max(bases, key=lambda base: sum(self._join(base, name) in self._exact for name in names[:100]))
        if not any(self._join(self._base, name) in self._exact for name in names[:100]):
            ending = "/" + self._join(Path(), names[0])
            prefixes = [name.removesuffix(ending) for name in self._exact if name.endswith(ending)]
            self._base = Path(prefixes[0]) if len(prefixes) == 1 else self._base
        self.has_failed = False

    def locate(self, name: str) -> Path:
        if not name:
            raise ValueError("no path")
        relative_name = self._join(self._base, name)
        if relative_name.startswith("../"):
            self.has_failed = True
            raise ValueError(f"{name} lies outside {self._directory}, where DVC cannot see it change")
        image = self._exact.get(relative_name) or self._normalized.get(unicodedata.normalize("NFC", relative_name))
        if not image:
            self.has_failed = True
            raise ValueError(f"there is no image {self._directory / relative_name}")
        return image

    def _join(self, base: Path, name: str) -> str:
        path = Path(os.path.normpath(base / name.replace("\\", "/").replace("\0", "\ufffd")))
        if path.is_absolute():
            return os.path.relpath(path.parent.resolve() / path.name, self._real_directory)
        return path.as_posix()


def _parse_row(row: Row, path: Path, box_format: BoxFormat) -> Record:
    """Raises `ValueError` with a description of the first invalid cell."""
    if _ROUNDED_NUMBER.fullmatch(row["identity"]):
        raise ValueError(f"the identity {row['identity']} was rounded by a spreadsheet; export its column as text")
    split = UNSPLIT
    if "split" in row:
        split = SPLIT_NAMES.get(normalize_label(row["split"]), "")
        if not split:
            raise ValueError(f"the split {row['split']!r} is none of train, val, test, query, gallery")
    frame = parse_label(row.get("frame", MISSING))
    if frame and not (frame.isdecimal() and len(frame) < 19):
        raise ValueError(f"the frame {frame!r} is not a whole number")
    visibility = None
    if parse_label(row.get("visibility", MISSING)):
        numbers = _parse_numbers(row["visibility"])
        if len(numbers) != 1 or not 0 <= numbers[0] <= 1:
            raise ValueError(f"the visibility {row['visibility']!r} is not a number from 0 to 1, such as 0.5")
        visibility = numbers[0]
    box = _parse_box(row["box"], box_format) if "box" in row else None
    camera, track = row.get("camera", MISSING), row.get("track", MISSING)
    return Record(path, row["identity"], camera, track, int(frame) if frame else None, box, visibility, split)


def _parse_numbers(text: str) -> list[float]:
    """Return the numbers of `[1, 2.5]` or `1 2.5`, or none if any is invalid."""
    try:
        numbers = [float(part) for part in re.split(r"[\s,;]+", text.strip("[]() "))]
    except ValueError:
        return []
    return numbers if all(math.fabs(number) < MAX_COORDINATE for number in numbers) else []


def _parse_box(text: str, box_format: BoxFormat) -> Box | None:
    """A missing box stands for the whole image."""
    if not parse_label(text):
        return None
    numbers = _parse_numbers(text)
    if len(numbers) != 4:
        raise ValueError(f"the box {text!r} is not four numbers")
    left, top, right, bottom = numbers
    if box_format == "cxcywh":
        left, top = left - right / 2, top - bottom / 2
    if box_format != "xyxy":
        right, bottom = left + right, top + bottom
    left, top = max(0, left), max(0, top)
    if min(right - left, bottom - top) < 2:
        raise ValueError(f"the box {text!r} is under 2 pixels wide or high; boxes are in pixels, not fractions")
    return round(top), round(left), round(bottom), round(right)


def _get_box_format(inventory: Inventory, table: Path, cells: list[str]) -> BoxFormat:
    """Return the declared format, or xywh. Raises `InputError` if none is declared and the boxes could be corners."""
    if box_format := inventory.declaration.get("box_format"):
        return box_format
    boxes = [box for box in map(_parse_numbers, cells) if len(box) == 4]
    corner_count = sum(third > left and fourth > top for left, top, third, fourth in boxes)
    if boxes and corner_count >= 0.9 * len(boxes):
        choices = "".join(inventory.format_remedy(box_format=choice) for choice in ("xyxy", "xywh"))
        raise InputError(
            f"{table}: its boxes could be left, top, right, bottom (xyxy) or left, top, width, height (xywh). "
            f"Choose:{choices}\nIf the images are already cropped:{inventory.format_remedy(columns={'box': None})}"
        )
    return "xywh"
