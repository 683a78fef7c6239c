"""Finding a table's header row, and the column that holds each field."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from bank.errors import InputError, format_list
from pipeline.datasets.inventory import Inventory
from pipeline.datasets.labels import SPLIT_NAMES, normalize_label, split_words
from pipeline.datasets.layouts.plausibility import is_camera_name
from pipeline.datasets.params import BoxFormat, Column

DELIMITERS = ",;\t|"
MAX_TITLE_LINES = 50
# Headings are compared without case, spaces and punctuation. Each field's are in order of preference.
HEADINGS: dict[Column, tuple[str, ...]] = {
    "path": ("path", "file", "filename", "filepath", "image", "imagepath", "imgpath", "imagename", "imagefile", "img"),
    "identity": ("identity", "person", "personid", "pid", "identityid"),
    "camera": ("camera", "cameraid", "camid", "cam", "cameraname"),
    "split": ("split", "subset", "partition"),
    "track": ("track", "trackid", "tracklet", "trackletid"),
    "box": ("box", "bbox", "boundingbox"),
    "frame": ("frame", "frameid", "framenumber", "frameindex"),
    "visibility": ("visibility",),
}
VAGUE_IDENTITY_HEADINGS = ("id", "label")  # used only if no heading of HEADINGS["identity"] is there
# A vague heading is not trusted beside one with any of these words, if the two columns group the rows differently.
IDENTITY_WORDS = {"global", "identity", "individual", "person", "pid", "reid", "subject"}
# A field that changes the result must not stay unread while a heading has one of these words.
RELATED_WORDS: dict[Column, set[str]] = {
    "camera": {"cam", "camera", "cameras", "cid", "cctv", "channel", "sensor", "view"},
    "split": {"split", "subset", "train", "training", "test", "query", "gallery"},
    "box": {"bb", "bbox", "box", "cx", "left", "rect", "roi", "x", "xc", "xcenter", "xmin", "xtl"},
}
# The normalised headings of a box's four columns, in the order of each format.
_LEFT, _TOP, _WIDTH, _HEIGHT = "left|x|x0|x1|xmin|minx|xtl", "top|y|y0|y1|ymin|miny|ytl", "w|width", "h|height"
BOX_HEADINGS: dict[BoxFormat, tuple[str, ...]] = {
    "xyxy": (_LEFT, _TOP, "right|x2|xmax|maxx|xbr", "bottom|y2|ymax|maxy|ybr"),
    "xywh": (_LEFT, _TOP, _WIDTH, _HEIGHT),
    "cxcywh": ("cx|xc|xcent(er|re)|cent(er|re)x", "cy|yc|ycent(er|re)|cent(er|re)y", _WIDTH, _HEIGHT),
}


class Header(NamedTuple):
    line_index: int
    delimiter: str
    headings: list[str]


def find_header(inventory: Inventory, lines: Sequence[str]) -> Header:
    """Return the first line and delimiter with the most known headings or, failing that, the most cells."""
    declared = [heading for heading in inventory.declaration.get("columns", {}).values() if heading]
    known = {*map(normalize_heading, declared), *VAGUE_IDENTITY_HEADINGS}.union(*HEADINGS.values())

    def rank_header(header: Header) -> tuple[int, int]:
        known_count = len(known.intersection(map(normalize_heading, header.headings)))
        return known_count, 0 if known_count > 1 else sum(map(bool, header.headings))

    candidates = [
        Header(index, delimiter, [cell.strip() for cell in row])
        for index, line in enumerate(lines[:MAX_TITLE_LINES])
        for delimiter in DELIMITERS
        for row in csv.reader([line], delimiter=delimiter, skipinitialspace=True)
    ]
    return max(candidates, key=rank_header, default=Header(0, ",", []))


def normalize_heading(heading: str) -> str:
    return "".join(split_words(heading))


def map_columns(inventory: Inventory, table: Path, headings: list[str], rows: list[list[str]]) -> dict[str, list[int]]:
    """Return the column indices of each field: one, or four for a box. Reports the other columns as excluded."""
    declared = inventory.declaration.get("columns", {})
    names = [normalize_heading(heading) for heading in headings]
    columns: dict[str, list[int]] = {}
    for field, heading in declared.items():
        if heading:
            parts = heading.split(",") if field == "box" and heading not in headings else [heading]
            columns[field] = [_find_declared_column(table, headings, part) for part in parts]

    for field, spellings in HEADINGS.items():
        is_only_metadata = field in ("frame", "visibility") and "box" not in columns
        if field in declared or is_only_metadata:
            continue
        candidates = [index for index in _find_columns(names, spellings) if [index] not in columns.values()]
        if field == "identity" and not candidates:
            candidates = _find_columns(names, VAGUE_IDENTITY_HEADINGS)
            value_count = len({row[candidates[0]] for row in rows}) if len(candidates) == 1 else 0
            if len(rows) > 2 and value_count in (1, len(rows)):
                quantity = "the same {!r}, like a class" if value_count == 1 else "its own {!r}, like a row number"
                problem = f"every row has {quantity.format(headings[candidates[0]])}"
                raise _make_choice_error(inventory, table, problem, field, headings)
            if candidates:
                candidates += [i for i, heading in enumerate(headings) if IDENTITY_WORDS & set(split_words(heading))]
        if len({_number_groups(rows, index) for index in candidates}) > 1:
            choices = [headings[index] for index in candidates]
            if len(set(choices)) < len(choices):
                raise InputError(f"{table}: two different columns are headed {choices[0]!r}. Rename one.")
            raise _make_choice_error(inventory, table, f"the {field} could be any of {choices}", field, choices)
        if candidates:
            columns[field] = candidates[:1]

    used = {index for indices in columns.values() for index in indices}
    unused = [index for index in range(len(headings)) if index not in used and any(row[index] for row in rows)]
    for required in ("path", "identity"):
        if required not in columns:
            problem = f"has no column headed {required}. If its first line is data, add the line path,identity above"
            raise _make_choice_error(inventory, table, problem, required, [headings[index] for index in unused])
    for index in unused:
        for field, words in RELATED_WORDS.items():
            holds_splits = field == "split" and all(row[index].lower() in {*SPLIT_NAMES, ""} for row in rows)
            holds_cameras = field == "camera" and all(map(is_camera_name, {row[index] for row in rows} - {""}))
            is_related = holds_splits or holds_cameras or words.intersection(split_words(headings[index]))
            if is_related and field not in columns and field not in declared:
                problem = f"the column {headings[index]!r} may hold the {field}"
                if field == "box" and len(rows[0][index].replace(",", " ").split()) < 4:
                    raise _make_box_error(inventory, table, problem, headings)
                raise _make_choice_error(inventory, table, problem, field, [headings[index], None])
        inventory.exclude(
            "column", f"{headings[index]!r} is not mapped to a field", 1, inventory.get_relative_name(table)
        )
    return columns


def _find_columns(names: list[str], spellings: Sequence[str]) -> list[int]:
    return [index for spelling in spellings for index, name in enumerate(names) if name == spelling]


def _find_declared_column(table: Path, headings: list[str], heading: str) -> int:
    exact = [index for index, name in enumerate(headings) if name == heading]
    indices = exact or _find_columns([normalize_heading(name) for name in headings], [normalize_heading(heading)])
    if len(indices) != 1:
        raise InputError(
            f"{table}: {len(indices)} columns are headed {heading!r}. Map the field to one of:{format_list(headings)}"
        )
    return indices[0]


def _number_groups(rows: list[list[str]], index: int) -> tuple[int, ...]:
    """Number a column's values by first appearance, so that columns which group the rows alike are equal."""
    numbers: dict[str, int] = {}
    return tuple(numbers.setdefault(normalize_label(row[index]), len(numbers)) for row in rows)


