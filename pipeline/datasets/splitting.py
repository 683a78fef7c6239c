"""Assigning identities to the training, validation and test splits.

Each draw is a hash of the seed and a name, so it is the same on every machine, and new data moves few identities.
"""

import hashlib
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from bank.errors import InputError, format_list
from pipeline.datasets.inventory import Inventory
from pipeline.datasets.records import UNSPLIT, Manifest, Record

QUERY_FRACTION = 0.25  # of each identity's images
MAX_QUERY_VISIBILITY = 0.7
MIN_GALLERY_VISIBILITY = 0.9
OCCLUDED_QUERY_LAYOUTS = ("Occluded-REID", "P-DukeMTMC", "Partial-REID", "Partial-iLIDS")


class EvaluationSplit(NamedTuple):
    query: list[Record]
    gallery: list[Record]

    def count_unmatched_queries(self) -> int:
        """Count the queries with no gallery image of their identity from another camera, or from no known camera."""
        cameras = defaultdict(set)
        for record in self.gallery:
            cameras[record.identity].add(record.camera)
        return sum(
            not any(not camera or camera != record.camera for camera in cameras[record.identity])
            for record in self.query
        )


def split_for_training(manifest: Manifest, inventory: Inventory) -> tuple[list[Record], EvaluationSplit]:
    """Return the training records, and those held out for validation."""
    params = inventory.split
    if unsplit := manifest.select_split(UNSPLIT):
        records, _ = _hold_out_identities(unsplit, params.test_share, params.seed)
    else:
        records = _require_split(manifest, "train")
    records, held_out = _hold_out_identities(records, params.validation, params.seed)
    if len({record.identity for record in records}) < 2:
        raise InputError(f"{manifest.root}: the training split has one person, or none. Training needs at least two.")
    validation = _choose_queries(held_out, params.seed, params.frame_gap)
    if held_out and validation.count_unmatched_queries() == len(validation.query):
        raise InputError(
            f"{manifest.root}: no held-out identity has images from two cameras. Change ingest.split.validation."
        )
    return records, validation


def split_for_testing(manifest: Manifest, inventory: Inventory, trained_on: bool) -> EvaluationSplit:
    """Return the queries and the gallery. A dataset with no split that is not `trained_on` is tested whole."""
    params = inventory.split
    if records := manifest.select_split(UNSPLIT):
        if trained_on and not params.test_share:
            raise InputError(f"{manifest.root}: all its identities are trained on. Raise ingest.split.test_share.")
        if trained_on:
            _, records = _hold_out_identities(records, params.test_share, params.seed)
        test = _choose_queries(records, params.seed, params.frame_gap)
    elif "test" in manifest.list_splits() or "test" in manifest.split_directories:
        test = _choose_queries(_require_split(manifest, "test"), params.seed, params.frame_gap)
    else:
        test = EvaluationSplit(_require_split(manifest, "query"), _require_split(manifest, "gallery"))

    if test.count_unmatched_queries() == len(test.query):
        raise InputError(f"{manifest.root}: no query has a gallery image of the same person {_explain_no_match(test)}")
    training_identities = {record.identity for record in manifest.select_split("train")}
    if shared := sorted(training_identities & {record.identity for record in test.query}):
        raise InputError(
            f"{manifest.root}: these identities are in both the training split and the queries:"
            f"{format_list(shared, 10)}\nIf they are the same people, keep each in one split. If each split numbers "
            f"its own people, declare that:{inventory.format_remedy(identity_scope='split')}"
        )
    if len({record.identity for record in test.gallery}) < 2:
        raise InputError(
            f"{manifest.root}: the gallery has only the identity {test.gallery[0].identity!r}, so any model would "
            "score 100. Add other people, or check the labels with `doan inspect`."
        )
    return test


def has_occluded_queries(test: EvaluationSplit, layout: str) -> bool:
    """Whether the queries are occluded and the gallery is clear, by the benchmark's design or by their visibility."""
    if layout in OCCLUDED_QUERY_LAYOUTS:
        return True
    are_occluded = (r.visibility is not None and r.visibility <= MAX_QUERY_VISIBILITY for r in test.query)
    are_clear = (r.visibility is not None and r.visibility >= MIN_GALLERY_VISIBILITY for r in test.gallery)
    return all(are_occluded) and all(are_clear)


