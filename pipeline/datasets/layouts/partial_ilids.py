"""Partial-iLIDS, as `Probe` and `Gallery` with one numbered image of each identity."""

from pathlib import Path

from pipeline.datasets.inventory import Inventory
from pipeline.datasets.layouts.plausibility import MAX_PAIRED_GALLERY_RATIO
from pipeline.datasets.records import Manifest, Record


def matches_signature(inventory: Inventory, root: Path) -> bool:
    directories = _find_directories(inventory, root)
    if len(directories) != 2 or len(inventory.list_subdirectories(root)) != 2:
        return False
    query_count, gallery_count = (len(inventory.list_images(directory)) for directory in directories.values())
    return gallery_count <= MAX_PAIRED_GALLERY_RATIO * query_count and all(
        path.parent == directory and path.stem.isdecimal()
        for directory in directories.values()
        for path in inventory.list_images(directory)
    )


def read_manifest(inventory: Inventory, root: Path) -> Manifest:
    directories = _find_directories(inventory, root)
    records = [
        Record(path, path.stem, split=split)
        for split, directory in directories.items()
        for path in inventory.list_images(directory)
    ]
    return Manifest(root, "Partial-iLIDS", records, directories)


def _find_directories(inventory: Inventory, root: Path) -> dict[str, Path]:
    directories = {
        "query": inventory.find_subdirectory(root, "query", "probe"),
        "gallery": inventory.find_subdirectory(root, "gallery"),
    }
    return {split: directory for split, directory in directories.items() if directory}
