"""Choosing the reader for a dataset."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from bank.errors import InputError, format_list
from pipeline.datasets.inventory import Inventory
from pipeline.datasets.layouts import (
    body_images,
    directories,
    ltcc,
    market,
    mars,
    mot,
    msmt,
    occluded_duke,
    p_duke,
    partial_ilids,
    pattern,
    prcc,
    table,
    veri,
)
from pipeline.datasets.records import Manifest

Signature = Callable[[Inventory, Path], bool]
ReadManifest = Callable[[Inventory, Path], Manifest]


class Reader(NamedTuple):
    matches_signature: Signature
    read_manifest: ReadManifest


# Within each group the first match is taken.
BENCHMARK_READERS = [
    Reader(module.matches_signature, module.read_manifest)
    for module in (occluded_duke, market, msmt, p_duke, body_images, veri, mars, prcc, mot)
]
QUERY_READERS = [
    Reader(ltcc.matches_signature, ltcc.read_manifest),
    Reader(partial_ilids.matches_signature, partial_ilids.read_manifest),
    Reader(directories.has_queries, directories.read_manifest),
]
SPLIT_READER = Reader(directories.matches_signature, directories.read_manifest)
MAX_ILLUSTRATIONS = 5


def read_layout(inventory: Inventory) -> Manifest:
    """Read the one dataset in the inventory. The manifest is not yet validated."""
    if not inventory.images:
        raise InputError(f"{inventory.directory}: has no images. Name the directory that holds the dataset.")
    found = find_explicit_layout(inventory) or _find_root(inventory, [SPLIT_READER])
    root, read_manifest = found or (_list_wrappers(inventory)[-1], directories.read_manifest)
    manifest = read_manifest(inventory, root)
    if any(read_manifest is reader.read_manifest for reader in BENCHMARK_READERS):
        _exclude_illustrations(inventory, root)
    return manifest


def find_explicit_layout(inventory: Inventory) -> tuple[Path, ReadManifest] | None:
    """Return the root and reader of a layout that is declared, or that plain photographs cannot have by chance."""
    if inventory.declaration.get("pattern"):
        return inventory.directory, pattern.read_manifest
    if declared_table := inventory.declaration.get("table"):
        return inventory.directory, partial(table.read_manifest, tables=[inventory.directory / declared_table])

    # A table overrides a benchmark that lies below it, and query directories that lie below or beside it.
    table_directories = None
    if found := _find_root(inventory, BENCHMARK_READERS):
        table_directories = list(found[0].parents)
    elif found := _find_root(inventory, QUERY_READERS):
        table_directories = [found[0], *found[0].parents]
    if tables := table.find_tables(inventory, table_directories):
        return inventory.directory, partial(table.read_manifest, tables=tables)
    return found


def _exclude_illustrations(inventory: Inventory, root: Path) -> None:
    """A benchmark's samples are all in subdirectories of `root`. A few images beside those belong to its readme."""
    directories = {root, *root.parents}
    images = [path for path in inventory.images if path.parent in directories]
    if len(images) <= MAX_ILLUSTRATIONS:
        inventory.exclude_files(images, "an illustration beside the dataset's directories")


def _list_wrappers(inventory: Inventory) -> list[Path]:
    """Return the dataset's directory, then each only child that has subdirectories, as archives unpack."""
    wrappers = [inventory.directory]
    while len(children := inventory.list_subdirectories(wrappers[-1])) == 1:
        if not inventory.list_subdirectories(children[0]):
            break
        wrappers.append(children[0])
    return wrappers


def _find_root(inventory: Inventory, readers: Sequence[Reader]) -> tuple[Path, ReadManifest] | None:
    """Search the wrappers, then the children of the innermost one."""
    wrappers = _list_wrappers(inventory)
    for candidates in [*([wrapper] for wrapper in wrappers), inventory.list_subdirectories(wrappers[-1])]:
        found = {}
        for root in candidates:
            if reader := next((reader for reader in readers if reader.matches_signature(inventory, root)), None):
                found[root] = reader.read_manifest
        if len(found) > 1:
            raise InputError(
                f"{inventory.directory}: holds several datasets. Name one of them, or give a --pattern that covers "
                f"them all:{format_list(list(found))}"
            )
        if found:
            return found.popitem()
    return None
