"""The default: `IDENTITY/image` or `IDENTITY/CAMERA/image`, optionally inside a directory for each split."""

from collections.abc import Mapping
from pathlib import Path

from pipeline.datasets.inventory import Inventory
from pipeline.datasets.labels import MISSING, SPLIT_NAMES, parse_label
from pipeline.datasets.layouts.file_names import NUMBERED_NAME, match_camera_name, read_file_names
from pipeline.datasets.layouts.plausibility import check_plausibility
from pipeline.datasets.records import UNSPLIT, Manifest, Record
from pipeline.datasets.validation import VAL_SPLIT_REASON

UNUSED_DIRECTORIES = {
    "train_all": "train and val together, of which train is used",
    "multi-query": "the multi-query protocol is not scored",
}


def matches_signature(inventory: Inventory, root: Path) -> bool:
    """Whether `root` has a directory for a split. A lone `val` could be a person's name."""
    return bool(_find_split_directories(inventory, root).keys() - {"val"})


def has_queries(inventory: Inventory, root: Path) -> bool:
    return "query" in _find_split_directories(inventory, root)


def read_manifest(inventory: Inventory, root: Path) -> Manifest:
    if not matches_signature(inventory, root):
        return Manifest(root, "directory per identity", read_split_directories(inventory, {UNSPLIT: root}))
    directories = _find_split_directories(inventory, root)
    if "train" in directories:
        for name, reason in UNUSED_DIRECTORIES.items():
            inventory.exclude_files(inventory.list_images(root / name), reason)
    if "val" in directories and directories.keys() - {"train", "val"}:
        inventory.exclude_files(inventory.list_images(directories.pop("val")), VAL_SPLIT_REASON)
    records = read_split_directories(inventory, directories)
    expected = {split: root / split for split in ("train", "query", "gallery")}
    return Manifest(root, "split directories", records, expected)


def read_split_directories(inventory: Inventory, directories: Mapping[str, Path]) -> list[Record]:
    """Read each split's directory, and refuse a reading that the names make implausible."""
    records = []
    for split, directory in directories.items():
        records += _read_directory(inventory, directory, split)
    check_plausibility(inventory, records, directories)
    return records


def _find_split_directories(inventory: Inventory, root: Path) -> dict[str, Path]:
    children = {child.name.lower(): child for child in inventory.list_subdirectories(root)}
    directories = {split: children[name] for name, split in reversed(SPLIT_NAMES.items()) if name in children}
    outer = "test" if "test" in directories else "val"  # which may hold the query and gallery directories
    if outer in directories and "query" not in directories and has_queries(inventory, directories[outer]):
        directories |= _find_split_directories(inventory, directories.pop(outer))
    return {split: directories[split] for split in SPLIT_NAMES.values() if split in directories}


def _read_directory(inventory: Inventory, directory: Path, split: str) -> list[Record]:
    paths = inventory.list_images(directory)
    parents = [path.parts[len(directory.parts) : -1] for path in paths]
    name_matches = [match_camera_name(path) for path in paths]
    depth = min(2, max(map(len, parents), default=0))
    if depth == 0:
        convention = next((match.re for match in name_matches if match), NUMBERED_NAME)
        example = next((match.string for match in name_matches if match), "IDENTITY/a.jpg or 0002_c1_451.jpg")
        return read_file_names(inventory, paths, split, convention, example)

    # A directory such as `unknown` needs no camera directories, since its images are excluded anyway.
    labelled_depths = [2 if names and not parse_label(names[0]) else len(names) for names in parents]
    shallow = [path for path, count in zip(paths, labelled_depths, strict=True) if count < depth]
    arrangement = "IDENTITY/" if depth == 1 else "IDENTITY/CAMERA/"
    if shallow and 2 * len(shallow) >= len(paths):
        deep = [path for path, names in zip(paths, parents, strict=True) if len(names) >= depth]
        inventory.refuse_files(deep, "these images lie deeper than the others. Move them up, or give a --pattern")
    inventory.refuse_files(shallow, f"these images are not in {arrangement} like the others. Move them there")

    cameras_in_names = depth == 1 or 2 * sum(map(bool, name_matches)) > len(paths)
    records = []
    for path, names, match in zip(paths, parents, name_matches, strict=True):
        if cameras_in_names:
            camera = match["camera"] if match else MISSING
        else:
            camera = names[1] if len(names) > 1 else MISSING
        records.append(Record(path, names[0], camera, split=split))
    return records
