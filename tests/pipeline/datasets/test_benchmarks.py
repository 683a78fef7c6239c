"""The published benchmarks, as their downloads are laid out."""

import numpy as np
import pytest
from scipy.io import savemat

from bank.errors import InputError
from pipeline.datasets.benchmarks import recognize_benchmark
from pipeline.datasets.params import SplitParams
from pipeline.datasets.splitting import split_for_testing, split_for_training
from tests.pipeline.datasets.builders import count_excluded, get_remedy, list_labels, read, touch

IDENTITIES = (1, 2, 3)


@pytest.mark.parametrize(
    ("query", "gallery", "benchmark"),
    [
        ("occluded_body_images/00{0}/00{0}_01.tif", "whole_body_images/00{0}/00{0}_01.tif", "Occluded-REID"),
        ("partial_body_images/00{0}_001.jpg", "whole_body_images/00{0}_001.jpg", "Partial-REID"),
        ("occluded_body_images/00{0}_001.jpg", "whole_body_images/00{0}_001.jpg", "Partial-REID"),
        ("Probe/{0}.jpg", "Gallery/{0}.jpg", "Partial-iLIDS"),
        ("query/{0}.jpg", "gallery/{0}.jpg", "Partial-iLIDS"),
        ("partial_body_images/{0}.jpg", "whole_body_images/{0}.jpg", "Partial-iLIDS"),
        ("test/occluded_body_images/{0}/a.jpg", "test/whole_body_images/{0}/a.jpg", "P-DukeMTMC"),
    ],
)
@pytest.mark.parametrize("from_parent", [False, True])
def test_test_sets_with_no_cameras(tmp_path, query, gallery, benchmark, from_parent):
    root = tmp_path / "download" / benchmark
    touch(root, *(template.format(identity) for template in (query, gallery) for identity in IDENTITIES))
    if benchmark == "Partial-REID":
        touch(root, "partial_body_images/001_001.jpg", "occluded_body_images/001_001.jpg")
    split = SplitParams(partial_queries="occluded" if query.startswith("occluded") else "partial")
    dataset = read(root.parent if from_parent else root, split)
    test = split_for_testing(*dataset, trained_on=False)
    for records, template in zip(test, (query, gallery), strict=True):
        assert [(r.name(root), r.identity) for r in records] == [(template.format(i), str(i)) for i in IDENTITIES]
    assert not test.count_unmatched_queries()
    assert recognize_benchmark(dataset.manifest)[0] == benchmark
    assert dataset.manifest.protocol == (query.split("/")[0] if benchmark == "Partial-REID" else "")
    assert count_excluded(dataset, "other protocol") == (benchmark == "Partial-REID")


def test_p_duke_trains_on_both_of_its_directories(tmp_path):
    kinds = ("occluded", "whole")
    touch(tmp_path, *(f"{s}/{k}_body_images/{i}/a.jpg" for s in ("train", "test") for k in kinds for i in IDENTITIES))
    dataset = read(tmp_path)
    train, _ = split_for_training(*dataset)
    assert (len(train), len({record.identity for record in train})) == (6, 3)
    assert len(split_for_testing(*dataset, trained_on=True).query) == 3


@pytest.mark.parametrize("directories", [("train", "test"), ("mask_train_v2", "mask_test_v2")])
def test_msmt_takes_its_lists_and_keeps_restarted_ids_apart(tmp_path, directories):
    root = tmp_path / "MSMT17_V1"
    for name, index, identities, camera in (
        ("train", 0, (0, 1), 1),
        ("val", 0, (1,), 2),
        ("query", 1, (0,), 14),
        ("gallery", 1, (0, 1), 3),
    ):
        files = {f"{i:04}/{i:04}_000_{camera:02}_0303morning_0015_0.jpg": i for i in identities}
        touch(root / directories[index], *files)
        (root / f"list_{name}.txt").write_text("".join(f"{file} {identity}\n" for file, identity in files.items()))
    dataset = read(tmp_path)
    train, test = split_for_training(*dataset)[0], split_for_testing(*dataset, trained_on=True)
    assert [[record.camera for record in split] for split in (train, *test)] == [["1", "1", "2"], ["14"], ["3", "3"]]
    assert test.query[0].identity == test.gallery[0].identity != train[0].identity
    assert recognize_benchmark(dataset.manifest) == (
        "MSMT17",
        "Unlike MSMT17 as published, so scores will not compare: train 3 against 32,621; query 1 against 11,659; "
        "gallery 2 against 82,161",
    )
    touch(root / directories[1], "0000/0000_001_05_0303noon_0001_0.jpg")
    assert count_excluded(read(tmp_path), "not in MSMT17's lists") == 1
    test.query[0].path.unlink()
    with pytest.raises(InputError, match=r"list_query\.txt: lists 1 images that are missing"):
        read(tmp_path)

    for path in root.glob("*.txt"):
        path.unlink()
    declaration = get_remedy(tmp_path, "list_train.txt.* are missing", "--pattern")
    labels = set(list_labels(read(tmp_path, **declaration), "identity", "camera").values())
    assert labels == {("0", "1"), ("1", "1"), ("1", "2"), ("test/0", "3"), ("test/0", "5"), ("test/1", "3")}


