"""Seeded properties of all the readers."""

import csv
import io
import random
from collections import defaultdict

import pytest

from bank.errors import InputError
from pipeline.datasets.params import SplitParams
from tests.pipeline.datasets.builders import list_labels, make_rows, read, touch, write_sequence

MARKET = {"train": "bounding_box_train", "query": "query", "gallery": "bounding_box_test"}
VERI = {"train": "image_train", "query": "image_query", "gallery": "image_test"}
LTCC = {"train": "train", "query": "query", "gallery": "test"}
# Each gives the path of an image from its split, identity, camera and serial number.
PATHS = {
    "Market-1501": lambda s, i, c, n: f"{MARKET[s]}/{i:04}_c{c}s1_{n:06}_00.jpg",
    "Occluded-Duke": lambda s, i, c, n: f"duke/{MARKET[s]}/{i:04}_c{c}_f{n:07}.jpg",
    "VeRi": lambda s, i, c, n: f"VeRi/{VERI[s]}/{i:04}_c{c:03}_{n:08}_0.jpg",
    "LTCC": lambda s, i, c, n: f"{LTCC[s]}/{i:03}_9_c{c}_{n:06}.png",
    "MSMT17": lambda s, i, c, n: f"{'train' if s == 'train' else 'test'}/{i:04}/{i:04}_{n:03}_{c:02}_0303noon_1_0.jpg",
    "split directories": lambda s, i, c, n: f"{s}/{i}/{c}/{n}.png",
    "pattern": lambda s, i, c, n: f"view-{c}/{n}.{s}.{i:03}.png",
    "table": lambda s, i, c, n: f"batch{n % 3}/{n}.png",
}
PATTERN = "view-{camera}/*.{split}.{identity}.*"


def write_layout(root, layout, images, rng):
    """Returns the path of each of `images`."""
    paths = [PATHS[layout](*image, number) for number, image in enumerate(images)]
    touch(root, *paths)
    lists = defaultdict(list, {"list_val.txt": []} if layout == "MSMT17" else {})
    delimiter = rng.choice(",;\t")
    for path, (split, identity, camera) in zip(paths, images, strict=True):
        if layout == "Occluded-Duke":
            lists[f"{split}.list"].append(path.rpartition("/")[2])
        elif layout == "MSMT17":
            lists[f"list_{split}.txt"].append(f"{path.partition('/')[2]} {identity}")
        elif layout == "table":
            spelling = rng.choice(["{}", "{:04}", "{}.0", " {} "]).format
            lists["a.csv"].append(delimiter.join([path, spelling(identity), spelling(camera), split.upper()]))
    for name, lines in lists.items():
        header = [delimiter.join(["path", "identity", "camera", "split"])] if layout == "table" else []
        (root / name).write_text("\n".join(header + rng.sample(lines, len(lines))), newline=rng.choice(["\n", "\r\n"]))
    return paths


@pytest.mark.parametrize("seed", range(5))
def test_one_dataset_in_every_layout_gives_one_manifest(tmp_path, seed):
    rng = random.Random(seed)
    identities, cameras = rng.sample(range(1, 900), rng.randint(6, 12)), rng.sample(range(1, 16), rng.randint(2, 5))
    images = [
        (split, identity, rng.choice(cameras))
        for index, identity in enumerate(identities)
        for split in (["train"] if index % 2 else ["query", "gallery"]) * rng.randint(1, 3)
    ]
    for layout in PATHS:
        paths = write_layout(tmp_path / layout, layout, images, rng)
        dataset = read(tmp_path / layout, **({"pattern": PATTERN} if layout == "pattern" else {}))
        labels = list_labels(dataset, "split", "identity", "camera")
        found = [(split, int(name.rpartition("/")[2]), int(camera)) for split, name, camera in map(labels.get, paths)]
        assert (dataset.manifest.layout, len(dataset.manifest.records), found) == (layout, len(images), images)
        assert not dataset.inventory.exclusions


