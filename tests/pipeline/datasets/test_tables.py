"""CSV and TSV tables."""

import pytest

from bank.errors import InputError
from tests.pipeline.datasets.builders import count_excluded, get_remedy, list_labels, read, touch

ROWS = [
    {"n": 2 * i + c, "path": f"images/{i}_{c}.png", "identity": i, "camera": c, "split": split}
    for i in range(4)
    for c, split in enumerate(("train", "train") if i < 2 else ("query", "gallery"))
]
EXPECTED = {row["path"]: (str(row["identity"]), str(row["camera"]), row["split"]) for row in ROWS}
HEADER, TEMPLATE = "path,identity,camera,split", "{path},{identity},{camera},{split}"


def write_table(root, header=HEADER, template=TEMPLATE, extra_lines=(), name="labels.csv"):
    touch(root, name, *EXPECTED)
    (root / name).write_text("\n".join([header, *(template.format(**row) for row in ROWS), *extra_lines]))


def read_labels(root, **declaration):
    return list_labels(read(root, **declaration), "identity", "camera", "split")


@pytest.mark.parametrize(
    ("header", "template", "name"),
    [
        ("sep=;\nMarch, by the door\n\n" + HEADER.replace(",", ";"), TEMPLATE.replace(",", ";"), "a.csv"),
        (HEADER.replace(",", "\t"), TEMPLATE.replace(",", "\t"), "a.tsv"),
        ("File Name,Person ID,camera_name,Subset", "{path},00{identity}.0,{camera},{split}", "a.CSV"),
        ("id,person,pid,file,cam,split", "{n},{identity},p{identity},{path},{camera},{split}", "a.csv"),
        (HEADER + ",mask", TEMPLATE + "," + "1 " * 70_000, "a.csv"),
        (HEADER, TEMPLATE, "annotations/a.csv"),
        (HEADER, "{identity}_{camera}.png,{identity},{camera},{split}", "a.csv"),
    ],
    ids=["title", "tabs", "spellings", "row number", "long cell", "subdirectory", "file names only"],
)
def test_every_form_of_a_table_gives_the_same_labels(tmp_path, header, template, name):
    write_table(tmp_path, header, template, name=name)
    assert read_labels(tmp_path) == EXPECTED


@pytest.mark.parametrize(
    ("header", "cause", "option"),
    [
        ("id,path,label,camera,split", "could be any of", "identity=label"),
        ("id,path,who,camera,split", "like a row number", "identity=who"),
        ("n,photo,identity,camera,split", "no column headed path", "path=photo"),
        ("n,path,identity,sourceCam,split", "may hold the camera", "camera=sourceCam"),
        ("n,path,identity,camera,usage", "may hold the split", "split=usage"),
        ("id,path,global_id,camera,split", "like a row number", "identity=global_id"),
        ("n,path,identity,channel,split", "may hold the camera", "camera=channel"),
    ],
)
def test_a_doubtful_column_is_refused_with_the_mapping_that_reads_it(tmp_path, header, cause, option):
    write_table(tmp_path, header, "{n}," + TEMPLATE)
    assert read_labels(tmp_path, **get_remedy(tmp_path, cause, option)) == EXPECTED


def test_every_unused_row_column_image_and_table_is_counted(tmp_path):
    unlabelled = [f"more/{index}.png,{marker},0,train" for index, marker in enumerate(("unknown", "", "-1.0", "#REF!"))]
    write_table(tmp_path, HEADER + ",age", TEMPLATE + ",30", [*unlabelled, TEMPLATE.format(**ROWS[0]), HEADER + ",age"])
    touch(tmp_path, *(f"more/{index}.png" for index in range(6)))
    (tmp_path / "people.csv").write_text("name,age\nAda,36\n")
    dataset = read(tmp_path)
    assert list_labels(dataset, "identity", "camera", "split") == EXPECTED
    reasons = ("no identity", "repeats an earlier row", "repeats the header", "'age'", "not listed", "not read")
    assert [count_excluded(dataset, reason) for reason in reasons] == [4, 1, 1, 1, 2, 1]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("absent.png,1,0,train", "line 10: there is no image"),
        ("images/0_0.png,7,0,train", "listed twice"),
        ("images/0_0.png,7,0,spare", "'spare' is none of"),
        ("../x.png,7,0,train", "lies outside"),
        ("images/0_0.png,Doe,Jane,0,train", "line 10: more cells"),
        ("images/0_0.png,7,NA,gallery", "have no camera"),
        ('"images/0_0.png"x,7,0,train', "line 10: .* quotes"),
    ],
)
def test_a_faulty_row_is_named(tmp_path, line, cause):
    write_table(tmp_path, extra_lines=[line])
    with pytest.raises(InputError, match=cause):
        read(tmp_path)


