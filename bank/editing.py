"""Merging, filtering and describing banks. A bank is never changed in place."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from bank.deduplication import drop_duplicates
from bank.errors import InputError, format_list
from bank.reader import Bank
from bank.records import Occluder
from bank.schema import FORMAT
from bank.writer import write_bank


@dataclass(frozen=True)
class Selection:
    """Which cut-outs to keep. Sizes are of the longer side, in pixels."""

    classes: Collection[str] = ()  # empty keeps every class
    excluded_classes: Collection[str] = ()
    min_score: float = 0.0
    min_size: int = 0
    max_size: int | None = None


def merge_banks(path: Path, banks: Sequence[Bank], tolerance: float, extra: Iterable[Occluder] = ()) -> None:
    """Write the cut-outs of `banks` and then `extra`, without duplicates. See `drop_duplicates` for `tolerance`."""
    for bank in banks:
        bank.verify()  # otherwise corrupted contents would get a new, valid digest
    inputs = {f"bank {number}": bank.digest for number, bank in enumerate(banks, start=1)}
    write_bank(path, drop_duplicates(chain(*banks, extra), tolerance), inputs)


def filter_bank(path: Path, bank: Bank, selection: Selection) -> None:
    """Write the selected cut-outs. Source photographs that none of them uses are not recorded."""
    bank.verify()
    if unknown_classes := sorted(set(selection.classes) - set(bank.labels)):
        raise InputError(
            f"{bank.path}: has no {', '.join(unknown_classes)}. Choose from:{format_list(sorted(set(bank.labels)))}"
        )
    longer_sides = bank.cutouts.sizes.max(1)
    classes = set(selection.classes or bank.labels) - set(selection.excluded_classes)
    is_kept = (bank.scores >= np.float32(selection.min_score)) & (longer_sides >= selection.min_size)
    is_kept &= np.isin(bank.labels, list(classes))
    if selection.max_size is not None:
        is_kept &= longer_sides <= selection.max_size
    write_bank(path, (bank[index] for index in np.flatnonzero(is_kept).tolist()), {"bank 1": bank.digest})


def describe_bank(bank: Bank) -> dict[str, Any]:
    """A JSON-serialisable summary. It reads no pixels."""
    return {
        "format": FORMAT.name,
        "version": bank.version,
        "digest": bank.digest,
        "occluders": len(bank),
        "classes": dict(Counter(bank.labels).most_common()),
        "photographs": len(bank.sources),
        "origins": [asdict(origin) for origin in bank.origins],
    }
