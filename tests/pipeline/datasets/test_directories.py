"""Datasets whose labels are in their paths."""

import json
import unicodedata
from itertools import product

import pytest
from PIL import Image

from bank.errors import InputError
from pipeline.config.file import load_params
from pipeline.datasets.patterns import PathPattern
from pipeline.datasets.splitting import split_for_testing, split_for_training
from tests.pipeline.datasets.builders import count_excluded, get_remedy, list_labels, read, run_inspect, touch
from tests.support import make_image

NAMES = ("Ada", "Bo", "Cy", "Di", "Ed", "Flo")


def touch_people(root, template, identities=NAMES, cameras=("door", "hall")):
    """Returns each file's identity and camera."""
    combinations = product(identities, cameras, (1, 2))
    labels = {template.format(identity=i, camera=c, shot=s): (str(i), str(c)) for i, c, s in combinations}
    touch(root, *labels)
    return labels


@pytest.mark.parametrize(
    ("template", "identities", "cameras", "cause", "pattern"),
    [
        ("{camera}/{identity}/{shot}.jpg", NAMES, ("door", "hall"), "more cameras", "{camera}/{identity}/*"),
        (
            "{camera}/{identity}/{shot}.jpg",
            (1, 2),
            ("cam_a", "cam_b", "cam_c"),
            "not named like an",
            "{camera}/{identity}/*",
        ),
        (
            "{camera}/{identity}/{shot}.jpg",
            ("id1", "id2"),
            ("n", "e", "w"),
            "not named like a camera",
            "{camera}/{identity}/*",
        ),
        (
            "{camera}/{identity}_{shot}.jpg",
            (1, 2, 3),
            ("door", "hall"),
            "recur like identities",
            "{camera}/{identity}_*",
        ),
        ("{identity}/cam{camera}_{shot}.jpg", NAMES, (1, 12), "seem to hold cameras", "{identity}/cam{camera}*"),
        ("{identity}/cam{camera}_{shot}.jpg", NAMES, "AB", "seem to hold cameras", "{identity}/cam{camera}*"),
        ("{identity}/clip_c{camera}_{shot}.jpg", NAMES, (1, 2), "seem to hold cameras", "{identity}/*_c{camera}*"),
        ("{camera}/{identity}_{shot}.jpg", NAMES, ("door", "hall"), "recur like identities", "{camera}/{identity}_*"),
        ("{camera}/{identity}_{shot}.jpg", "ab", ("east_cam", "west_cam"), "not named like", "{camera}/{identity}_*"),
        (
            "train/{camera}_{identity}_{shot}.jpg",
            (7, 8),
            (1, 2),
            "several numbers",
            "**/*{split}/{camera}_{identity}_*",
        ),
        ("{identity}/{camera}/{shot}/0.jpg", NAMES, ("door", "hall"), "3 directories deep", "{identity}/{camera}/*/*"),
        ("x{shot}/{identity}_c{camera}_0.jpg", (1, 2, 3), (1, 2), "different identities", "*/{identity}_c{camera}*"),
    ],
)
def test_an_implausible_reading_is_refused_with_the_right_pattern(
    tmp_path, template, identities, cameras, cause, pattern
):
    expected = touch_people(tmp_path, template, identities, cameras)
    declaration = get_remedy(tmp_path, cause, f"'{pattern}'")
    assert list_labels(read(tmp_path, **declaration), "identity", "camera") == expected


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("batch{shot}/{identity}{camera}.jpg", "not named like an identity"),
        ("2024-03-0{shot}/{identity}{camera}.jpg", "not named like an identity"),
        ("{camera}_train/{identity}{shot}.jpg", "named like a split"),
        ("{identity}{camera}{shot}/a.jpg", "single image"),
        ("query/{shot}a5{identity}{camera}.jpg", "look like hashes"),
        ("query/2024030{shot}_{identity}{camera}.jpg", "not named like an identity"),
    ],
)
def test_directories_that_group_images_are_not_identities(tmp_path, template, cause):
    touch_people(tmp_path, template)
    with pytest.raises(InputError, match=cause):
        read(tmp_path)


