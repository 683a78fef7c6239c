from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

from tests.support import make_image

PARSE_COMMAND = ("parse", "--set", "parse.labels=data/labels")


def read_labels():
    with h5py.File("artifacts/parsing.h5") as file:
        return file["labels"][()]


@pytest.mark.parametrize("suffix", [".npy", ".jpg.npy", ".jpg.confidence_fields.npy"])
@pytest.mark.parametrize(("parts", "expected"), [(5, [1, 2, 3, 3, 4, 5, 0, 0]), (8, [1, 3, 2, 4, 6, 8, 0, 0])])
def test_bpbreid_fields_are_grouped_and_thresholded(project, doan, suffix, parts, expected):
    fields = np.zeros((36, 8, 3), np.float32)
    for row, channel in enumerate([33, 26, 9, 23, 19, 16]):
        fields[channel, row] = 0.9
    fields[5, 6] = 0.45
    for path in list(Path("data/labels").iterdir()):
        np.save(path.with_suffix(suffix), fields)
    doan("ingest")
    doan(*PARSE_COMMAND, "--set", "parse.method=bpbreid", "--set", f"parse.parts={parts}")
    assert (read_labels()[:, 8::16, 32] == expected).all()
    np.save(path.with_suffix(suffix), fields[:17])
    assert "(36, h, w)" in doan(*PARSE_COMMAND, "--set", "parse.method=bpbreid", ok=False)


@pytest.mark.parametrize("mode", ["L", "P", "RGB"])
def test_png_labels_are_mapped_by_the_class_map(project, doan, mode):
    image = Image.fromarray(np.array([[0, 2], [13, 9]], np.uint8).repeat(20, 0).repeat(10, 1))
    if mode == "P":
        image.putpalette(make_image(0, (16, 16)).tobytes())
    for path in Path("data/labels").iterdir():
        image.convert(mode).save(path)
    doan("ingest")
    png_command = (*PARSE_COMMAND, "--set", "parse.method=png", "--set")
    doan(*png_command, "parse.class_map={head: [2, 13], legs: [9]}")
    assert (read_labels()[:, 32::64, 16::32] == [[0, 1], [1, 4]]).all()
    assert "values [9]" in doan(*png_command, "parse.class_map={head: [2, 13]}", ok=False)
    assert "'hair' is not a part" in doan(*png_command, "parse.class_map={hair: [2]}", ok=False)
    assert "listed twice" in doan(*png_command, "parse.class_map={head: [2], legs: [2]}", ok=False)


def test_missing_and_coloured_label_files_are_named(project, doan):
    doan("ingest")
    path = min(Path("data/labels").iterdir())
    Image.fromarray(make_image(0)).save(path)
    assert f"{path}: contains colours" in doan(*PARSE_COMMAND, "--set", "parse.method=png", ok=False)
    path.unlink()
    assert f"{path.stem}.jpg: none" in doan(*PARSE_COMMAND, "--set", "parse.method=png", ok=False)
    assert not Path("artifacts/parsing.h5").exists()


def test_the_label_file_contains_no_image_names(project, doan):
    doan("ingest")
    doan("parse")
    contents = Path("artifacts/parsing.h5").read_bytes()
    with h5py.File("artifacts/parsing.h5") as file:
        assert list(file) == ["labels"]
    assert not any(path.stem.encode() in contents for path in Path("data/labels").iterdir())
