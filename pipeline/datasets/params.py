"""The `ingest.split` and `ingest.layouts` parameters."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, TypedDict

from bank.settings import setting

Column = Literal["path", "identity", "camera", "split", "track", "frame", "box", "visibility"]
BoxFormat = Literal["xywh", "xyxy", "cxcywh"]


@dataclass(frozen=True)
class SplitParams:
    """How identities are assigned to splits, where a dataset does not say."""

    test_share: float = setting(0.25, "fraction of identities kept for testing, in data with no split", ge=0, lt=1)
    validation: float = setting(0.0, "fraction of training identities held out, scored as `validation`", ge=0, le=0.5)
    seed: int = setting(0, "seed of those two splits, and of the choice of queries", ge=0)
    partial_queries: Literal["partial", "occluded"] = setting(
        "partial", "Partial-REID's queries: partial as in DOAN, or occluded as in MotionBlur"
    )
    frame_step: int = setting(5, "tracks: crop one frame in this many", ge=1)
    frame_gap: int = setting(20, "tracks: minimum frames between an identity's queries and gallery images", ge=1)


class Declaration(TypedDict, total=False):
    """What the user states about one dataset, in `ingest.layouts.NAME`. An absent key is left to the reader."""

    pattern: str | list[str]  # such as "{camera}/{identity}/*"; an image is read by the first that matches
    exclude: list[str]  # glob patterns of the images, tables and directories to leave out
    table: str  # the path of the table, relative to the dataset's directory
    columns: dict[Column, str | None]  # each field's heading; None says that the table has no such column
    box_format: BoxFormat
    identity_scope: Literal["dataset", "split"]  # "split": training and test identities are numbered independently
    track_scope: Literal["sequence", "scene", "global"]  # where equal track IDs are one identity
    classes: list[str]  # the classes of gt.txt or a table to keep, by number or by name
    frame_offset: int  # the number in an image's name, minus its frame number in gt.txt


Layouts = Mapping[str, Declaration]  # by the dataset's name in data/
