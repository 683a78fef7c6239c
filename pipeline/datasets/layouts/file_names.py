"""The benchmarks' conventions for labels in file names."""

import re
from pathlib import Path

from pipeline.datasets.inventory import Inventory
from pipeline.datasets.labels import MISSING
from pipeline.datasets.records import Record

MARKET_NAME = re.compile(r"(?P<identity>-1|\d+)_c(?P<camera>\d{1,6})", re.IGNORECASE)  # 0002_c1s1_000451_03.jpg
LTCC_NAME = re.compile(r"(?P<identity>\d+)_\d+_c(?P<camera>\d+)_\d+\.")  # 001_1_c11_015833.png, with an outfit number
MSMT_NAME = re.compile(r"(?P<identity>\d+)_\d+_(?P<camera>\d+)_\d{4}(?:morning|noon|afternoon)_")
MARS_NAME = re.compile(r"(?P<identity>00-1|\d{4})C(?P<camera>\d)T(?P<track>\d{4})F(?P<frame>\d{3,6})\.")
NUMBERED_NAME = re.compile(r"(?P<identity>-1|\d+)")


def match_camera_name(path: Path) -> re.Match[str] | None:
    """Match the file name against each convention that gives an identity and a camera."""
    matches = (convention.match(path.name) for convention in (MARKET_NAME, LTCC_NAME, MSMT_NAME, MARS_NAME))
    return next(filter(None, matches), None)


def read_file_names(
    inventory: Inventory, paths: list[Path], split: str, convention: re.Pattern[str], example: str
) -> list[Record]:
    """Return a record for each of `paths`, which must all follow `convention`. `example` shows such a name."""
    matches = {path: convention.match(path.name) for path in paths}
    misnamed = [path for path, match in matches.items() if not match]
    inventory.refuse_files(
        misnamed, f"these file names give no labels. Rename them like {example}, or give a --pattern"
    )
    records = []
    for path, match in matches.items():
        labels = match.groupdict() if match else {}
        identity = MISSING if labels["identity"].endswith("-1") else labels["identity"]
        frame = int(labels["frame"]) if "frame" in labels else None
        camera, track = labels.get("camera", MISSING), labels.get("track", MISSING)
        records.append(Record(path, identity, camera, track, frame, split=split))
    return records
