"""PRCC. Camera A is the gallery; B shows the same clothes, and C changed clothes."""

from pathlib import Path

from pipeline.datasets.inventory import Inventory
from pipeline.datasets.layouts.pattern import read_matching_paths
from pipeline.datasets.patterns import PathPattern
from pipeline.datasets.records import Manifest

PATTERNS = [PathPattern("test/{camera}/{identity}/*"), PathPattern("{split}/{identity}/{camera}_*")]
QUERY_CAMERAS = {"B": "B (same clothes)", "C": "C (changed clothes)"}


def matches_signature(inventory: Inventory, root: Path) -> bool:
    test_directory = _find_rgb_directory(inventory, root) / "test"
    cameras = {directory.name for directory in inventory.list_subdirectories(test_directory)}
    if not {"A"} < cameras <= {"A", *QUERY_CAMERAS}:
        return False
    return any(path.name.startswith("cropped_rgb") for path in inventory.list_images(test_directory))


def read_manifest(inventory: Inventory, root: Path) -> Manifest:
    inventory.exclude_files(inventory.list_images(root / "sketch"), "PRCC's contour sketches")
    records = []
    for record in read_matching_paths(inventory, _find_rgb_directory(inventory, root), PATTERNS):
        is_test = record.path.parents[2].name == "test"
        test_split = "query" if record.camera in QUERY_CAMERAS else "gallery"
        records.append(record._replace(split=test_split) if is_test else record)
    query_cameras = sorted({record.camera for record in records if record.split == "query"})
    protocol = "camera " + " and ".join(QUERY_CAMERAS[camera] for camera in query_cameras)
    return Manifest(root, "PRCC", records, protocol=protocol)


def _find_rgb_directory(inventory: Inventory, root: Path) -> Path:
    return inventory.find_subdirectory(root, "rgb") or root
