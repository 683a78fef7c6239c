"""A sequence's `gt/gt.txt`, as MOTChallenge, CVAT and trackers write it."""

import math
from array import array
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bank.errors import InputError, format_list
from pipeline.datasets.inventory import Inventory
from pipeline.datasets.labels import PERSON_LABELS, normalize_label, parse_label
from pipeline.datasets.text import parse_rows, read_lines

FRAME, TRACK, LEFT, TOP, WIDTH, HEIGHT, CONFIDENCE, CLASS, VISIBILITY = range(9)
REQUIRED_COLUMN_COUNT = 6
COLUMN_COUNT = 9
MAX_VALUE = 1e9
UNKNOWN = -1  # in the optional columns
MOT_PEDESTRIAN, COCO_PERSON, COCO_CLASS_COUNT = 1, 0, 80


class Annotations(NamedTuple):
    rows: np.ndarray  # float64 (N, 9), in order of frame and track; LEFT and TOP count from 0
    first_frame: int  # of the whole file, whatever the class


def read_annotations(inventory: Inventory, path: Path) -> Annotations:
    """Return the boxes of tracked people, and report the other rows as excluded."""
    name = inventory.get_relative_name(path)
    parsed, column_count = _parse_file(inventory, path)
    rows = np.unique(parsed, axis=0)
    inventory.exclude("row", "repeats an earlier row", len(parsed) - len(rows), name)
    first_frame = int(rows[0, FRAME])

    # Ground truth has a flag in the seventh column, and a tracker writes its confidence there.
    has_scores = bool(np.isin(rows[:, CONFIDENCE], (0, 1, UNKNOWN)).mean() < 0.5)
    if column_count > COLUMN_COUNT:  # 2D MOT 2015 has world coordinates after the flag
        rows[:, VISIBILITY] = UNKNOWN
        if not np.isin(rows[:, CLASS], range(UNKNOWN, COCO_CLASS_COUNT)).all():
            rows[:, CLASS] = UNKNOWN
        inventory.exclude("column", "world coordinates, or a tracker's own values", column_count - 7, name)
    _validate_visibility(inventory, path, rows, from_tracker=has_scores or COCO_PERSON in rows[:, CLASS])

    labels_path = path.with_name("labels.txt")
    is_cvat = labels_path in inventory.annotations
    labels = [line.strip() for line in read_lines(labels_path)] if is_cvat else []
    if inventory.declaration.get("box_format") == "xyxy":
        rows[:, [WIDTH, HEIGHT]] -= rows[:, [LEFT, TOP]]
    elif inventory.declaration.get("box_format") == "cxcywh":
        rows[:, [LEFT, TOP]] -= rows[:, [WIDTH, HEIGHT]] / 2
    if not is_cvat:
        rows[:, [LEFT, TOP]] -= 1  # MOTChallenge counts pixels from 1, and CVAT from 0
    kept_classes = _choose_classes(inventory, path, rows, labels, has_scores)

    exclusions = {
        "untracked (its ID is negative)": rows[:, TRACK] < 0,
        "marked as ignored": rows[:, CONFIDENCE] == 0,
    }
    for number in sorted(set(rows[:, CLASS].tolist()) - {*kept_classes, UNKNOWN}):
        label = labels[int(number) - 1] if 1 <= number <= len(labels) else f"{number:g}"
        exclusions[f"of class {label}"] = rows[:, CLASS] == number
    is_kept = np.ones(len(rows), bool)
    for reason, is_excluded in exclusions.items():
        inventory.exclude("row", reason, int((is_kept & is_excluded).sum()), name)
        is_kept &= ~is_excluded
    return Annotations(rows[is_kept], first_frame)