@pytest.mark.parametrize(
    ("pattern", "path", "expected"),
    [
        ("{identity}_c{camera}*", "7_c14s1_0.jpg", {"identity": ["7"], "camera": ["14"]}),
        ("{identity}/{camera}*", "7/door_1.jpg", {"identity": ["7"], "camera": ["door"]}),
        ("**/{split}/**/*-{identity}-*", "test/query/a/b/3-41-5.png", {"split": ["query"], "identity": ["41"]}),
        ("{identity}/{identity}/*{frame}.*", "a/b/f012.png", {"identity": ["a", "b"], "frame": ["012"]}),
        ("{identity}/*", "a/b/c.png", None),
        ("(a)+/{identity}/*", "aa/b/c.png", None),
    ],
)
def test_a_pattern_takes_whole_numbers_and_words(pattern, path, expected):
    assert PathPattern(pattern).match(path) == expected


@pytest.mark.parametrize(
    ("pattern", "cause"), [("{person}/*", "unknown field"), ("*/*", "has no"), ("{identity}/*/*", "no image matches")]
)
def test_a_wrong_pattern_is_explained(tmp_path, pattern, cause):
    touch_people(tmp_path, "{identity}/{camera}{shot}.jpg")
    with pytest.raises(InputError, match=cause):
        read(tmp_path, pattern=pattern)


def test_one_misnamed_file_does_not_remove_the_cameras(tmp_path):
    expected = touch_people(tmp_path, "{identity}/{identity}_c{camera}_{shot}.jpg", (1, 2, 3), (4, 5))
    touch(tmp_path, "1/IMG [1].jpg")
    dataset = read(tmp_path, **get_remedy(tmp_path, "have no camera", "--exclude"))
    assert list_labels(dataset, "identity", "camera") == expected
    assert count_excluded(dataset, "excluded by the pattern") == 1


def test_identities_beside_a_stray_test_directory_are_not_dropped(tmp_path):
    expected = touch_people(tmp_path, "{identity}/{camera}/{shot}.jpg")
    touch(tmp_path, "test/2024_1.jpg", "test/2024_2.jpg")
    dataset = read(tmp_path, **get_remedy(tmp_path, "24 images are not part of", "--exclude test"))
    assert list_labels(dataset, "identity", "camera") == expected


@pytest.mark.parametrize("name", ["labels.json", "meta/list.txt", "labels.xlsx"])
def test_labels_in_an_unread_file_stop_the_default_reading(tmp_path, name):
    paths = touch_people(tmp_path, "{camera}/{identity}{shot}.jpg")
    touch(tmp_path, name)
    (tmp_path / name).write_text(json.dumps(paths))
    assert get_remedy(tmp_path, "may hold its labels", "--exclude") == {"exclude": [name]}


@pytest.mark.parametrize("marker", ["unknown", "_unlabeled", "-1", "NA", "NaN"])
def test_a_missing_value_marker_is_not_an_identity(tmp_path, marker):
    expected = touch_people(tmp_path, "{identity}/{camera}/{shot}.jpg", ("Ada", "Nan", "Val"))
    touch(tmp_path, f"{marker}/1.jpg", f"{marker}/2.jpg")
    dataset = read(tmp_path)
    assert list_labels(dataset, "identity", "camera") == expected
    assert count_excluded(dataset, "no identity") == 2


