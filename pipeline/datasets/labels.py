"""Identity, camera and split labels: their spellings, and the markers of a missing value."""

import re
import unicodedata
from collections.abc import Callable

MISSING = ""
NO_CAMERA, NO_QUERY_CAMERA = -1, -2  # they differ, so that a query with no camera can match any gallery image
SPLIT_NAMES = {
    "train": "train", "training": "train", "trainset": "train",
    "val": "val", "valid": "val", "validation": "val", "dev": "val", "eval": "val",
    "test": "test", "testing": "test", "testset": "test",
    "query": "query", "queries": "query", "probe": "query",
    "gallery": "gallery",
}  # fmt: skip
PERSON_LABELS = {"human", "pedestrian", "pedestrians", "people", "person", "persons"}  # names of the class
_CATCH_ALL_LABELS = {
    "background", "distractor", "distractors", "ignore", "ignored", "misc", "noise", "other", "others", "outliers",
    "trash",
}  # fmt: skip
_MISSING_MARKERS = {
    "", "?", "na", "n/a", "nan", "none", "null", "junk",
    "unassigned", "unidentified", "unknown", "unlabeled", "unlabelled", "unsorted",
    "inf", "div/0!", "name?", "null!", "num!", "ref!", "value!",  # a spreadsheet's errors, after their #
}  # fmt: skip
_GIVEN_NAMES = {"Na", "Nan"}  # no tool capitalises its missing-value marker like this
_INTEGER = re.compile(r"(-?)0*(\d+)(?:\.0+)?")  # a data frame writes 12 as 12.0 once its column has an empty cell
_TRAILING_NUMBER = re.compile(r"^(\D*)0+(?=\d+$)")
_CAMERA_NUMBER = re.compile(r"(?:c|cam|camera)[ _-]?0*(\d+)")


def parse_label(text: str) -> str:
    """Return `text` trimmed, with an integer in its shortest form. A marker or negative integer is `MISSING`."""
    text = text.strip()
    if integer := _INTEGER.fullmatch(text):
        return MISSING if integer[1] else integer[2]
    is_marker = text.casefold().strip("_-#<>()[] ") in _MISSING_MARKERS and text not in _GIVEN_NAMES
    return MISSING if is_marker else text


def normalize_label(text: str) -> str:
    """Return a key that ignores letter case, Unicode form, repeated spaces and the zero padding of `p01`."""
    folded = unicodedata.normalize("NFKC", parse_label(text)).casefold()
    return _TRAILING_NUMBER.sub(r"\1", " ".join(folded.split()))


def normalize_camera(text: str) -> str:
    """Return a key like `normalize_label`'s, under which `cam_01`, `Camera 1`, `c1` and `1` are equal too."""
    label = normalize_label(text)
    match = _CAMERA_NUMBER.fullmatch(label)
    return match[1] if match else label


def is_catch_all_label(text: str) -> bool:
    """Whether `text` names a collection of unrelated images, such as `distractors`, and not one person."""
    return text.casefold().strip("_- ") in _CATCH_ALL_LABELS


def unify_labels(texts: list[str], normalize: Callable[[str], str] = normalize_label) -> list[str]:
    """Replace each text by the first spelling of its label. Seeded splits hash that spelling, not the key."""
    first_spellings: dict[str, str] = {}
    unified = {text: first_spellings.setdefault(normalize(text), parse_label(text)) for text in dict.fromkeys(texts)}
    return [unified[text] for text in texts]


def number_cameras(cameras: list[str], query_count: int) -> list[int]:
    """Return a number for each unified label: its own, if all are numbers. The first `query_count` are queries'."""
    names = sorted(set(cameras) - {MISSING})
    are_numbers = all(name.isascii() and name.isdecimal() and len(name) < 10 for name in names)
    numbers = {name: int(name) if are_numbers else index for index, name in enumerate(names)}
    return [
        numbers.get(camera, NO_QUERY_CAMERA if index < query_count else NO_CAMERA)
        for index, camera in enumerate(cameras)
    ]


def split_words(text: str) -> list[str]:
    """Return the lower-case words and numbers of a heading or file name: `camID_2` gives cam, id and 2."""
    separated = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", text))
    return re.findall(r"[^\W\d_]+|\d+", separated.casefold())
