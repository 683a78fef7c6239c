"""P-DukeMTMC: occluded and whole images, in a training and a test directory."""

from pathlib import Path

from pipeline.datasets.inventory import Inventory
from pipeline.datasets.labels import parse_label
from pipeline.datasets.layouts.body_images import OCCLUDED, WHOLE, read_body_images
from pipeline.datasets.records import Manifest


def matches_signature(inventory: Inventory, root: Path) -> bool:
    return any(inventory.find_subdirectory(root / name, WHOLE) for name in ("train", "test"))


def read_manifest(inventory: Inventory, root: Path) -> Manifest:
    directories = {"train": root / "train", "query": root / "test" / OCCLUDED, "gallery": root / "test" / WHOLE}
    records = []
    for name in (OCCLUDED, WHOLE):
        for record in read_body_images(inventory, directories["train"] / name, "train"):
            identity = parse_label(record.identity)
            records.append(record._replace(identity=identity and f"train/{identity}"))  # numbered apart from test
    for split in ("query", "gallery"):
        records += read_body_images(inventory, directories[split], split)
    return Manifest(root, "P-DukeMTMC", records, directories)
