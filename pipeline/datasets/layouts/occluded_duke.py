"""Occluded-Duke, as DukeMTMC-reID's directories and the three lists that define it."""

from pathlib import Path

from pipeline.datasets.inventory import Inventory
from pipeline.datasets.layouts.lists import select_listed_images
from pipeline.datasets.layouts.market import DIRECTORY_NAMES, read_market_names
from pipeline.datasets.records import Manifest
from pipeline.datasets.text import read_entries

LIST_NAMES = {split: f"{split}.list" for split in DIRECTORY_NAMES}


def matches_signature(inventory: Inventory, root: Path) -> bool:
    list_directories, duke_directories = _find_directories(inventory, root)
    return len(list_directories) == len(duke_directories) == 1


def read_manifest(inventory: Inventory, root: Path) -> Manifest:
    (list_directory,), (duke,) = _find_directories(inventory, root)
    gallery_directory = duke / DIRECTORY_NAMES["gallery"]
    records, duke_images = [], []
    for split, directory_name in DIRECTORY_NAMES.items():
        split_images = inventory.list_images(duke / directory_name)
        duke_images += split_images
        by_name = {path.name: path for path in split_images}
        list_path = list_directory / LIST_NAMES[split]
        names = sorted({entry.rpartition("/")[2] for entry in read_entries(list_path)})
        # Most queries of Occluded-Duke are gallery images of Duke.
        paths = [by_name.get(name) or gallery_directory / name for name in names]
        records += read_market_names(inventory, select_listed_images(inventory, paths, list_path), split)
    listed = {record.path for record in records}
    inventory.exclude_files((path for path in duke_images if path not in listed), "not in Occluded-Duke's lists")
    if not duke.is_relative_to(list_directory):
        inventory.exclude_files(inventory.list_images(list_directory), "in the repository of Occluded-Duke's lists")
    return Manifest(root, "Occluded-Duke", records)


def _find_directories(inventory: Inventory, root: Path) -> tuple[set[Path], list[Path]]:
    """Return the directories with lists and those with Duke's splits, among `root` and its children."""
    lists = [path for path in inventory.annotations if path.name in LIST_NAMES.values()]
    list_directories = {path.parent for path in lists if root in (path.parent, path.parent.parent)}
    candidates = [root, *inventory.list_subdirectories(root)]
    return list_directories, [c for c in candidates if inventory.find_subdirectory(c, DIRECTORY_NAMES["gallery"])]
