"""The `ingest` stage on benchmarks' layouts."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from doan.images import read_image
from pipeline.formats.images import ImageSet
from tests.support import make_image

TRAIN, QUERY, GALLERY = (Path("data/people", name) for name in ("bounding_box_train", "query", "bounding_box_test"))


def get_first_image(directory):
    return min(directory.iterdir())


def test_market_images_are_packed_as_they_are(project, doan):
    Image.fromarray(make_image(0, (90, 41))).save(TRAIN / "0001_c9s1_000009_00.PNG")
    shutil.copy(get_first_image(GALLERY), GALLERY / "-1_c1s1_000001_00.jpg")
    Image.fromarray(make_image(1)).save(GALLERY / "0000_c1s1_000001_00.jpg.jpg")
    for debris in ("Thumbs.db", "._0001_c1s1_000000_00.jpg"):
        (TRAIN / debris).write_bytes(b"debris")
    printed = [" ".join(line.split()) for line in doan("ingest").splitlines()]
    assert "train 25 images 6 people 5 cameras" in printed
    assert "query 12 images 3 people 4 cameras" in printed
    assert "gallery 13 images 4 people 4 cameras" in printed
    packed = ImageSet(Path("artifacts/dataset.h5"))
    for name, image, person, camera in zip(
        packed.names, packed.images, packed.identity_labels, packed.cameras, strict=True
    ):
        np.testing.assert_array_equal(image, Image.open(Path("data/people", name)))
        assert Path(name).name.startswith(f"{person + 1:04}_c{camera}")


def test_occluded_reid_is_found_one_directory_down_and_scores_every_gallery_image(project, doan):
    for seed, (split, person) in enumerate([("occluded", 1), ("occluded", 3), ("whole", 1), ("whole", 2)]):
        directory = Path(f"data/other/Occluded_REID/{split}_body_images/{person:03}")
        directory.mkdir(parents=True)
        Image.fromarray(make_image(seed)).save(directory / f"{person:03}_01.tif")
    assert "1 queries have no match" in doan("ingest", "--set", "ingest.tests=[other]")
    packed = ImageSet(Path("artifacts/tests/other.h5"))
    assert (packed.queries, packed.identity_labels.tolist()) == (2, [0, 2, 0, 1])
    assert packed.file.attrs["occluded_queries"]
    assert not set(packed.cameras[:2]) & set(packed.cameras[2:])
    assert "no train split" in doan("ingest", "--set", "ingest.train=other", ok=False)


def test_every_unreadable_image_is_named_and_nothing_is_written(project, doan):
    truncated, empty = sorted(TRAIN.iterdir())[3:5]
    truncated.write_bytes(truncated.read_bytes()[:900])
    empty.write_bytes(b"")
    message = doan("ingest", ok=False)
    assert all(text in message for text in (str(truncated), str(empty), "replace or remove"))
    assert not list(Path("artifacts").iterdir())


def keep_one_camera():
    for path in [*QUERY.iterdir(), *GALLERY.iterdir()]:
        if "_c1" not in path.name:
            path.unlink()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda: shutil.rmtree(Path("data/people").resolve()), "data/people: no such"),
        (lambda: shutil.rmtree(QUERY), "query: no such directory"),
        (lambda: [path.unlink() for path in GALLERY.iterdir()], "bounding_box_test: no images"),
        (lambda: [shutil.rmtree(split) for split in (TRAIN, QUERY, GALLERY)], "has no images"),
        (lambda: get_first_image(TRAIN).rename(TRAIN / "holiday.jpg"), "holiday.jpg"),
        (lambda: [path.unlink() for path in TRAIN.glob("000[2-6]*")], "one person"),
        (lambda: QUERY.symlink_to(QUERY.rename("elsewhere").resolve()), "behind these linked directories"),
        (keep_one_camera, "from another camera"),
        (lambda: get_first_image(QUERY).rename(QUERY / "0001_c1_9.jpg"), "both the training split and the queries"),
        (lambda: Image.open(get_first_image(TRAIN)).save(GALLERY / "0099_c1_9.png"), "training images too"),
    ],
)
def test_a_faulty_split_stops_ingest(project, doan, damage, message):
    damage()
    assert message in doan("ingest", ok=False)
    assert not list(Path("artifacts").glob("tests/*"))


def test_occluded_duke_is_built_from_duke_and_the_real_lists(real_data, project, doan):
    lists = {s: (real_data / "occluded-duke-lists" / f"{s}.list") for s in ("train", "query", "gallery")}
    train, query, gallery = (path.read_text().split() for path in lists.values())
    duke = Path("data/duke/DukeMTMC-reID")
    for directory, names in (
        ("bounding_box_train", [*train, "0001_c1_f9999999.jpg"]),
        ("query", [*set(query) - set(gallery), "0005_c1_f9999999.jpg"]),
        ("bounding_box_test", gallery),
    ):
        (duke / directory).mkdir(parents=True)
        Image.fromarray(make_image(len(directory), (8, 4))).save(generated := Path(f"{directory}.jpg"))
        for name in names:
            os.link(generated, duke / directory / name)
    for path in lists.values():
        (duke.parent / path.name).symlink_to(path)

    printed = " ".join(doan("ingest", "--set", "ingest.train=duke", "--set", "ingest.tests=[duke]").split())
    for line in ("train 15,618 images 702 people 8", "query 2,210 images 519", "gallery 17,661 images 1,110"):
        assert line in printed
    assert "The counts are Occluded-Duke's published ones" in printed


def test_two_identities_with_few_images_and_one_camera_train(project, doan):
    for path in TRAIN.iterdir():
        if not path.name.startswith(("0001_c1", "0002_c1")):
            path.unlink()
    for stage in ("ingest", "parse", "fuse", "blur"):
        doan(stage)
    assert "on 2 images of 2 " in doan("train")


def test_rotated_and_16_bit_files_read_as_they_are_shown(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(make_image(0))).save(tmp_path / "turned.png", exif=exif)
    np.testing.assert_array_equal(read_image(tmp_path / "turned.png"), make_image(0))
    Image.fromarray(make_image(0)[..., 0].astype(np.uint16) * 257).save(tmp_path / "deep.png")
    np.testing.assert_array_equal(read_image(tmp_path / "deep.png"), make_image(0)[..., [0, 0, 0]])
