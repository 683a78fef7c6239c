"""Whether directories are likely to be identities and cameras, and the patterns to offer if not."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from itertools import permutations
from pathlib import Path

from bank.errors import InputError
from pipeline.datasets.inventory import BINARY_TABLE_SUFFIXES, TEXT_SUFFIXES, Inventory
from pipeline.datasets.labels import PERSON_LABELS, SPLIT_NAMES, normalize_label, parse_label, split_words
from pipeline.datasets.layouts.file_names import match_camera_name
from pipeline.datasets.records import UNSPLIT, Record

CAMERA_WORDS = {"c", "cam", "camera", "cctv", "ch", "channel", "view"}
IDENTITY_WORDS = {"id", "identity", "p", "ped", "pedestrian", "person", "pid", "subject"}
GROUPING_WORDS = {
    "batch", "chunk", "clip", "crops", "day", "frames", "images", "img", "imgs", "labels", "masks", "part", "scene",
    "seq", "sequence", "session", "shard", "shot", "video",
}  # fmt: skip
SPLIT_WORDS = SPLIT_NAMES.keys() - {"dev", "val"}  # which are also given names
_DATE = re.compile(r"(19|20)\d\d[-_.]?(0[1-9]|1[0-2])[-_.]?[0-3]\d")
_CAMERA_IN_NAME = re.compile(
    r"(?P<prefix>(?:^|[_\-. ])(?:c|cam|camera)[_-]?)(?P<camera>\d{1,4}|(?<=cam)[a-z])(?=[_\-. ]|s\d)", re.IGNORECASE
)
_NUMBER_FIELDS = re.compile(r"\d+([_-])\d+\1\d+")
_NUMBER_FIELD_ORDERS = (("{identity}", "{camera}", "*"), ("{camera}", "{identity}", "*"), ("*", "*", "{identity}*"))
_CHECKSUM_LINE = re.compile(rb"^[0-9a-f]{32,128} [ *].*", re.MULTILINE)  # as md5sum and sha256sum write it
MAX_PAIRED_GALLERY_RATIO = 1.5  # if file names are identities, the gallery has about one image for each query
MAX_SUGGESTIONS = 10


def check_plausibility(inventory: Inventory, records: list[Record], directories: Mapping[str, Path]) -> None:
    """Raise `InputError`, with the patterns to choose from, if the default reading in `records` is doubtful."""
    labelled = [record for record in records if parse_label(record.identity)]
    if not labelled:
        return
    _refuse_unread_annotations(inventory)
    if doubt := next(_find_doubts(labelled, directories), None):
        example = max(labelled, key=lambda record: len(record.path.parts) - len(directories[record.split].parts))
        patterns = list(_suggest_patterns(inventory, example, directories))[:MAX_SUGGESTIONS]
        raise InputError(
            f"{inventory.directory}: cannot tell where its paths give the identity and the camera, because {doubt}. "
            f"Choose or adapt the pattern that fits {inventory.get_relative_name(example.path)!r}:"
            + "".join(inventory.format_remedy(pattern=pattern) for pattern in patterns)
        )


def is_named_like(name: str, words: Collection[str]) -> bool:
    """Whether `name` is one of `words`, alone or with an index: `cam`, `Cam_02` or `camera_b`."""
    first, *rest = split_words(name) or [""]
    is_bare_letter = len(first) == 1 and not rest
    return first in words and not is_bare_letter and all(word.isdecimal() or len(word) == 1 for word in rest)


def is_camera_name(name: str) -> bool:
    """Whether `name` is like `c001`, `channel 2` or `front_camera`."""
    return is_named_like(name, CAMERA_WORDS) or bool({"cam", "camera", "view"} & set(split_words(name)))


def _find_doubts(records: list[Record], directories: Mapping[str, Path]) -> Iterator[str]:
    depths = {len(record.path.parts) - len(directories[record.split].parts) - 1 for record in records}
    identities = sorted({record.identity for record in records})
    cameras = sorted({normalize_label(record.camera) for record in records} - {""})
    name_matches = [match_camera_name(record.path) for record in records]

    if max(depths) > 2:
        yield f"its images lie {max(depths)} directories deep"
    if splits := [name for name in identities if SPLIT_WORDS & set(split_words(name))]:
        yield f"the identity {splits[0]!r} is named like a split"
    unlikely = [
        name
        for name in identities
        if is_camera_name(name) or is_named_like(name, GROUPING_WORDS) or _DATE.fullmatch(name)
    ]
    if 2 * len(unlikely) >= len(identities):
        yield f"{unlikely[0]!r} is not named like an identity"
    if classes := [name for name in identities if name.casefold() in PERSON_LABELS]:
        yield f"{classes[0]!r} is named like a detector's class, not like an identity"
    yield from _find_file_name_doubts([r for r in records if r.path.parent == directories[r.split] and not r.camera])
    if max(depths) == 2 and not any(name_matches):
        if len(cameras) > len(identities) and not all(map(is_camera_name, cameras)):
            yield f"IDENTITY/CAMERA/ would give more cameras ({len(cameras)}) than identities ({len(identities)})"
        unlikely = [n for n in cameras if is_named_like(n, IDENTITY_WORDS) or n in SPLIT_WORDS]
        if 2 * len(unlikely) > len(cameras):
            yield f"{unlikely[0]!r} is not named like a camera"

    numbers_in_names = defaultdict(set)
    for record, match in zip(records, name_matches, strict=True):
        if match:
            numbers_in_names[record.identity].add(parse_label(match["identity"]))
    if 2 * sum(len(numbers) > 1 for numbers in numbers_in_names.values()) > len(identities):
        yield "the file names within one directory start with different identities"
    if max(depths) == 1 and not cameras and _have_identity_prefixes(records, len(identities)):
        yield "its file names start with prefixes that recur like identities, and outnumber its directories"
    if not cameras:
        camera_matches = [match for record in records if (match := _CAMERA_IN_NAME.search(record.path.name))]
        if 2 * len(camera_matches) > len(records) and len({match["camera"] for match in camera_matches}) > 1:
            yield "its file names seem to hold cameras"
        elif len(identities) > 2 and max(Counter(record.identity for record in records).values()) == 1:
            yield "every identity would have a single image"


def _find_file_name_doubts(records: list[Record]) -> Iterator[str]:
    """`records` have no identity directory, and take their identity from the number that starts the file name."""
    if 2 * sum(bool(_NUMBER_FIELDS.match(record.path.name)) for record in records) > len(records):
        yield "its file names hold several numbers, of which any may be the identity or the camera"
    if 2 * sum(bool(re.match(r"\d+[a-f]+\d", record.path.name)) for record in records) > len(records):
        yield "its file names look like hashes"
    counts = Counter(record.split for record in records if record.path.stem.isdecimal())
    if counts["query"] and counts["gallery"] + counts["test"] > MAX_PAIRED_GALLERY_RATIO * counts["query"]:
        yield "its file names may be serial numbers, which do not say who is in an image"


def _have_identity_prefixes(records: list[Record], directory_count: int) -> bool:
    """Whether the images look like `CAMERA/IDENTITY_n.jpg`: each prefix has several images in several directories."""
    prefixes = [None if _DATE.match(r.path.name) else re.match(r"([^\W_]+)[_-]", r.path.name) for r in records]
    groups = {(prefix[1], record.identity) for prefix, record in zip(prefixes, records, strict=True) if prefix}
    prefix_count = len({prefix for prefix, _ in groups})
    recur = len(records) >= 2 * len(groups) >= 3 * prefix_count
    return all(prefixes) and recur and prefix_count > directory_count


def _suggest_patterns(inventory: Inventory, example: Record, directories: Mapping[str, Path]) -> Iterator[str]:
    directory = directories[example.split]
    if example.split == UNSPLIT:
        prefix = "*/" * (len(directory.parts) - len(inventory.directory.parts))
    else:
        prefix = "**/*{split}/"
    names = example.path.parts[len(directory.parts) : -1]
    split_levels = [level for level, name in enumerate(names) if SPLIT_WORDS & set(split_words(name))]
    free_levels = [level for level in range(len(names)) if level not in split_levels]

    def format_pattern(fields: Mapping[int, str], file_name: str = "*") -> str:
        segments = dict.fromkeys(split_levels, "*{split}*") | dict(fields)
        return prefix + "/".join([*(segments.get(level, "*") for level in range(len(names))), file_name])

    camera_match = _CAMERA_IN_NAME.search(example.path.name)
    # The prefix includes its separator, so that `_c{camera}` does not match inside a word such as `alice`.
    camera_field = f"{camera_match['prefix']}{{camera}}*" if camera_match else "*"
    camera_name = f"*{camera_field}" if camera_match and camera_match.start() else camera_field
    if len(free_levels) <= 3:
        for identity_level, camera_level in permutations(free_levels, 2):
            yield format_pattern({identity_level: "{identity}", camera_level: "{camera}"})
    for level in reversed(free_levels):
        yield format_pattern({level: "{identity}"}, camera_name)
    separator = re.search(r"[_\-. ]", example.path.name)
    identity_name = f"{{identity}}{separator[0] if separator else '.'}"
    if camera_match and not camera_match.start():
        yield format_pattern(
            {}, f"{camera_match['prefix']}{{camera}}{example.path.name[camera_match.end()]}{{identity}}*"
        )
    elif camera_match and separator and camera_match.start() == separator.start():
        yield format_pattern({}, "{identity}" + camera_field)
    else:
        yield format_pattern({}, identity_name + camera_name)
    if numbers := _NUMBER_FIELDS.match(example.path.name):
        for fields in _NUMBER_FIELD_ORDERS:
            yield format_pattern({}, numbers[1].join(fields))
    if camera_match:
        yield format_pattern(dict.fromkeys(free_levels[:1], "{identity}"), "*" if free_levels else identity_name + "*")
    elif free_levels:
        yield format_pattern({free_levels[-1]: "{camera}"}, identity_name + "*")


def _refuse_unread_annotations(inventory: Inventory) -> None:
    """A spreadsheet, or a text file that names the images, probably holds the real labels."""
    image_names = {image.name.encode(errors="surrogateescape") for image in inventory.images}
    unread = []
    for path in inventory.annotations:
        if path.suffix.lower() in BINARY_TABLE_SUFFIXES:
            unread.append(path)
        elif path.suffix.lower() in TEXT_SUFFIXES and path.is_file():
            content = _CHECKSUM_LINE.sub(b"", path.read_bytes())
            named_images = image_names.intersection(re.split(rb"[\s\"',;:/\\<>]+", content))
            if len(named_images) > max(1, len(image_names) // 4):
                unread.append(path)
    inventory.refuse_files(
        unread, "these files may hold its labels, but are not read. Convert them to a CSV with path and identity"
    )
