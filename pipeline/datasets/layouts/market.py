"""Market-1501 and DukeMTMC-reID, and the many datasets that copy their directories."""

from pathlib import Path

from pipeline.datasets.inventory import Inventory
from pipeline.datasets.layouts.directories import read_split_directories
from pipeline.datasets.layouts.file_names import MARKET_NAME, read_file_names
from pipeline.datasets.records import Manifest, Record

DIRECTORY_NAMES = {"train": "bounding_box_train", "query": "query", "gallery": "bounding_box_test"}
UNUSED_DIRECTORIES = {
    "gt_bbox": "Market-1501's hand-drawn boxes, which the single-query protocol does not use",
    "gt_query": "Market-1501's ground truth for its own evaluation code",
    "pytorch": "a rearranged copy of the same images",
}


def matches_signature(inventory: Inventory, root: Path) -> bool:
    return bool(inventory.find_subdirectory(root, DIRECTORY_NAMES["train"], DIRECTORY_NAMES["gallery"]))


def read_manifest(inventory: Inventory, root: Path) -> Manifest:
    for name, reason in UNUSED_DIRECTORIES.items():
        inventory.exclude_files(inventory.list_images(root / name), reason)
    extra_images = inventory.list_images(root / "images")
    distractors = (path for path in extra_images if path.name.startswith(("-1_c", "0000_c")))
    inventory.exclude_files(distractors, "Market-1501's 500k distractors, which the standard protocol does not use")
    directories = {
        split: inventory.find_subdirectory(root, name) or root / name for split, name in DIRECTORY_NAMES.items()
    }
    images = {split: inventory.list_images(directory) for split, directory in directories.items()}
    if any(MARKET_NAME.match(path.name) for paths in images.values() for path in paths):
        records = [record for split, paths in images.items() for record in read_market_names(inventory, paths, split)]
    else:
        records = read_split_directories(inventory, directories)
    return Manifest(root, "Market-1501", records, directories)


def read_market_names(inventory: Inventory, paths: list[Path], split: str) -> list[Record]:
    return read_file_names(inventory, paths, split, MARKET_NAME, "0002_c1_451.jpg for person 2 and camera 1")
