"""VeRi-776, whose identities are vehicles."""

from pathlib import Path

from pipeline.datasets.inventory import Inventory
from pipeline.datasets.layouts.market import read_market_names
from pipeline.datasets.records import Manifest

DIRECTORY_NAMES = {"train": "image_train", "query": "image_query", "gallery": "image_test"}


def matches_signature(inventory: Inventory, root: Path) -> bool:
    return bool(inventory.find_subdirectory(root, *DIRECTORY_NAMES.values()))


def read_manifest(inventory: Inventory, root: Path) -> Manifest:
    directories = {split: root / name for split, name in DIRECTORY_NAMES.items()}
    records = []
    for split, directory in directories.items():
        records += read_market_names(inventory, inventory.list_images(directory), split)
    return Manifest(root, "VeRi", records, directories)
