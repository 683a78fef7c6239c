"""MSMT17, of either release."""

import re
from pathlib import Path

from bank.errors import InputError, format_list
from pipeline.datasets.inventory import Inventory
from pipeline.datasets.labels import parse_label
from pipeline.datasets.layouts.file_names import MSMT_NAME
from pipeline.datasets.layouts.lists import select_listed_images
from pipeline.datasets.records import Manifest, Record
from pipeline.datasets.text import read_entries

TRAIN_DIRECTORIES = ("train", "mask_train_v2")  # in the first release, and in the second
TEST_DIRECTORIES = ("test", "mask_test_v2")
LISTS = {
    "list_train.txt": ("train", TRAIN_DIRECTORIES),
    "list_val.txt": ("train", TRAIN_DIRECTORIES),
    "list_query.txt": ("query", TEST_DIRECTORIES),
    "list_gallery.txt": ("gallery", TEST_DIRECTORIES),
}
_ENTRY = re.compile(r"(?P<path>(?:\w+/)?\d+_\d+_(?P<camera>\d{1,6})_[\w.]+)\s+(?P<identity>\d+)")


def matches_signature(inventory: Inventory, root: Path) -> bool:
    if any(root / name in inventory.annotations for name in ("list_train.txt", "list_query.txt")):
        return True
    directories = [inventory.find_subdirectory(root, *names) for names in (TRAIN_DIRECTORIES, TEST_DIRECTORIES)]
    return all(any(MSMT_NAME.match(path.name) for path in inventory.list_images(d)) for d in directories)


def read_manifest(inventory: Inventory, root: Path) -> Manifest:
    if missing := [name for name in LISTS if root / name not in inventory.annotations]:
        remedy = inventory.format_remedy(pattern="**/*{split}*/{identity}/*_*_{camera}_*", identity_scope="split")
        raise InputError(
            f"{root}: MSMT17's {', '.join(missing)} are missing. Restore them from the download. Or draw the queries "
            f"at random, for scores that will not compare:{remedy}"
        )
    records, images = [], []
    for list_name, (split, directory_names) in LISTS.items():
        directory = inventory.find_subdirectory(root, *directory_names) or root / directory_names[0]
        images += inventory.list_images(directory)
        matches = {entry: _ENTRY.fullmatch(entry) for entry in read_entries(root / list_name)}
        if malformed := [entry for entry, match in matches.items() if not match]:
            raise InputError(
                f"{root / list_name}: each line must be an image's path and its identity. "
                f"Correct:{format_list(malformed)}"
            )
        by_path = {directory / match["path"]: match for match in matches.values() if match}
        for path in select_listed_images(inventory, sorted(by_path), root / list_name):
            identity = f"{directory_names[0]}/{parse_label(by_path[path]['identity'])}"  # both start from 0
            records.append(Record(path, identity, by_path[path]["camera"], split=split))
    listed = {record.path for record in records}
    inventory.exclude_files((path for path in dict.fromkeys(images) if path not in listed), "not in MSMT17's lists")
    return Manifest(root, "MSMT17", records)
