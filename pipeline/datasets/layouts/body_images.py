"""Occluded-REID, Partial-REID, and Partial-iLIDS in their `*_body_images` directories."""

import re
from pathlib import Path

from bank.errors import InputError
from pipeline.datasets.inventory import Inventory
from pipeline.datasets.layouts.file_names import NUMBERED_NAME, read_file_names
from pipeline.datasets.records import Manifest, Record

WHOLE = "whole_body_images"
OCCLUDED = "occluded_body_images"
PARTIAL = "partial_body_images"


def matches_signature(inventory: Inventory, root: Path) -> bool:
    return bool(inventory.find_subdirectory(root, WHOLE, OCCLUDED, PARTIAL))


def read_manifest(inventory: Inventory, root: Path) -> Manifest:
    query_names = [name for name in (OCCLUDED, PARTIAL) if inventory.list_images(root / name)]
    gallery_images = inventory.list_images(root / WHOLE)
    query_name, protocol = (query_names or [OCCLUDED])[0], ""
    if not gallery_images or gallery_images[0].parent.name != WHOLE:
        layout = "Occluded-REID"
    elif len(query_names) == 2 or re.match(r"\d+_\d", gallery_images[0].name):
        layout = "Partial-REID"
        query_name = protocol = f"{inventory.split.partial_queries}_body_images"
        if query_names and query_name not in query_names:
            raise InputError(f"{root}: has {query_names[0]}, and no {query_name}. Change ingest.split.partial_queries.")
    else:
        layout = "Partial-iLIDS"
    for name in query_names:
        if name != query_name:
            inventory.exclude_files(inventory.list_images(root / name), "the queries of the other protocol")
    directories = {"query": root / query_name, "gallery": root / WHOLE}
    records = [record for split, path in directories.items() for record in read_body_images(inventory, path, split)]
    return Manifest(root, layout, records, directories, protocol)


def read_body_images(inventory: Inventory, directory: Path, split: str) -> list[Record]:
    """Read `IDENTITY/image`, or names that start with the identity. These benchmarks have no cameras."""
    if subdirectories := inventory.list_subdirectories(directory):
        return [Record(path, s.name, split=split) for s in subdirectories for path in inventory.list_images(s)]
    return read_file_names(inventory, inventory.list_images(directory), split, NUMBERED_NAME, "002_1.jpg for person 2")
