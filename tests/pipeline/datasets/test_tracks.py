"""Sequences in MOTChallenge's layout."""

import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from bank.errors import InputError
from pipeline.datasets.inventory import Inventory
from pipeline.datasets.params import SplitParams
from pipeline.datasets.reading import check_occluder_directory, list_occluder_photos
from pipeline.datasets.records import Manifest, Record
from pipeline.datasets.splitting import split_for_testing, split_for_training
from tests.pipeline.datasets.builders import count_excluded, get_remedy, make_rows, read, touch, write_sequence

SAMPLED_FRAMES = (1, 6, 11)


def list_boxes(dataset):
    return [(record.frame, int(record.track)) for record in dataset.manifest.records]


@pytest.mark.parametrize(
    ("make_tail", "labels", "tracks"),
    [
        (lambda f, t: (), (), (1, 2, 3)),
        (lambda f, t: (1, 4.5, 7.25, 0), (), (1, 2, 3)),
        (lambda f, t: (int(t != 1), 7 if t == 2 else 1, 1), (), (3,)),
        (lambda f, t: (1, 1 if t == 1 else 2, 1.0), ("car", "Person"), (2, 3)),
        (lambda f, t: (0.87, 2 if t == 3 else 0, t - 1), (), (1, 2)),
        (lambda f, t: (0.87, 1 if t == 3 else 0, -1, -1), (), (1, 2)),
        (lambda f, t: (0.87, -1, -1, -1), (), (1, 2, 3)),
    ],
    ids=["six columns", "MOT15", "MOT17", "CVAT", "COCO classes", "COCO classes in ten columns", "scores"],
)
def test_only_people_are_read_from_each_dialect(tmp_path, make_tail, labels, tracks):
    write_sequence(tmp_path, [*make_rows(make_tail), (6, -1, 1, 1, 20, 60, *make_tail(6, 2))], labels=labels)
    dataset = read(tmp_path)
    assert list_boxes(dataset) == [(frame, track) for frame in SAMPLED_FRAMES for track in tracks]
    shift = 1 if labels else 0  # CVAT counts pixels from 0
    for record in dataset.manifest.records:
        left = 20 * int(record.track) + shift
        assert (record.box, record.visibility) == ((10 + shift, left, 70 + shift, left + 20), None)
    excluded = {unit: sum(e.count for e in dataset.inventory.exclusions if e.unit == unit) for unit in ("row", "image")}
    assert excluded == {"row": 34 - 3 * len(tracks), "image": 8}


@pytest.mark.parametrize(
    ("labels", "confidence", "option"), [(("car", "worker"), 1, "--class worker"), ((), 0.9, "--class 2")]
)
def test_classes_with_no_known_person_must_be_declared(tmp_path, labels, confidence, option):
    write_sequence(tmp_path, make_rows(lambda f, t: (confidence, 3 if t == 1 else 2, 1)), labels=labels)
    dataset = read(tmp_path, **get_remedy(tmp_path, "which of its classes", option))
    assert {track for _, track in list_boxes(dataset)} == {2, 3}


def test_an_occlusion_checkbox_drops_hidden_boxes_and_grades_nothing(tmp_path):
    write_sequence(tmp_path, make_rows(lambda f, t: (1, 1, int((f, t) != (6, 1)))))
    dataset = read(tmp_path)
    assert set(list_boxes(dataset)) == {(f, t) for f in SAMPLED_FRAMES for t in (1, 2, 3)} - {(6, 1)}
    assert {record.visibility for record in dataset.manifest.records} == {None}


@pytest.mark.parametrize("cell", ["", -1, "nan", "NA"])
def test_one_missing_visibility_excludes_only_its_box(tmp_path, cell):
    write_sequence(tmp_path, make_rows(lambda f, t: (1, 1, cell if (f, t) == (1, 1) else t / 4), (1, 3, 4)))
    dataset = read(tmp_path)
    assert [record.visibility for record in dataset.manifest.records] == [0.75, 1] * 3
    assert (count_excluded(dataset, "no visibility"), count_excluded(dataset, "30% visible")) == (1, 2)


@pytest.mark.parametrize(
    ("row", "cause"),
    [((1, 4, 1, 1, "wide", 60), "line 34"), ((1, 4, 1, 1, 20, 60, 1, 1, 1, 1), "line 34 has 10 columns"),
     ((1, 4, 1, 1, 20, 60, 1, 1, 50), "track 4 in frame 1 is 50"), ((16, 4, 1, 1, 20, 60), "lacks frames")],
)  # fmt: skip
def test_a_faulty_row_is_named(tmp_path, row, cause):
    write_sequence(tmp_path, [*make_rows(), row])
    with pytest.raises(InputError, match=cause):
        read(tmp_path)


@pytest.mark.parametrize(("first_row", "first_image"), [(0, 1), (1, 0)])
def test_frames_that_count_from_different_numbers_need_an_offset(tmp_path, first_row, first_image):
    rows = [(first_row + index, 1, 11 + index, 11, 20, 60) for index in range(8)]
    write_sequence(tmp_path, rows, range(first_image, first_image + 8), name="frame_{:06}.bmp")
    declaration = get_remedy(tmp_path, "count from 0", f"--frame-offset {first_image - first_row}")
    lefts = {record.path.name: record.box[1] for record in read(tmp_path, **declaration).manifest.records}
    assert lefts == {f"frame_{number:06}.bmp": 10 + number - first_image for number in (1, 6)}


