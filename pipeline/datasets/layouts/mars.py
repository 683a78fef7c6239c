"""MARS, whose tracklets are read as single frames."""

from pathlib import Path

from bank.errors import InputError
from pipeline.datasets.inventory import Inventory
from pipeline.datasets.layouts.file_names import MARS_NAME, read_file_names
from pipeline.datasets.records import Manifest, Record
from pipeline.datasets.text import read_entries

DISTRACTOR = "0000"
TRACKLET_NAME_LENGTH = len("0001C1T0001")


def matches_signature(inventory: Inventory, root: Path) -> bool:
    return bool(inventory.find_subdirectory(root, "bbox_train", "bbox_test"))


def read_manifest(inventory: Inventory, root: Path) -> Manifest:
    train = _read_sampled_frames(inventory, root / "bbox_train", "train")
    test = _read_sampled_frames(inventory, root / "bbox_test", "test")
    if (root / "info/query_IDX.mat").is_file():
        tracklets = _read_query_tracklets(root / "info")
        test = [
            r._replace(split="query" if r.path.name[:TRACKLET_NAME_LENGTH] in tracklets else "gallery") for r in test
        ]
        protocol = "single frames of the published query tracklets"
    else:
        reason = "a distractor, which needs the published queries of info/query_IDX.mat"
        inventory.exclude_files((record.path for record in test if record.identity == DISTRACTOR), reason)
        test = [record for record in test if record.identity != DISTRACTOR]
        protocol = "single frames, drawn at random"
    return Manifest(root, "MARS", train + test, protocol=protocol)


def _read_sampled_frames(inventory: Inventory, directory: Path, split: str) -> list[Record]:
    records = read_file_names(inventory, inventory.list_images(directory), split, MARS_NAME, "0001C1T0001F001.jpg")
    step = inventory.split.frame_step
    unsampled = (record.path for record in records if (record.frame or 0) % step != 1 % step)
    inventory.exclude_files(unsampled, f"between the sampled frames (ingest.split.frame_step is {step})")
    return [record for record in records if record.path not in inventory.explained_paths]


def _read_query_tracklets(info_directory: Path) -> set[str]:
    """Return the file-name prefix of each query tracklet. The files' indices count from 1."""
    from scipy.io import loadmat

    names = read_entries(info_directory / "test_name.txt")
    try:
        tracklets = loadmat(str(info_directory / "tracks_test_info.mat"))["track_test_info"]  # (T, 4): first name, ...
        query_indices = loadmat(str(info_directory / "query_IDX.mat"))["query_IDX"].ravel()
        return {names[int(tracklets[int(index) - 1, 0]) - 1][:TRACKLET_NAME_LENGTH] for index in query_indices}
    except Exception as error:  # loadmat fails in many ways on a damaged file
        raise InputError(
            f"{info_directory}: query_IDX.mat, tracks_test_info.mat or test_name.txt is missing or damaged. "
            "Restore them from MARS's evaluation code."
        ) from error