def _explain_no_match(test: EvaluationSplit) -> str:
    if any(record.camera for record in test.gallery):
        return "from another camera. Check the identities and cameras; with only one camera, leave it unnamed."
    if any(map(_is_tracked, test.gallery)):
        return "from another moment. Lower ingest.split.frame_gap or frame_step, or add longer tracks."
    return "in another file. Check the identities with `doan inspect`."


def _require_split(manifest: Manifest, split: str) -> list[Record]:
    if records := manifest.select_split(split):
        return records
    if directory := manifest.split_directories.get(split):
        cause = "no images" if directory.is_dir() else "no such directory"
        raise InputError(f"{directory}: {cause}. Put the {split} images there.")
    role = "a test set" if split == "train" else "a training set"
    raise InputError(f"{manifest.root}: this {manifest.layout} dataset has no {split} split. Use it as {role} only.")


def _hash_with_seed(name: str, seed: int) -> bytes:
    return hashlib.sha256(f"{seed} {name}".encode(errors="backslashreplace")).digest()


def _hold_out_identities(records: list[Record], fraction: float, seed: int) -> tuple[list[Record], list[Record]]:
    """Return the remaining records, and those of a `fraction` of the identities: none, or at least two."""
    identities = sorted({record.identity for record in records}, key=lambda name: _hash_with_seed(name, seed))
    held_out_count = max(2, round(fraction * len(identities))) if fraction else 0
    held_out = set(identities[:held_out_count])
    remaining = [record for record in records if record.identity not in held_out]
    return remaining, [record for record in records if record.identity in held_out]


def _is_tracked(record: Record) -> bool:
    return bool(record.box and record.track) and record.frame is not None


def _choose_queries(records: list[Record], seed: int, frame_gap: int) -> EvaluationSplit:
    by_identity = defaultdict(list)
    for record in records:
        by_identity[record.identity].append(record)
    query, gallery = [], []
    for group in by_identity.values():
        is_tracked = all(map(_is_tracked, group))
        if is_tracked and not group[0].camera:
            chosen = _split_track(group, frame_gap)
        elif is_tracked and group[0].visibility is not None:
            chosen = _split_track(group, frame_gap=0)  # matches from the query's own camera are not scored
        else:
            group.sort(key=lambda record: _hash_with_seed(record.path.stem, seed))
            query_count = _count_queries(group) if len(group) > 1 else 0
            chosen = EvaluationSplit(group[:query_count], group[query_count:])
        query += chosen.query
        gallery += chosen.gallery
    for side in (query, gallery):
        side.sort(key=lambda record: (record.path, record.identity))
    return EvaluationSplit(query, gallery)


def _count_queries(records: list[Record]) -> int:
    return max(1, round(QUERY_FRACTION * len(records)))


def _split_track(track: list[Record], frame_gap: int) -> EvaluationSplit:
    """Query the occluded boxes against the clear ones or, with no visibility, the track's start against the rest."""
    track = sorted(track, key=lambda record: record.frame or 0)
    frames = np.array([record.frame for record in track])
    if track[0].visibility is None:
        is_query = np.arange(len(track)) < _count_queries(track)
        is_clear = np.ones(len(track), bool)
    else:
        visibility = np.array([record.visibility for record in track])
        is_query = visibility <= MAX_QUERY_VISIBILITY
        is_clear = visibility >= MIN_GALLERY_VISIBILITY
    # Neighbouring frames are nearly the same image, so the gallery keeps `frame_gap` away from every query.
    window_starts = np.searchsorted(frames[is_query], frames - frame_gap, side="right")
    window_ends = np.searchsorted(frames[is_query], frames + frame_gap, side="left")
    is_gallery = is_clear & (window_ends <= window_starts)
    if not is_gallery.any():
        is_query, is_gallery = np.zeros_like(is_query), is_clear
    query = [track[index] for index in np.flatnonzero(is_query)]
    return EvaluationSplit(query, [track[index] for index in np.flatnonzero(is_gallery)])