def test_split_directories_of_sequences_are_kept(tmp_path):
    for seed, name in enumerate(("train1/dance1", "train2/dance2", "val/dance4")):
        write_sequence(tmp_path / name, make_rows(), seed=seed)
    touch(tmp_path, "test1/dance3/img1/1.jpg")
    dataset = read(tmp_path, SplitParams(frame_gap=5))
    train, test = split_for_training(*dataset)[0], split_for_testing(*dataset, trained_on=True)
    assert {record.path.parts[-3] for record in train} == {"dance1", "dance2"}
    assert {record.path.parts[-3] for record in test.query + test.gallery} == {"dance4"}
    assert (len({record.identity for record in train}), count_excluded(dataset, "has no gt")) == (6, 1)


@pytest.mark.parametrize(
    ("scope", "identity_count", "camera_count"), [("global", 3, 4), ("scene", 6, 4), ("sequence", 12, 0)]
)
def test_cameras_that_share_track_ids_need_a_scope(tmp_path, scope, identity_count, camera_count):
    for seed, name in enumerate(("mall/c001", "mall/c002", "park/c001", "park/c002")):
        write_sequence(tmp_path / name, make_rows(), seed=seed)
    records = read(tmp_path, **get_remedy(tmp_path, "share track IDs", f"--track-scope {scope}")).manifest.records
    assert len({record.identity for record in records}) == identity_count
    assert len({record.camera for record in records} - {""}) == camera_count


@pytest.mark.parametrize(("frames", "name"), [(range(6, 20), "{:06}.bmp"), (range(1, 12), "{:06}.png")])
def test_a_second_annotation_of_one_video_is_refused(tmp_path, frames, name):
    write_sequence(tmp_path / "first", make_rows())
    write_sequence(tmp_path / "second", make_rows(tracks=(4, 5), frames=frames), frames, name=name)
    for path in (tmp_path / "second").rglob("*.png"):
        Image.open(path).save(path.with_suffix(".jpg"), quality=98, subsampling=0)
        path.unlink()
    dataset = read(tmp_path, **get_remedy(tmp_path, "annotate the same video", "--exclude second"))
    assert {track for _, track in list_boxes(dataset)} == {1, 2, 3}


def test_an_exact_copy_of_a_sequence_is_excluded(tmp_path):
    write_sequence(tmp_path / "MOT17-02-DPM", make_rows())
    shutil.copytree(tmp_path / "MOT17-02-DPM", tmp_path / "MOT17-02-SDP")
    dataset = read(tmp_path)
    assert (len(dataset.manifest.records), count_excluded(dataset, "is a copy of")) == (9, 11)


def split_one_track(directory, visibilities, frame_gap):
    records = [Record(Path("a"), "1", "", "1", f, (0, 0, 1, 1), v) for f, v in enumerate(visibilities)]
    records.append(Record(Path("b"), "distractor"))
    inventory = Inventory(directory, "", {}, SplitParams(frame_gap=frame_gap))
    query, gallery = split_for_testing(Manifest(directory, "", records), inventory, trained_on=False)
    return query, gallery[:-1]


@pytest.mark.parametrize("frame_gap", [1, 2, 7])
def test_the_gallery_is_every_clear_frame_that_is_far_from_all_queries(tmp_path, frame_gap):
    visibilities = np.random.default_rng(frame_gap).choice([0.5, 0.8, 1], 200, p=[0.05, 0.15, 0.8]).tolist()
    queries = [frame for frame, visibility in enumerate(visibilities) if visibility == 0.5]
    gallery = [f for f, v in enumerate(visibilities) if v == 1 and all(abs(f - q) >= frame_gap for q in queries)]
    test = split_one_track(tmp_path, visibilities, frame_gap)
    assert [[record.frame for record in side] for side in test] == [queries, gallery]


def test_splitting_a_long_track_takes_linear_memory(tmp_path):
    tracemalloc.start()
    try:
        split_one_track(tmp_path, [None] * 10_000, 20)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 20e6  # a matrix of all frames against the queries would take 200 MB


def test_occluders_come_from_a_test_set_only_as_its_training_crops(tmp_path):
    root, split = tmp_path / "videos", SplitParams()
    write_sequence(root / "walk", make_rows(tracks=range(1, 9)))
    (tmp_path / "link").symlink_to(root / "walk/img1")
    photos = list_occluder_photos(root, "videos", {}, split, True, {"videos": root}, ["videos"])
    assert photos == split_for_training(*read(root))[0]
    for directory, training_names in ((tmp_path / "link", ["videos"]), (root / "walk", ["videos"]), (root, [])):
        with pytest.raises(InputError, match="belong to the test set"):
            check_occluder_directory(directory, "photos", {}, split, False, {"videos": root}, training_names)
    assert len(list_occluder_photos(tmp_path / "link", "photos", {}, split, False)) == 11


def test_boxes_that_end_with_a_corner_must_be_declared(tmp_path):
    write_sequence(tmp_path, [(frame, 1, 41, 31, 61, 91) for frame in SAMPLED_FRAMES])
    dataset = read(tmp_path, **get_remedy(tmp_path, "look like left, top, right", "xyxy"))
    assert [record.box for record in dataset.manifest.records] == [(30, 40, 90, 60)] * 3


def test_scenes_of_cameras_inside_split_directories_are_one_dataset(tmp_path):
    for seed, name in enumerate(("train/S01/c001", "train/S01/c002", "validation/S02/c006")):
        write_sequence(tmp_path / name, make_rows(tracks=(1,)), seed=seed)
    records = read(tmp_path, track_scope="scene").manifest.records
    assert {(r.split, r.identity) for r in records} == {("train", "train/S01/1"), ("test", "validation/S02/1")}