@pytest.mark.parametrize(
    ("train", "test"), [("Ada", "ADA"), ("Zoë", unicodedata.normalize("NFD", "Zoë")), ("007", "7"), ("p01", "P1")]
)
def test_an_identity_in_two_splits_is_found_in_any_spelling(tmp_path, train, test):
    touch_people(tmp_path, "train/{identity}/{camera}{shot}.jpg", (train, "Bo"))
    touch_people(tmp_path, "test/{identity}/{camera}{shot}.jpg", (test, "Cy"))
    dataset = read(tmp_path, **get_remedy(tmp_path, "both the training split and the queries", "--identity-scope"))
    assert len({record.identity for record in dataset.manifest.records}) == 4
    assert split_for_training(*dataset) == split_for_training(*read(tmp_path))


def test_a_val_directory_is_the_test_split_only_if_there_is_no_other(tmp_path):
    touch_people(tmp_path, "train/{identity}/{camera}{shot}.jpg", NAMES[:2])
    touch_people(tmp_path, "val/{identity}/{camera}{shot}.jpg", NAMES[2:4])
    assert {record.identity for record in split_for_testing(*read(tmp_path), True).query} == set(NAMES[2:4])
    touch_people(tmp_path, "test/{identity}/{camera}{shot}.jpg", NAMES[4:])
    dataset = read(tmp_path)
    assert {record.identity for record in split_for_testing(*dataset, True).query} == set(NAMES[4:])
    assert count_excluded(dataset, "val split") == 8


def test_markets_directories_need_no_cameras(tmp_path):
    touch(tmp_path, "bounding_box_train/0001_5.jpg", "query/0002_6.jpg", "bounding_box_test/0002_7.jpg")
    labels = list_labels(read(tmp_path), "split", "identity", "camera")
    assert list(labels.values()) == [("train", "1", ""), ("query", "2", ""), ("gallery", "2", "")]


def test_inspect_prints_counts_exclusions_and_examples(tmp_path):
    touch_people(tmp_path, "{identity}/{camera}/{shot}.jpg")
    touch(tmp_path, "unknown/a.jpg")
    lines = [" ".join(line.split()) for line in run_inspect(tmp_path).splitlines()]
    assert "all 24 images 6 people 2 cameras" in lines
    assert "train 16 images 4 people 2 cameras" in lines
    assert "Excluded 1 image: no identity (see unknown/a.jpg)" in lines
    assert "Ada/door/1.jpg: identity Ada, camera door, split all" in lines
    summary = json.loads(run_inspect(tmp_path, "--json"))
    assert (summary["images"], summary["identities"], summary["cameras"]) == (24, 6, 2)


@pytest.mark.parametrize("name", ["plain", "Market-v15.09"])
def test_the_printed_set_option_declares_the_pattern(tmp_path, name):
    touch_people(tmp_path / name, "{camera}/{identity}/{shot}.jpg")
    printed = run_inspect(tmp_path / name, "--pattern", "{camera}/{identity}/*")
    (tmp_path / "params.yaml").write_text("ingest: {}")
    params = load_params(tmp_path / "params.yaml", [printed.rpartition("--set ")[2].strip().strip("'")])
    assert params.ingest.layouts == {name: {"pattern": "{camera}/{identity}/*"}}


def save_png(path, image):
    touch(path.parent, path.name)
    image.save(path)


@pytest.mark.parametrize(
    ("image_template", "mask_template"),
    [
        ("{identity}/{shot}.jpg", "masks/{shot}.png"),
        ("images/{identity}/{shot}.png", "part_labels/{identity}/{shot}.png"),
        ("{identity}/{shot}.jpg", "{identity}/{shot}.png"),
        ("{identity}/{shot}.png", "{identity}/{shot}_mask.png"),
        ("bounding_box_train/{identity}_c1_{shot}.jpg", "schp/{identity}_c1_{shot}.png"),
    ],
)
def test_label_pngs_inside_a_dataset_are_excluded(tmp_path, image_template, mask_template):
    expected = touch_people(tmp_path, image_template, (1, 2, 3))
    masks = touch_people(tmp_path, mask_template, (1, 2, 3))
    for name in masks:
        save_png(tmp_path / name, Image.new("L", (2, 2)))
    dataset = read(tmp_path)
    assert list_labels(dataset, "identity") == {name: labels[:1] for name, labels in expected.items()}
    assert count_excluded(dataset, "a label PNG") == len(masks)