def test_a_copy_of_market_is_recognized_by_its_counts_under_any_name(tmp_path):
    counts = {"bounding_box_train": 12_936, "query": 3_368, "bounding_box_test": 15_913}
    for directory, count in counts.items():
        touch(tmp_path / "set" / directory, *(f"{n % 700:04}_c1s1_{n:06}_00.jpg" for n in range(count)))
    touch(tmp_path / "set", "bounding_box_test/-1_c1s1_000401_03.jpg", "gt_bbox/0001_c1s1_001051_00.jpg")
    dataset = read(tmp_path / "set")
    assert recognize_benchmark(dataset.manifest)[1] == "The counts are Market-1501's published ones"
    assert count_excluded(dataset, "no identity") == count_excluded(dataset, "hand-drawn") == 1
    del dataset.manifest.records[13_000]
    assert recognize_benchmark(dataset.manifest)[1].endswith("will not compare: query 3,367 against 3,368")


def test_occluded_duke_takes_queries_from_dukes_gallery(tmp_path):
    lists = {"train": ["0001_c1_f1.jpg"], "query": ["0005_c1_f1.jpg", "0005_c2_f2.jpg"], "gallery": ["0005_c2_f2.jpg"]}
    images = ("bounding_box_train/0001_c1_f1.jpg", "query/0005_c1_f1.jpg", "bounding_box_test/0005_c2_f2.jpg")
    touch(tmp_path / "duke", *images, "query/0009_c1_f1.jpg")
    for split, names in lists.items():
        (tmp_path / f"{split}.list").write_text("\n".join(names))
    dataset = read(tmp_path)
    found = [(record.name(tmp_path / "duke"), record.split) for record in dataset.manifest.records]
    assert found == [*zip(images, ("train", "query", "query"), strict=True), (images[2], "gallery")]
    assert count_excluded(dataset, "not in Occluded-Duke's lists") == 1


def test_prcc_queries_cameras_b_and_c_against_a(tmp_path):
    for kind in ("rgb", "sketch"):
        touch(tmp_path / kind, "train/092/C_cropped_rgb001.jpg", "val/092/A_cropped_rgb002.jpg")
        touch(tmp_path / kind, *(f"test/{camera}/007/cropped_rgb001.jpg" for camera in "ABC"))
    dataset = read(tmp_path)
    assert sorted(list_labels(dataset, "split", "identity", "camera").values()) == [
        ("gallery", "7", "A"), ("query", "7", "B"), ("query", "7", "C"), ("train", "92", "C"),
    ]  # fmt: skip
    assert (count_excluded(dataset, "sketches"), count_excluded(dataset, "val split")) == (5, 1)


def test_mars_queries_sampled_frames_of_its_published_tracklets(tmp_path):
    tracklets = ["00-1C1T0001", "0000C1T0001", "0002C1T0001", "0002C2T0002"]
    names = [f"{tracklet}F{frame:03}.jpg" for tracklet in tracklets for frame in (1, 2, 6)]
    touch(tmp_path, "bbox_train/0001/0001C3T0004F001.jpg", *(f"bbox_test/{name[:4]}/{name}" for name in names))
    assert {r.identity for r in read(tmp_path).manifest.select_split("test")} == {"2"}

    (tmp_path / "info").mkdir()
    (tmp_path / "info/test_name.txt").write_text("\n".join(names))
    ranges = np.array([[1, 3, -1, 1], [4, 6, 0, 1], [7, 9, 2, 1], [10, 12, 2, 2]])
    savemat(tmp_path / "info/tracks_test_info.mat", {"track_test_info": ranges})
    savemat(tmp_path / "info/query_IDX.mat", {"query_IDX": np.array([[4]])})
    assert list(list_labels(read(tmp_path), "split", "identity", "camera", "track", "frame").values()) == [
        ("train", "1", "3", "4", 1),
        *[("gallery", "0", "1", "1", frame) for frame in (1, 6)],
        *[("gallery", "2", "1", "1", frame) for frame in (1, 6)],
        *[("query", "2", "2", "2", frame) for frame in (1, 6)],
    ]


def test_two_datasets_in_one_directory_are_refused(tmp_path):
    touch(tmp_path, "a/bounding_box_train/0001_c1_1.jpg", "b/whole_body_images/1.jpg")
    with pytest.raises(InputError, match="several datasets"):
        read(tmp_path)


def test_illustrations_and_extra_distractors_of_a_download_are_excluded(tmp_path):
    touch(tmp_path, "bounding_box_train/0001_c1s1_1.jpg", "teaser.jpg", "images/-1_c1s1_1.jpg")
    dataset = read(tmp_path)
    assert [record.identity for record in dataset.manifest.records] == ["1"]
    assert [exclusion.example for exclusion in dataset.inventory.exclusions] == ["images/-1_c1s1_1.jpg", "teaser.jpg"]


def test_images_in_the_repository_of_occluded_dukes_lists_are_excluded(tmp_path):
    touch(tmp_path, "duke/bounding_box_test/0001_c1_f1.jpg", "lists/image/examples.jpg")
    touch(tmp_path, "lists/train.list", "lists/query.list")
    (tmp_path / "lists/gallery.list").write_text("0001_c1_f1.jpg")
    manifest = read(tmp_path).manifest
    assert (manifest.layout, len(manifest.records)) == ("Occluded-Duke", 1)
