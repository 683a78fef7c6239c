"""LTCC, under its general protocol, which counts matches in the same outfit too."""

from pathlib import Path

from pipeline.datasets.inventory import Inventory
from pipeline.datasets.layouts.file_names import LTCC_NAME, read_file_names
from pipeline.datasets.records import Manifest

DIRECTORY_NAMES = {"train": "train", "query": "query", "gallery": "test"}


def matches_signature(inventory: Inventory, root: Path) -> bool:
    return all(
        any(path.parent.name == name and LTCC_NAME.match(path.name) for path in inventory.list_images(root / name))
        for name in ("query", "test")
    )


def read_manifest(inventory: Inventory, root: Path) -> Manifest:
    directories = {split: root / name for split, name in DIRECTORY_NAMES.items()}
    example = "001_2_c3_015833.png for person 1, outfit 2 and camera 3"
    records = []
    for split, directory in directories.items():
        records += read_file_names(inventory, inventory.list_images(directory), split, LTCC_NAME, example)
    return Manifest(root, "LTCC", records, directories, "general: the same and changed clothes")
