"""Directories of identities, tables and tracks."""

import csv
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from bank.storage.digests import hash_pixels
from bank.thumbnails import make_thumbnail
from pipeline.formats.images import ImageSet
from tests.support import make_image

OWN = ("ingest", "--set", "ingest.train=own", "--set", "ingest.tests=[own]")
TRAIN, VALIDATION, TEST = (Path("artifacts", name) for name in ("dataset.h5", "validation.h5", "tests/own.h5"))


@pytest.fixture
def own(project):
    """12 people with 4 images each, as `PERSON/SHOT.png`."""
    for seed, (person, shot) in enumerate(np.ndindex(12, 4)):
        Path(f"data/own/person {person}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(make_image(seed, (16, 8))).save(f"data/own/person {person}/{shot}.png")
    return Path("data/own")


def list_identities(path):
    return {name.split("/")[0] for name in ImageSet(path).names}


def test_a_directory_for_each_person_is_split_by_identity_and_by_the_seed(own, doan):
    assert "no cameras" in doan(*OWN, "--set", "ingest.split.validation=0.25")
    groups = [list_identities(path) for path in (TRAIN, VALIDATION, TEST)]
    assert [len(group) for group in groups] == [7, 2, 3]
    assert len(set.union(*groups)) == 12
    test = ImageSet(TEST)
    assert (test.queries, len(set(test.names))) == (3, 12)
    assert not set(test.cameras[:3]) & set(test.cameras[3:])
    assert "occluded_queries" not in test.file.attrs
    assert (set(test.tracks), test.frame_thumbnails.shape, test.frame_digests) == ({-1}, (0, 8, 8, 3), [])
    doan(*OWN)
    assert (list_identities(TRAIN), list_identities(TEST)) == (groups[0] | groups[1], groups[2])
    doan(*OWN, "--set", "ingest.split.seed=1")
    assert list_identities(TEST) != groups[2]


def test_an_unsplit_set_that_is_not_trained_on_is_tested_whole(own, doan):
    doan("ingest", "--set", "ingest.tests=[own]")
    assert len(list_identities(TEST)) == 12


def test_directories_inside_a_persons_are_cameras(own, doan):
    for path in list(own.rglob("*.png")):
        (directory := path.with_name("door" if path.stem in "01" else "hall")).mkdir(exist_ok=True)
        path.rename(directory / path.name)
    doan(*OWN)
    train = ImageSet(TRAIN)
    assert train.cameras.tolist() == ["hall" in name for name in train.names]
    (own / "person 1/hall/2.png").rename(own / "person 1/2.png")
    assert "person 1/2.png" in doan(*OWN, ok=False)


def test_training_sets_are_combined_with_their_people_kept_apart(project, doan):
    for seed, (person, shot) in enumerate(np.ndindex(2, 3)):
        Path("data/own/bounding_box_train").mkdir(parents=True, exist_ok=True)
        Image.fromarray(make_image(seed)).save(f"data/own/bounding_box_train/000{person + 1}_c1_{shot}.jpg")
    doan("ingest", "--set", "ingest.also_train=[own]")
    assert sorted(np.bincount(ImageSet(TRAIN).identity_labels)) == [3, 3, 4, 4, 4, 4, 4, 4]
    Path("data/again").symlink_to(Path("data/people").resolve())
    assert "share images" in doan("ingest", "--set", "ingest.also_train=[again]", ok=False)


def make_table_rows():
    return [["path", "identity", "camera", "split"]] + [
        [f"person {p}/{s}.png", f"Zoë, {p}", f"cam{s % 2}", "train" if p < 8 else "gallery" if s else "query"]
        for p, s in np.ndindex(12, 4)
    ]


def write_table(rows, encoding="utf-8", **dialect):
    with Path("data/own/images.csv").open("w", encoding=encoding, newline="") as file:
        csv.writer(file, **dialect).writerows(rows)


def test_a_table_gives_people_cameras_and_splits_however_it_was_saved(own, doan):
    header, *rows = make_table_rows()
    write_table([header, *rows], lineterminator="\n")
    doan(*OWN)
    train, test = ImageSet(TRAIN), ImageSet(TEST)
    assert train.identity_labels.tolist() == np.repeat(range(8), 4).tolist()
    assert train.cameras.tolist() == [0, 1] * 16
    assert set(test.names[: test.queries]) == {f"person {person}/0.png" for person in range(8, 12)}
    clean = train.digest, test.digest

    windows = [[path.replace("/", "\\"), *rest] for path, *rest in rows]
    absolute = [[own.resolve() / path, *rest] for path, *rest in rows]
    for table, options in (
        ([["Path", " Identity", "CAMERA", "Split"], [], *windows, [""] * 4], {"encoding": "utf-8-sig"}),
        ([row[::-1] for row in [header, *absolute[::-1]]], {"delimiter": ";"}),
    ):
        write_table(table, **options)
        doan(*OWN)
        assert (ImageSet(TRAIN).digest, ImageSet(TEST).digest) == clean


def test_a_table_of_only_paths_and_identities_is_split_like_directories(own, doan):
    write_table([row[:2] for row in make_table_rows()])
    doan(*OWN)
    assert (len(list_identities(TRAIN)), len(list_identities(TEST) - list_identities(TRAIN))) == (9, 3)


def test_a_table_with_boxes_packs_the_crops(own, doan):
    header, *rows = make_table_rows()
    write_table([[*header, "bbox"], *([*row, "[3, 9, 4, 6]"] for row in rows)])
    doan(*OWN)
    np.testing.assert_array_equal(ImageSet(TRAIN).images[0], make_image(0, (16, 8))[9:15, 3:7])
    write_table([[*header, "bbox"], *([*row, "[30, 9, 4, 6]"] for row in rows)])
    assert "lies outside its 8x16 pixels" in doan(*OWN, ok=False)


def test_a_test_sets_declaration_is_used_and_leaves_the_training_file_unchanged(own, doan):
    doan("ingest")
    training_bytes = TRAIN.read_bytes()
    doan("ingest", "--set", "ingest.tests=[own]", "--set", 'ingest.layouts.own.pattern="{identity}/{camera}.png"')
    test = ImageSet(TEST)
    assert test.cameras.tolist() == [int(Path(name).stem) for name in test.names]
    assert TRAIN.read_bytes() == training_bytes


def test_a_validation_set_with_a_training_image_leaves_no_file(own, doan):
    for directory in own.iterdir():
        Image.fromarray(make_image(99)).save(directory / "copy.png")
    assert "training images too" in doan(*OWN, "--set", "ingest.split.validation=0.25", ok=False)
    assert not list(Path("artifacts").glob("*.h5"))


def write_sequence(directory, rows):
    for part in ("img1", "gt"):
        (directory / part).mkdir(parents=True)
    for frame in range(1, 41):
        Image.fromarray(make_image(frame, (100, 120))).save(directory / f"img1/{frame:06}.png")
    (directory / "gt/gt.txt").write_text("".join(",".join(map(str, row)) + "\n" for row in rows))


def test_tracks_give_occluded_queries_and_a_clear_gallery_from_other_moments(project, doan):
    def get_visibility(frame):
        return 0.1 if frame < 5 else 0.5 if frame < 15 else 1

    kinds = {1: (1, 1), 2: (1, 1), 3: (0, 1), 4: (1, 7)}  # 3 is to be ignored, and 4 is no pedestrian
    rows = [(f, t, 20 * t + 1, 11, 20, 60, *kinds[t], get_visibility(f)) for f in range(1, 41) for t in kinds]
    for copy in ("MOT17-02-DPM", "MOT17-02-SDP"):
        write_sequence(Path("data/own/train", copy), rows)
    assert "is a copy of" in doan("ingest", "--set", "ingest.tests=[own]")
    test = ImageSet(TEST)
    found = [(int(Path(name).name[:6]), int(name[-1])) for name in test.names]
    assert found[: test.queries] == [(6, 1), (6, 2), (11, 1), (11, 2)]
    assert found[test.queries :] == [(31, 1), (31, 2), (36, 1), (36, 2)]
    for (frame, track), image, person in zip(found, test.images, test.identity_labels, strict=True):
        np.testing.assert_array_equal(image, make_image(frame, (100, 120))[10:70, 20 * track : 20 * track + 20])
        assert person == track - 1
    assert test.file.attrs["occluded_queries"]
    assert test.tracks.tolist() == test.identity_labels.tolist()
    frames = [make_image(frame, (100, 120)) for frame in (6, 11, 31, 36)]
    assert test.frame_digests == list(map(hash_pixels, frames))
    np.testing.assert_array_equal(test.frame_thumbnails, list(map(make_thumbnail, frames)))

    Path("data/own/train/MOT17-02-DPM/gt/gt.txt").write_text("1,1,20,11,twenty,60\n")
    assert "gt.txt: each line must be numbers" in doan("ingest", "--set", "ingest.tests=[own]", ok=False)


def test_a_real_sequence_with_no_visibility_is_queried_from_the_start_of_each_track(real_data, project, doan):
    Path("data/own").symlink_to(real_data / "mot-sequence")
    doan("ingest", "--set", "ingest.tests=[own]")
    test = ImageSet(TEST)
    frames = np.array([int(Path(name).name[:6]) for name in test.names])
    assert len(set(test.identity_labels[: test.queries])) >= 3
    for frame, person in zip(frames[: test.queries], test.identity_labels, strict=False):
        assert frames[test.queries :][test.identity_labels[test.queries :] == person].min() >= frame + 20