@pytest.mark.parametrize("seed", range(3))
def test_one_set_of_tracks_in_every_layout_gives_one_manifest(tmp_path, seed):
    rng = random.Random(seed)
    boxes = [
        (frame, track, rng.randint(0, 150), rng.randint(0, 20), rng.randint(12, 40), rng.randint(32, 70), rng.random())
        for frame in (1, 2, 3)
        for track in (4, 5, 6)
    ]
    write_sequence(tmp_path / "mot", [(f, t, x + 1, y + 1, w, h, 1, 1, v) for f, t, x, y, w, h, v in boxes], (1, 2, 3))
    write_sequence(tmp_path / "cvat", [(*box[:6], 1, 2, box[6]) for box in boxes], (1, 2, 3), labels=("car", "person"))
    touch(tmp_path / "table", "1.png", "2.png", "3.png")
    lines = [f"{f}.png,{t},{t},{f},{x} {y} {w} {h},{v}" for f, t, x, y, w, h, v in boxes]
    (tmp_path / "table/a.csv").write_text("\n".join(["path,identity,track,frame,box,visibility", *lines]))
    expected = [(f, str(t), (y, x, y + h, x + w), v) for f, t, x, y, w, h, v in boxes if v >= 0.3]
    for name in ("mot", "cvat", "table"):
        records = read(tmp_path / name, SplitParams(frame_step=1), box_format="xywh").manifest.records
        assert [(r.frame, r.track, r.box, r.visibility) for r in records] == expected


def damage_line(lines, index, rng):
    """Return the file's bytes with a few of one line changed, removed, or replaced by ones that a parser acts on."""
    special = [b"", b"\0", b"\n", b",", b";", b'"', b"-", b"/", b"*", b"0", b".", b"1e99", b"9" * 5000, b"../", b"\xff"]
    line = bytearray(lines[index].encode())
    for _ in range(rng.randint(1, 2)):
        start = rng.randrange(len(line))
        line[start : start + rng.randrange(3)] = rng.choice(special)
    return b"\n".join(bytes(line) if number == index else text.encode() for number, text in enumerate(lines))


def read_damaged(root, path, lines, first_index, **declaration):
    """Yield the index of the damaged line and the records, for each damaged file that is not refused."""
    rng, read_count = random.Random(0), 0
    for _ in range(200):
        index = rng.randrange(first_index, len(lines))
        path.write_bytes(damage_line(lines, index, rng))
        try:
            dataset = read(root, **declaration)
        except InputError:
            continue
        read_count += 1
        yield index, dataset.manifest.records
    assert 0 < read_count < 200


def test_a_damaged_table_is_refused_or_read_as_it_stands(tmp_path):
    rows = [(f"{index}.png", f"person{index // 2}", f"door{index % 2}") for index in range(8)]
    touch(tmp_path, *(path for path, _, _ in rows))
    lines = ["path,identity,camera", *map(",".join, rows)]
    for index, records in read_damaged(tmp_path, tmp_path / "a.csv", lines, 1):
        found = {(record.path.name, record.identity, record.camera) for record in records}
        assert found >= set(rows) - {rows[index - 1]}
        literal_rows = csv.reader(io.StringIO((tmp_path / "a.csv").read_text()))
        assert {labels[1:] for labels in found} <= {tuple(row[1:3]) for row in literal_rows}


def test_a_damaged_line_of_tracks_changes_no_other_box(tmp_path):
    rows = make_rows(lambda frame, track: (1, 1, 0.25 * track + 0.25), frames=(1, 6))
    write_sequence(tmp_path, rows, (1, 6))
    expected = [(f, str(t), (10, x - 1, 70, x + 19), v) for f, t, x, *_, v in rows]
    lines = [",".join(map(str, row)) for row in rows]
    for index, records in read_damaged(tmp_path, tmp_path / "gt/gt.txt", lines, 0):
        found = {(record.frame, record.track, record.box, record.visibility) for record in records}
        assert found >= set(expected) - {expected[index]}
        assert len(found) <= len(expected)


@pytest.mark.parametrize("layout", ["MSMT17", "Occluded-Duke"])
def test_a_damaged_line_of_a_list_changes_no_other_image(tmp_path, layout):
    images = [("train", 1, 1), ("train", 2, 3), ("train", 4, 2), ("query", 5, 1), ("gallery", 5, 2)]
    write_layout(tmp_path, layout, images, random.Random(0))
    path = tmp_path / ("list_train.txt" if layout == "MSMT17" else "train.list")
    lines, clean_records = path.read_text().splitlines(), read(tmp_path).manifest.records
    for index, records in read_damaged(tmp_path, path, lines, 0):
        assert set(records) >= {record for record in clean_records if record.path.name not in lines[index]}
        assert {(r.path, r.camera, r.split) for r in records} <= {(r.path, r.camera, r.split) for r in clean_records}
