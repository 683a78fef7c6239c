"""Sequences in MOTChallenge's layout, as crops of their boxes. CVAT, DanceTrack and many trackers write it."""

import filecmp
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bank.errors import InputError, format_list
from doan.images import read_image
from pipeline.datasets.inventory import Inventory
from pipeline.datasets.labels import MISSING, SPLIT_NAMES
from pipeline.datasets.layouts.mot_annotations import FRAME, HEIGHT, LEFT, TOP, TRACK, WIDTH, read_annotations
from pipeline.datasets.layouts.mot_copies import find_shared_videos
from pipeline.datasets.layouts.plausibility import is_camera_name, is_named_like
from pipeline.datasets.records import UNSPLIT, Manifest, Record
from pipeline.datasets.validation import MIN_VISIBILITY, exclude_records, filter_by_visibility

ANNOTATIONS = "gt/gt.txt"
FRAME_DIRECTORY = "img1"
MIN_HEIGHT, MIN_WIDTH = 32, 12
MIN_COINCIDING_TRACKS = 5  # separate videos rarely all have exactly the same IDs, if there are this many
_FRAME_NUMBER = re.compile(r"(\d{1,18})\D*$")


class TrackSequence(NamedTuple):
    directory: Path
    frames: dict[int, Path]  # by the number in the file name
    rows: np.ndarray  # (N, 9) as in `Annotations`, with FRAME as a key of `frames`


def matches_signature(inventory: Inventory, root: Path) -> bool:
    """Whether sequences lie at most two directories below `root`, or are in several splits as SPLIT/SCENE/SEQUENCE."""
    names = [sequence.parts[len(root.parts) :] for sequence in _find_sequences(inventory, root)]
    splits = {parts[0] for parts in names if len(parts) == 3 and parts[0].lower() in SPLIT_NAMES}
    return len(splits) > 1 or any(len(parts) <= 2 for parts in names)


def read_manifest(inventory: Inventory, root: Path) -> Manifest:
    directories = _exclude_exact_copies(inventory, _find_sequences(inventory, root))
    sequences = [_read_sequence(inventory, directory) for directory in directories]
    _refuse_shared_videos(inventory, sequences)
    splits = _assign_splits(root, directories)
    scope = inventory.declaration.get("track_scope") or _get_default_scope(inventory, sequences, splits)

    records = []
    for sequence in sequences:
        name = sequence.directory.relative_to(root)
        prefix = {"sequence": f"{name.as_posix()}/", "scene": f"{name.parent.as_posix()}/", "global": ""}[scope]
        camera = MISSING if scope == "sequence" else name.as_posix()
        for record in _read_boxes(inventory, sequence):
            identity = prefix + record.track
            records.append(record._replace(identity=identity, camera=camera, split=splits[sequence.directory]))

    used_frames = {record.path for record in records}
    for sequence in sequences:
        unused_frames = (path for path in sequence.frames.values() if path not in used_frames)
        inventory.exclude_files(unused_frames, "a frame that is not sampled, or has no box that is used")
    annotated = {directory / FRAME_DIRECTORY for directory in directories}
    unannotated = (
        p for p in inventory.list_images(root) if p.parent.name == FRAME_DIRECTORY and p.parent not in annotated
    )
    inventory.exclude_files(unannotated, f"its sequence has no {ANNOTATIONS}")
    return Manifest(root, "MOTChallenge", records)


def _find_sequences(inventory: Inventory, root: Path) -> list[Path]:
    """Return `root` itself, or the sequences below it."""
    files = (path for path in inventory.annotations if path.name == "gt.txt" and path.parent.name == "gt")
    return sorted(path.parents[1] for path in files if path.parents[1].is_relative_to(root))


def _exclude_exact_copies(inventory: Inventory, directories: list[Path]) -> list[Path]:
    """MOT17 ships each sequence three times, once for each public detector."""
    originals: list[Path] = []
    for directory in directories:
        if original := next((other for other in originals if _is_exact_copy(inventory, directory, other)), None):
            inventory.exclude_files(inventory.list_images(directory), f"{directory.name} is a copy of {original.name}")
        else:
            originals.append(directory)
    return originals