def _parse_file(inventory: Inventory, path: Path) -> tuple[np.ndarray, int]:
    """Return the rows (N, 9), padded with `UNKNOWN`, and the usual number of columns."""
    lines = read_lines(path)
    sample = "".join(lines[-20:])
    delimiter = max(";\t,", key=sample.count) if any(mark in sample for mark in ";\t,") else " "
    values, faults = array("d"), []
    line_numbers: dict[int, int] = {}  # of the first row with each number of columns
    column_counts: Counter[int] = Counter()
    for line_number, cells in parse_rows(path, lines, delimiter):
        while not cells[-1]:
            cells.pop()
        numbers = [_parse_number(cell, is_optional=index >= REQUIRED_COLUMN_COUNT) for index, cell in enumerate(cells)]
        if not values and not any(map(math.isfinite, numbers[:REQUIRED_COLUMN_COUNT])):
            inventory.exclude("row", "a title or header", 1, f"{inventory.get_relative_name(path)}, line {line_number}")
        elif len(numbers) < REQUIRED_COLUMN_COUNT or not _are_valid(numbers):
            faults.append(f"line {line_number}: {delimiter.join(cells)[:80]}")
        else:
            column_counts[len(numbers)] += 1
            line_numbers.setdefault(len(numbers), line_number)
            values.extend((numbers + [UNKNOWN] * COLUMN_COUNT)[:COLUMN_COUNT])
    if faults or not values:
        raise InputError(
            f"{path}: each line must be numbers that start frame,id,left,top,width,height, with a point as the "
            f"decimal mark. Correct it.{format_list(faults, 5)}"
        )
    usual_count, widest_count = column_counts.most_common(1)[0][0], max(column_counts)
    has_both_forms = widest_count > COLUMN_COUNT and (usual_count <= COLUMN_COUNT or COLUMN_COUNT in column_counts)
    if has_both_forms:
        other_count = usual_count if usual_count <= COLUMN_COUNT else COLUMN_COUNT
        raise InputError(
            f"{path}: line {line_numbers[widest_count]} has {widest_count} columns, and line "
            f"{line_numbers[other_count]} has {other_count}. Give every line the same columns."
        )
    return np.array(values).reshape(-1, COLUMN_COUNT), widest_count


def _parse_number(cell: str, is_optional: bool) -> float:
    """Return NaN for an invalid cell."""
    try:
        number = float(cell)
    except ValueError:
        number = math.nan
    return UNKNOWN if math.isnan(number) and is_optional and not parse_label(cell) else number


def _are_valid(numbers: list[float]) -> bool:
    in_range = all(abs(number) <= MAX_VALUE for number in numbers)
    return in_range and numbers[FRAME] >= 0 and numbers[FRAME].is_integer() and numbers[TRACK].is_integer()


def _validate_visibility(inventory: Inventory, path: Path, rows: np.ndarray, from_tracker: bool) -> None:
    """Overwrite the ninth column with `UNKNOWN` where it is not a visibility."""
    visibility = rows[:, VISIBILITY]
    columns = inventory.declaration.get("columns", {})
    is_declared_absent = "visibility" in columns and not columns["visibility"]
    is_detection_index = from_tracker and (visibility % 1 == 0).all()
    if (is_declared_absent or is_detection_index) and (visibility != UNKNOWN).any():
        inventory.exclude("column", "the ninth, which is not a visibility", 1, inventory.get_relative_name(path))
        visibility[:] = UNKNOWN
    if visibility.max() > 1:
        frame, track = rows[visibility.argmax(), [FRAME, TRACK]]
        remedy = inventory.format_remedy(columns={"visibility": None})
        raise InputError(
            f"{path}: the visibility of track {track:.0f} in frame {frame:.0f} is {visibility.max():g}, not 0 to 1. "
            f"Correct it or, if the ninth column is something else:{remedy}"
        )


def _choose_classes(
    inventory: Inventory, path: Path, rows: np.ndarray, labels: list[str], has_scores: bool
) -> set[float]:
    """Return the class numbers of people. With CVAT's `labels`, a class is a line number from 1."""
    present = set(rows[:, CLASS].tolist()) - {UNKNOWN}
    declared = {normalize_label(name) for name in inventory.declaration.get("classes", [])}
    by_label = {n for n, label in enumerate(labels, 1) if normalize_label(label) in (declared or PERSON_LABELS)}
    if declared:
        return {*by_label, *(float(name) for name in declared if name.isdecimal())}
    if by_label or not present:
        return set(by_label)
    if not labels:
        if COCO_PERSON in present and (has_scores or MOT_PEDESTRIAN not in present):
            return {COCO_PERSON}
        if MOT_PEDESTRIAN in present and COCO_PERSON not in present:
            return {MOT_PEDESTRIAN}
    choices = [label for label in labels if label] or [f"{number:g}" for number in sorted(present)]
    remedies = "".join(inventory.format_remedy(classes=[choice]) for choice in choices[:8])
    raise InputError(
        f"{path}: cannot tell which of its classes are people. Choose, or leave the sequence out:{remedies}"
    )