def test_photographs_with_the_stem_of_another_image_are_not_masks(tmp_path):
    touch(tmp_path, "ada/1.jpg", "ada/2.jpg")
    save_png(tmp_path / "bo/1.png", Image.new("L", (2, 2)))
    for name in ("ada/2.png", "labels/1.png"):
        save_png(tmp_path / name, Image.fromarray(make_image(0, (64, 32))))
    assert len(read(tmp_path).manifest.records) == 5


@pytest.mark.parametrize(
    ("template", "cameras"),
    [
        ("{identity}/{camera}/{shot}.jpg", ("cam1", "cam2", "cam3")),
        ("{identity}/{camera}_{shot}.jpg", range(20240301, 20240304)),
    ],
    ids=["more cameras than identities", "dates in names"],
)
def test_a_plausible_reading_needs_no_declaration(tmp_path, template, cameras):
    expected = touch_people(tmp_path, template, NAMES[:2], cameras)
    (tmp_path / "md5sums.txt").write_text("".join(f"{'0' * 32}  {name}\n" for name in expected))
    assert list_labels(read(tmp_path), "identity") == {name: labels[:1] for name, labels in expected.items()}


@pytest.mark.parametrize(
    ("template", "split"), [("testset", "test"), ("dev", "test"), ("val/query", "query"), ("test/query", "query")]
)
def test_other_spellings_and_nestings_of_splits_are_read(tmp_path, template, split):
    expected = {"trainset/ada/1.jpg": ("train",), f"{template}/bo/1.jpg": (split,), f"{template}/bo/2.jpg": (split,)}
    unused = ["val/query/3.jpg", "val/gallery/cy/1.jpg"] if template == "test/query" else []
    touch(tmp_path, *expected, *unused)
    dataset = read(tmp_path)
    assert list_labels(dataset, "split") == expected
    assert count_excluded(dataset, "in the val split") == len(unused)


def test_one_camera_under_two_spellings_gives_no_match(tmp_path):
    touch_people(tmp_path, "query/{identity}/{camera}/{shot}.jpg", (1, 2), ["cam_01"])
    touch_people(tmp_path, "gallery/{identity}/{identity}_c{camera}s1_{shot}.jpg", (1, 2), [1])
    with pytest.raises(InputError, match="from another camera"):
        split_for_testing(*read(tmp_path), trained_on=False)


def test_a_catch_all_directory_is_kept_only_in_a_gallery(tmp_path):
    touch_people(tmp_path, "{camera}/{identity}/{shot}.jpg", ("ada", "Distractors"), ("train", "query", "gallery"))
    dataset = read(tmp_path)
    assert {record.split for record in dataset.manifest.records if record.identity != "ada"} == {"gallery"}
    assert count_excluded(dataset, "catch-all") == 4


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["query/1.jpg", "query/2.jpg", *(f"gallery/{number}.jpg" for number in range(1, 9))], "serial numbers"),
        (["person/1.jpg", "person/2.jpg", "car/1.jpg", "car/2.jpg"], "detector's class"),
        (["campus/0001001.png", "campus/0002001.png"], "any model would score 100"),
    ],
)
def test_a_test_set_with_no_real_identities_is_refused(tmp_path, names, cause):
    touch(tmp_path, *names)
    with pytest.raises(InputError, match=cause):
        split_for_testing(*read(tmp_path), trained_on=False)


def test_a_declaration_that_the_layout_would_ignore_is_refused(tmp_path):
    touch_people(tmp_path, "{identity}/{shot}.jpg")
    with pytest.raises(InputError, match="track_scope applies only to the MOTChallenge layout"):
        read(tmp_path, track_scope="sequence")