@pytest.mark.parametrize(
    ("contents", "cause"), [(b"", "no rows"), (b"path,identity", "no rows"), (b"\xff\xfe", "UTF-8")]
)
def test_an_unusable_table_does_not_turn_directories_into_identities(tmp_path, contents, cause):
    touch(tmp_path, "a/1.png", "a/2.png", "b/1.png")
    (tmp_path / "labels.csv").write_bytes(contents)
    assert get_remedy(tmp_path, cause, "--exclude") == {"exclude": ["labels.csv"]}


def test_one_of_several_tables_is_chosen_by_name(tmp_path):
    write_table(tmp_path)
    write_table(tmp_path, template="{path},{n},{camera},{split}", name="draft.csv")
    assert read_labels(tmp_path, **get_remedy(tmp_path, "several tables", "--table labels.csv")) == EXPECTED


def test_a_table_overrides_a_benchmark_below_it_but_not_one_beside_it(tmp_path):
    touch(tmp_path, "market/bounding_box_train/0001_c1_1.jpg")
    (tmp_path / "market/results.csv").write_text("path,identity\nbounding_box_train/0001_c1_1.jpg,8")
    assert read(tmp_path).manifest.records[0].identity == "1"
    (tmp_path / "own.csv").write_text("path,identity\nmarket/bounding_box_train/0001_c1_1.jpg,9")
    assert read(tmp_path).manifest.records[0].identity == "9"


@pytest.mark.parametrize(
    ("headings", "cells", "refusal"),
    [
        ("bbox", '"[50, 100, 32, 64]"', None),
        ("box", "50 100 82 164", ("could be left, top, right", "xyxy")),
        ("x,y,w,h", "50,100,32.2,64", ("may hold the box", "box=x,y,w,h")),
        ("xmin,xmax,ymin,ymax", "50,82,100,164", ("may hold the box", "box=xmin,ymin,xmax,ymax")),
        ("width,height,x_center,y_center,bbox_w,bbox_h", "640,480,66,132,32,64", ("may hold the box", "cxcywh")),
    ],
)
def test_a_box_column_gives_the_crop(tmp_path, headings, cells, refusal):
    write_table(tmp_path, f"{HEADER},{headings}", f"{TEMPLATE},{cells}")
    declaration = get_remedy(tmp_path, *refusal) if refusal else {}
    assert [record.box for record in read(tmp_path, **declaration).manifest.records] == [(100, 50, 164, 82)] * 8


def test_a_vague_identity_heading_is_not_trusted_beside_a_specific_one(tmp_path):
    write_table(tmp_path, "label,path,person_name,camera,split", "{camera}," + TEMPLATE)
    assert read_labels(tmp_path, **get_remedy(tmp_path, "could be any of", "identity=person_name")) == EXPECTED


def test_rows_of_other_classes_are_excluded(tmp_path):
    write_table(tmp_path, HEADER + ",class", TEMPLATE + ",Person", ["car.png,9,0,train,car"])
    touch(tmp_path, "car.png")
    assert read_labels(tmp_path) == EXPECTED
    assert count_excluded(read(tmp_path), "of class car") == 1
    assert read_labels(tmp_path, classes=["car"]) == {"car.png": ("9", "0", "train")}


def test_a_boolean_column_gives_the_split(tmp_path):
    write_table(tmp_path, "path,identity,is_train", "{path},{identity},{camera}")
    labels = list_labels(read(tmp_path, columns={"split": "is_train"}), "split")
    assert labels == {row["path"]: ("train" if row["camera"] else "test",) for row in ROWS}


def test_an_identity_that_a_spreadsheet_rounded_is_refused(tmp_path):
    write_table(tmp_path, template="{path},1.2{identity}E+17,{camera},{split}")
    with pytest.raises(InputError, match=r"line 2: the identity 1\.20E\+17 was rounded"):
        read(tmp_path)
