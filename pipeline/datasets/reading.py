"""The functions through which the rest of the pipeline reads datasets."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from bank.errors import InputError, format_list
from pipeline.datasets import photos
from pipeline.datasets.inventory import TABLE_SUFFIXES, Inventory
from pipeline.datasets.layouts.detection import find_explicit_layout, read_layout
from pipeline.datasets.params import Layouts, SplitParams
from pipeline.datasets.records import Manifest, Record
from pipeline.datasets.splitting import split_for_testing, split_for_training
from pipeline.datasets.validation import validate_manifest


class Dataset(NamedTuple):
    manifest: Manifest  # the records that are used
    inventory: Inventory  # every file, and what is excluded


def read_dataset(directory: Path, name: str, ingest_layouts: Layouts, split: SplitParams) -> Dataset:
    """Read and validate the dataset in `directory`. `name` is its name in data/, and its key in `ingest_layouts`."""
    return _read_inventory(Inventory(directory, name, ingest_layouts, split))


def resolve_dataset_directory(path: Path) -> Path:
    """Return the dataset directory that `path` names. A table stands for its directory."""
    if not path.is_file():
        return path
    if path.suffix.lower() not in TABLE_SUFFIXES:
        raise InputError(f"{path}: not a directory, nor a .csv or .tsv table. Name the dataset's directory.")
    return path.parent


def check_training_set(directory: Path, name: str, ingest_layouts: Layouts, split: SplitParams) -> None:
    """Raise `InputError` unless the dataset can be trained on."""
    split_for_training(*read_dataset(directory, name, ingest_layouts, split))


def check_test_set(directory: Path, name: str, ingest_layouts: Layouts, split: SplitParams, trained_on: bool) -> None:
    """Raise `InputError` unless the dataset can be scored. `trained_on` says that it is a training set too."""
    split_for_testing(*read_dataset(directory, name, ingest_layouts, split), trained_on)


def check_occluder_directory(
    directory: Path,
    name: str,
    ingest_layouts: Layouts,
    split: SplitParams,
    is_dataset: bool,
    test_sets: Mapping[str, Path],
    training_names: Collection[str] = (),
) -> None:
    """Raise `InputError` unless a bank can be cut from `directory`. `test_sets` maps names to directories."""
    list_occluder_photos(directory, name, ingest_layouts, split, is_dataset, test_sets, training_names)


def list_occluder_photos(
    directory: Path,
    name: str,
    ingest_layouts: Layouts,
    split: SplitParams,
    is_dataset: bool,
    test_sets: Mapping[str, Path] | None = None,
    training_names: Collection[str] = (),
) -> list[Record]:
    """Return every image of a plain directory, or the training split of a dataset. None may be in `test_sets`.

    A directory for each identity looks like any directories of photographs, so `is_dataset` has to say which it is.
    """
    inventory = Inventory(directory, name, ingest_layouts, split)
    layout = None if is_dataset else find_explicit_layout(inventory)
    if layout:
        photos.refuse_images_beside_dataset(inventory, layout[0])
    if is_dataset or layout:
        records, _ = split_for_training(*_read_inventory(inventory))
    else:
        records = photos.list_plain_photos(inventory)
    refuse_linked_directories(directory, (record.path for record in records))

    for test_name, test_directory in (test_sets or {}).items():
        if photos.is_nested(directory, test_directory):
            test_set = read_dataset(test_directory, test_name, ingest_layouts, split)
            has_training_split = test_name in training_names or "train" in test_set.manifest.list_splits()
            training_records = split_for_training(*test_set)[0] if has_training_split else []
            photos.refuse_test_images(directory, records, test_set.inventory, training_records)
    return records


def refuse_linked_directories(directory: Path, files: Iterable[Path]) -> None:
    """DVC does not follow a linked directory inside `directory`, so changes behind it would rerun nothing."""
    ancestors = {ancestor for parent in {file.parent for file in files} for ancestor in (parent, *parent.parents)}
    if links := sorted(path for path in ancestors if directory in path.parents and path.is_symlink()):
        raise InputError(
            f"{directory}: DVC cannot see the images behind these linked directories. Make them real directories of "
            f"linked files, as `cp -rs` does, or link the whole of {directory} instead:{format_list(links)}"
        )


def _read_inventory(inventory: Inventory) -> Dataset:
    return Dataset(validate_manifest(read_layout(inventory), inventory), inventory)
