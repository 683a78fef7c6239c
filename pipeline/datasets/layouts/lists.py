"""What the benchmarks that are defined by lists of file names share."""

from pathlib import Path

from bank.errors import InputError, format_list
from pipeline.datasets.inventory import Inventory


def select_listed_images(inventory: Inventory, paths: list[Path], list_path: Path) -> list[Path]:
    """Return the `paths` that the declaration does not exclude. Raises `InputError` if any does not exist."""
    paths = [path for path in paths if path not in inventory.explained_paths]
    existing = set(inventory.images)
    if missing := [path for path in paths if path not in existing]:
        raise InputError(
            f"{list_path}: lists {len(missing):,} images that are missing. Restore them:{format_list(missing, 5)}"
        )
    return paths