def _make_box_error(inventory: Inventory, table: Path, problem: str, headings: list[str]) -> InputError:
    """Offer the four columns of a box in the order of their format, which need not be their order in the table."""
    remedies = ""
    for box_format, expressions in BOX_HEADINGS.items():
        columns = [_find_coordinate_heading(headings, expression) for expression in expressions]
        if all(columns):
            remedies += inventory.format_remedy(columns={"box": ",".join(columns)}, box_format=box_format)
    remedies = remedies or " --column box=LEFT,TOP,WIDTH,HEIGHT"
    return InputError(
        f"{table}: {problem}. To crop the images, name its four columns:{remedies}\n"
        f"If they are already cropped:{inventory.format_remedy(columns={'box': None})}"
    )


def _find_coordinate_heading(headings: list[str], expression: str) -> str:
    """Return the heading that matches `expression`, or "". `bbox_width` is preferred to the image's `width`."""
    for prefix in ("(bb|bbox|box|rect|roi)", ""):
        for heading in headings:
            if re.fullmatch(f"{prefix}({expression})", normalize_heading(heading)):
                return heading
    return ""


def _make_choice_error(
    inventory: Inventory, table: Path, problem: str, field: str, choices: Sequence[str | None]
) -> InputError:
    remedies = "".join(inventory.format_remedy(columns={field: choice}) for choice in choices[:8] if choice != "")
    return InputError(
        f"{table}: {problem}. Say which column is the {field}:{remedies}\n"
        f"If the table does not describe this dataset, leave it out:{inventory.format_exclude_remedy([table])}"
    )
