"""The validation that every reader's manifest passes through."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from bank.errors import InputError, format_list
from pipeline.datasets import masks
from pipeline.datasets.inventory import BINARY_TABLE_SUFFIXES, TABLE_SUFFIXES, Inventory
from pipeline.datasets.labels import MISSING, is_catch_all_label, normalize_camera, parse_label, unify_labels
from pipeline.datasets.records import UNSPLIT, Manifest, Record

MIN_VISIBILITY = 0.3  # below this, a crop is mostly of something else
LAYOUTS_BY_KEY = {
    "table": ("table",),
    "columns": ("table", "MOTChallenge"),
    "box_format": ("table", "MOTChallenge"),
    "classes": ("table", "MOTChallenge"),
    "track_scope": ("MOTChallenge",),
    "frame_offset": ("MOTChallenge",),
}  # the declaration keys that only some layouts read
VAL_SPLIT_REASON = "in the val split; ingest.split.validation holds out training identities instead"


def validate_manifest(manifest: Manifest, inventory: Inventory) -> Manifest:
    """Return `manifest` with one spelling for each label, and without the records that cannot be used.

    Raises `InputError` if records conflict, or if an image is neither in a record nor excluded for a reason.
    """
    _check_declaration_applies(manifest, inventory)
    _check_files_accounted_for(manifest, inventory)
    records = exclude_records(inventory, manifest.records, lambda r: not parse_label(r.identity), "no identity")
    records = _resolve_splits(inventory, records)
    records = exclude_records(inventory, records, _has_catch_all_label, "its label is a catch-all, not one person")
    records = _unify_spellings(inventory, records)
    records = _remove_duplicates(inventory, records)
    _check_cameras(inventory, records)
    if not records:
        reasons = [f"{exclusion.count:,} {exclusion.unit}s: {exclusion.reason}" for exclusion in inventory.exclusions]
        raise InputError(f"{manifest.root}: every image is excluded. Check the labels:{format_list(reasons)}")
    return replace(manifest, records=records)


def exclude_records(
    inventory: Inventory, records: list[Record], is_excluded: Callable[[Record], bool], reason: str
) -> list[Record]:
    """Return the records for which `is_excluded` is false, and report the others."""
    kept = []
    for record in records:
        if is_excluded(record):
            inventory.exclude("row" if record.box else "image", reason, 1, inventory.get_relative_name(record.path))
        else:
            kept.append(record)
    return kept


def filter_by_visibility(inventory: Inventory, records: list[Record]) -> list[Record]:
    """Exclude mostly hidden boxes. The rest keep their visibility only if it is graded.

    Some tools write one constant for every box, and CVAT writes its `occluded` checkbox as 0 or 1.
    """
    values = {record.visibility for record in records} - {None}
    is_graded = len(values) > 1 and values != {0, 1}
    if is_graded:
        reason = "no visibility, where other boxes have one"
        records = exclude_records(inventory, records, lambda record: record.visibility is None, reason)
    if len(values) > 1:
        records = exclude_records(inventory, records, _is_hidden, f"less than {MIN_VISIBILITY:.0%} visible")
    return records if is_graded else [record._replace(visibility=None) for record in records]


def _has_catch_all_label(record: Record) -> bool:
    """In a gallery, a catch-all label is harmless: its images are distractors, which match no query."""
    return record.split != "gallery" and is_catch_all_label(record.identity)


def _is_hidden(record: Record) -> bool:
    return record.visibility is not None and record.visibility < MIN_VISIBILITY


def _check_declaration_applies(manifest: Manifest, inventory: Inventory) -> None:
    for key, layouts in LAYOUTS_BY_KEY.items():
        if inventory.declaration.get(key) and manifest.layout not in layouts:
            raise InputError(
                f"{inventory.directory}: {key} applies only to the {' or '.join(layouts)} layout, and this is the "
                f"{manifest.layout} layout. Remove that option, or its key in ingest.layouts."
            )


def _check_files_accounted_for(manifest: Manifest, inventory: Inventory) -> None:
    accounted_for = inventory.explained_paths | {record.path for record in manifest.records}
    if unexplained := [image for image in inventory.images if image not in accounted_for]:
        inventory.exclude_files(masks.select_masks(unexplained, accounted_for), masks.EXCLUSION_REASON)
    if unexplained := [image for image in unexplained if image not in inventory.explained_paths]:
        message = (
            f"{inventory.directory}: {len(unexplained):,} images are not part of its {manifest.layout} layout. "
            f"Move them into it, or give a --pattern that matches every image:{format_list(unexplained, 5)}\n"
            f"Or leave them out:{inventory.format_exclude_remedy(unexplained)}"
        )
        if 0 < len(manifest.records) < len(unexplained):
            remedy = inventory.format_exclude_remedy([image for image in inventory.images if image in accounted_for])
            message += f"\nIf they are the dataset, leave out the others:{remedy}"
        raise InputError(message)
    tables = [path for path in inventory.annotations if path.suffix.lower() in TABLE_SUFFIXES | BINARY_TABLE_SUFFIXES]
    inventory.exclude_files(tables, f"not read by the {manifest.layout} layout", "table")


def _resolve_splits(inventory: Inventory, records: list[Record]) -> list[Record]:
    """Reduce the splits to train with query and gallery, train with test, or `UNSPLIT`."""
    splits = {record.split for record in records}
    if UNSPLIT in splits and len(splits) > 1:
        unsplit = _list_paths(record for record in records if record.split == UNSPLIT)
        inventory.refuse_files(unsplit, "these images have no split, while others have one. Give them one")
    if {"test", "gallery"} <= splits:
        test_paths = _list_paths(record for record in records if record.split == "test")
        inventory.refuse_files(test_paths, "has a test split beside a gallery. Assign these to query or gallery")

    renamed = {"test": "gallery"} if "query" in splits else {}
    if splits & {"test", "query", "gallery"}:
        records = exclude_records(inventory, records, lambda record: record.split == "val", VAL_SPLIT_REASON)
    elif "val" in splits:
        inventory.notes.append("The val split is the test split, because there is no other")
        renamed["val"] = "test"
    return [record._replace(split=renamed[record.split]) if record.split in renamed else record for record in records]


def _unify_spellings(inventory: Inventory, records: list[Record]) -> list[Record]:
    spellings = [parse_label(record.identity) for record in records]
    if inventory.declaration.get("identity_scope") == "split":
        spellings = [
            spelling if record.split in ("train", UNSPLIT) else f"test/{spelling}"
            for record, spelling in zip(records, spellings, strict=True)
        ]
    identities = unify_labels(spellings)
    if merged := sorted({pair for pair in zip(spellings, identities, strict=True) if pair[0] != pair[1]}):
        spelling, identity = merged[0]
        inventory.notes.append(f"{len(merged):,} identities have a second spelling, as {spelling!a} for {identity!a}")
    cameras = unify_labels([record.camera for record in records], normalize_camera)
    tracks = unify_labels([record.track for record in records])
    return [
        record._replace(identity=identity, camera=camera, track=track)
        for record, identity, camera, track in zip(records, identities, cameras, tracks, strict=True)
    ]


def _remove_duplicates(inventory: Inventory, records: list[Record]) -> list[Record]:
    unique_records: dict[object, Record] = {}
    conflicts = []
    for record in records:
        key = record if record.box else (record.split, record.path)  # two people's boxes can coincide
        first = unique_records.setdefault(key, record)
        if (first.identity, first.camera) != (record.identity, record.camera):
            conflicts.append(record)
        elif first is not record:
            inventory.exclude("row", "repeats an earlier row", 1, inventory.get_relative_name(record.path))
    inventory.refuse_files(_list_paths(conflicts), "these are listed twice, with another identity or camera. Keep one")
    return list(unique_records.values())


def _check_cameras(inventory: Inventory, records: list[Record]) -> None:
    """An image with no camera would match images from its own camera, which inflates the score."""
    testable = [record for record in records if record.split != "train"]
    if any(record.camera for record in testable):
        inventory.refuse_files(
            _list_paths(record for record in testable if record.camera == MISSING),
            "these images have no camera, while others have one. Name their camera as the others do",
        )


def _list_paths(records: Iterable[Record]) -> list[Path]:
    return list(dict.fromkeys(record.path for record in records))
