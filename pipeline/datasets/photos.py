"""Which images of a directory an occluder bank may be cut from."""

from pathlib import Path

from bank.errors import InputError, format_list
from pipeline.datasets.inventory import Inventory
from pipeline.datasets.layouts import body_images, market, msmt, veri
from pipeline.datasets.records import Record

_SPLIT_DIRECTORY_NAMES = {
    *market.DIRECTORY_NAMES.values(), *veri.DIRECTORY_NAMES.values(), msmt.TEST_DIRECTORIES[1], "Probe", "bbox_test",
    body_images.OCCLUDED, body_images.PARTIAL, body_images.WHOLE,
}  # fmt: skip


def list_plain_photos(inventory: Inventory) -> list[Record]:
    """Return every image of a directory that is not a dataset."""
    if not inventory.images:
        raise InputError(f"{inventory.directory}: no images. Put photographs of people and street objects there.")
    depth = len(inventory.directory.parts)
    inventory.refuse_files(
        [path for path in inventory.images if _SPLIT_DIRECTORY_NAMES.intersection(path.parts[depth:])],
        "a dataset lies deeper inside, and its test images must not enter a bank. "
        "Name the dataset's own directory, or move it out",
    )
    return [Record(path) for path in inventory.images]


def refuse_images_beside_dataset(inventory: Inventory, dataset_root: Path) -> None:
    """A bank from a dataset takes only its training split, and would silently ignore photographs beside it."""
    if other_images := [path for path in inventory.images if not path.is_relative_to(dataset_root)]:
        raise InputError(
            f"{inventory.directory}: holds the dataset {dataset_root} and other images. Name the dataset's own "
            f"directory, or move it out, since its test images must not enter a bank:{format_list(other_images, 3)}"
        )


def is_nested(first: Path, second: Path) -> bool:
    """Whether one directory is, or contains, the other."""
    first, second = first.resolve(), second.resolve()
    return first.is_relative_to(second) or second.is_relative_to(first)


def refuse_test_images(
    directory: Path, photos: list[Record], test_set: Inventory, training_records: list[Record]
) -> None:
    """Refuse any of `photos` that is an image of `test_set`, other than its `training_records`.

    A whole frame is refused even if training boxes were cut from it, because it shows the test identities too.
    """
    test_root, photo_root = test_set.directory.resolve(), directory.resolve()
    test_images = {test_root / path.relative_to(test_set.directory) for path in test_set.images}
    allowed = {(test_root / record.path.relative_to(test_set.directory), record.box) for record in training_records}
    leaks = []
    for photo in photos:
        path = photo_root / photo.path.relative_to(directory)
        if path in test_images and (path, photo.box) not in allowed:
            leaks.append(photo.path)
    if leaks:
        raise InputError(
            f"{directory}: these images belong to the test set {test_set.directory}, so occluders cut from them would "
            "put test identities into training. Give --occluders other photographs or, if that dataset is also "
            f"trained on, its own directory, of which only the training crops are used:{format_list(leaks, 5)}"
        )