def _is_exact_copy(inventory: Inventory, first: Path, second: Path) -> bool:
    if not filecmp.cmp(first / ANNOTATIONS, second / ANNOTATIONS, shallow=False):
        return False
    first_frames, second_frames = (inventory.list_images(sequence / FRAME_DIRECTORY) for sequence in (first, second))
    if not first_frames or not second_frames:  # some downloads keep the frames with one copy only
        return not first_frames
    first_image, second_image = (read_image(frames[len(frames) // 2]) for frames in (first_frames, second_frames))
    return np.array_equal(first_image, second_image)


def _read_sequence(inventory: Inventory, directory: Path) -> TrackSequence:
    frames: dict[int, Path] = {}
    misnamed = []
    for path in inventory.list_images(directory / FRAME_DIRECTORY):
        number = _FRAME_NUMBER.search(path.stem)
        if not number or frames.setdefault(int(number[1]), path) != path:
            misnamed.append(path)
    problem = "these frames' names do not end in a frame number of their own. Rename them like 000001.jpg"
    inventory.refuse_files(misnamed, problem)

    rows, first_row_frame = read_annotations(inventory, directory / ANNOTATIONS)
    offset = inventory.declaration.get("frame_offset")
    if offset is None and frames and (first_row_frame == 0) != (min(frames) == 0):
        likely_offset = min(frames) if first_row_frame == 0 else -1
        raise InputError(
            f"{directory}: {ANNOTATIONS} starts at frame {first_row_frame} and the images at {min(frames)}, so one "
            f"may count from 0 and the other from 1. If so:{inventory.format_remedy(frame_offset=likely_offset)}\n"
            f"If their numbers agree:{inventory.format_remedy(frame_offset=0)}"
        )
    rows[:, FRAME] += offset or 0
    return TrackSequence(directory, frames, rows)


def _refuse_shared_videos(inventory: Inventory, sequences: list[TrackSequence]) -> None:
    annotated = [sequence for sequence in sequences if len(sequence.rows)]
    frames = {sequence.directory: sequence.frames for sequence in annotated}
    probes = {
        directory: [paths[number] for number in map(int, rows[[0, -1], FRAME]) if number in paths]
        for directory, paths, rows in annotated
    }
    if pair := next(find_shared_videos(frames, probes), None):
        first, second = sorted(pair)
        raise InputError(
            f"{first} and {second} annotate the same video, so one person would count as two, and could be both "
            f"trained on and tested. Keep one:{inventory.format_exclude_remedy(inventory.list_images(second))}"
        )


def _assign_splits(root: Path, directories: list[Path]) -> dict[Path, str]:
    """Use directories such as `train1` and `val` as splits, unless the annotated sequences are all in one."""
    splits = {}
    for directory in directories:
        names = (name.lower().rstrip("0123456789_-") for name in directory.relative_to(root).parts)
        splits[directory] = next((SPLIT_NAMES[name] for name in names if name in SPLIT_NAMES), UNSPLIT)
    return splits if len(set(splits.values())) > 1 else dict.fromkeys(splits, UNSPLIT)


def _get_default_scope(inventory: Inventory, sequences: list[TrackSequence], splits: dict[Path, str]) -> str:
    """Each sequence numbers its own tracks, unless it seems to be one camera of several. That needs a declaration."""
    scenes: dict[Path, dict[Path, frozenset[float]]] = defaultdict(dict)
    for directory, _, rows in sequences:
        scenes[directory.parent][directory] = frozenset(rows[:, TRACK].tolist())
    for scene, tracks in scenes.items():
        all_tracks = frozenset().union(*tracks.values())
        shares_tracks = sum(map(len, tracks.values())) > len(all_tracks)
        has_camera_names = all(is_camera_name(directory.name) for directory in tracks)
        tracks_coincide = len(set(tracks.values())) == 1 and len(all_tracks) >= MIN_COINCIDING_TRACKS
        is_unsplit = UNSPLIT in splits.values()
        if shares_tracks and (
            has_camera_names or is_named_like(scene.name, {"scene"}) or (tracks_coincide and is_unsplit)
        ):
            raise InputError(
                f"{scene}: its sequences share track IDs, and may be cameras that see the same people. "
                f"If an ID is one person in the whole dataset:{inventory.format_remedy(track_scope='global')}\n"
                f"If it is one person within each parent directory:{inventory.format_remedy(track_scope='scene')}\n"
                f"If each sequence shows other people:{inventory.format_remedy(track_scope='sequence')}"
            )
    if len(sequences) > 1:
        inventory.notes.append("Each sequence's tracks are other people. If cameras share IDs, declare track_scope")
    return "sequence"


def _check_box_format(inventory: Inventory, name: str, rows: np.ndarray, image_size: tuple[int, int]) -> None:
    """Refuse boxes that are valid as corners, if as sizes more than a quarter would cross the image's border."""
    starts, sizes = rows[:, [LEFT, TOP]], rows[:, [WIDTH, HEIGHT]]
    could_be_corners = ((starts < sizes) & (sizes <= image_size)).all(1).mean() >= 0.9
    outside_fraction = (starts + sizes > np.add(image_size, 1)).any(1).mean()
    if could_be_corners and outside_fraction > 0.25 and "box_format" not in inventory.declaration:
        choices = "".join(inventory.format_remedy(box_format=choice) for choice in ("xyxy", "xywh"))
        raise InputError(
            f"{inventory.directory / name}: its boxes look like left, top, right, bottom (xyxy), where MOTChallenge "
            f"has left, top, width, height (xywh). Choose:{choices}"
        )


def _read_boxes(inventory: Inventory, sequence: TrackSequence) -> list[Record]:
    """Return the usable boxes of the sampled frames, clipped to the image, with no identity yet."""
    directory, frames, all_rows = sequence
    name = inventory.get_relative_name(directory / ANNOTATIONS)
    step = inventory.split.frame_step
    rows = all_rows[all_rows[:, FRAME] % step == 1 % step]
    reason = f"between the sampled frames (ingest.split.frame_step is {step})"
    inventory.exclude("row", reason, len(all_rows) - len(rows), name)
    if not len(rows):
        return []
    if missing := sorted(set(rows[:, FRAME].astype(int).tolist()) - frames.keys()):
        raise InputError(
            f"{directory / FRAME_DIRECTORY}: lacks frames that {ANNOTATIONS} names. Restore them, with names that end "
            f"in the frame number, like 000001.jpg:{format_list(missing, 5)}"
        )

    image_height, image_width, _ = read_image(frames[int(rows[0, FRAME])]).shape
    _check_box_format(inventory, name, rows, (image_width, image_height))
    records, mostly_outside = [], set()
    for frame, track, x, y, width, height, _, _, visibility in rows.tolist():
        top, bottom = max(0, round(y)), min(image_height, round(y + height))
        left, right = max(0, round(x)), min(image_width, round(x + width))
        if bottom - top < MIN_HEIGHT or right - left < MIN_WIDTH:
            inventory.exclude("row", f"under {MIN_HEIGHT} pixels high or {MIN_WIDTH} wide", 1, name)
            continue
        box = (top, left, bottom, right)
        known_visibility = visibility if visibility >= 0 else None
        record = Record(
            frames[int(frame)], track=str(int(track)), frame=int(frame), box=box, visibility=known_visibility
        )
        records.append(record)
        if (bottom - top) * (right - left) / (width * height) < MIN_VISIBILITY:
            mostly_outside.add(record._replace(visibility=None))  # a graded visibility accounts for the border itself
    records = filter_by_visibility(inventory, records)
    return exclude_records(inventory, records, mostly_outside.__contains__, "mostly outside the frame")
