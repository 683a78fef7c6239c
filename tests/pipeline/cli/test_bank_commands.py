import json
from dataclasses import replace

import cv2
import h5py
import numpy as np
import pytest
from PIL import Image

from bank import Bank, deduplication
from tests.support import make_bank, make_image, make_occluder


@pytest.fixture(autouse=True)
def _make_bank_in_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_bank(tmp_path / "a.h5")


def test_info_reports_contents_and_provenance(doan):
    info = json.loads(doan("bank", "info", "a.h5", "--json"))
    assert (info["version"], info["occluders"]) == (1, 4)
    assert info["classes"] == {"person": 2, "car": 1, "handbag": 1}
    assert info["origins"][0]["licence"] == "CC0"
    assert info["digest"] in doan("bank", "info", "a.h5")
    assert info["digest"] in doan("bank", "verify", "a.h5")


def test_a_banks_text_cannot_control_the_terminal(tmp_path, doan):
    make_bank(tmp_path / "odd.h5", [make_occluder(0, "\x1b[2Jcar\n")])
    assert "\x1b" not in doan("bank", "info", "odd.h5")
    assert "\x1b" not in doan("bank", "filter", "odd.h5", "--class", "bus", "-o", "b.h5", ok=False)


def test_show_draws_the_cutouts(tmp_path, doan):
    red = make_occluder(0)
    red.rgba[..., :3] = (255, 0, 0)
    make_bank(tmp_path / "red.h5", [red])
    doan("bank", "show", "red.h5", "-o", "sheet.png")
    assert (np.asarray(Image.open("sheet.png")) == (255, 0, 0)).all(2).sum() > 3000


@pytest.mark.parametrize("block", [2, 512])
def test_merge_keeps_each_cutout_once(tmp_path, doan, monkeypatch, block):
    monkeypatch.setattr(deduplication, "BATCH_SIZE", block)
    resized = replace(make_occluder(1), rgba=cv2.resize(make_occluder(1, size=(200, 70)).rgba, (56, 160)))
    make_bank(tmp_path / "b.h5", [make_occluder(0), resized, make_occluder(9, "bench")])
    doan("bank", "merge", "a.h5", "b.h5", "a.h5", "-o", "c.h5")
    merged = Bank.open("c.h5")
    merged.verify()
    assert [o.source.name for o in merged] == [f"photo-{seed}.jpg" for seed in (0, 1, 2, 3, 9)]


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        (["--no-people"], [2, 3]),
        (["--class", "car", "--class", "person"], [0, 1, 2]),
        (["--min-score", "0.95"], [1, 2]),
        (["--min-size", "96", "--max-size", "140"], [0, 2]),
    ],
)
def test_filter_keeps_the_selection_and_no_trace_of_the_rest(doan, options, kept):
    doan("bank", "filter", "a.h5", "-o", "b.h5", *options)
    result = Bank.open("b.h5")
    assert [source.name for source in result.sources] == [f"photo-{seed}.jpg" for seed in kept]
    for new, index in zip(result, kept, strict=True):
        np.testing.assert_array_equal(new.rgba, Bank.open("a.h5").cutouts[index])


def test_add_trims_a_cutout_and_erases_transparent_pixels(tmp_path, doan):
    rgba = np.dstack([make_image(5), np.zeros((128, 64), np.uint8)])
    rgba[20:60, 10:40, 3] = 255
    rgba[30:35, 20:25, 3] = 0
    Image.fromarray(rgba).save("sign.png")
    doan("bank", "add", "a.h5", tmp_path / "sign.png", "--class", "Sign", "--licence", "MIT", "-o", "b.h5")
    *old, added = Bank.open("b.h5")
    assert len(old) == 4
    assert (added.label, added.source.name, added.source.origin.licence) == ("sign", "sign.png", "MIT")
    np.testing.assert_array_equal(added.rgba, (rgba * (rgba[..., 3:] > 0))[20:60, 10:40])
    doan("bank", "add", "new", "sign.png", "--class", "sign", "-o", "c.h5")
    assert len(Bank.open("c.h5")) == 1


def test_add_refuses_an_image_with_no_transparency(doan):
    Image.fromarray(make_image(0)).save("photo.jpg")
    assert "photo.jpg: not a cut-out" in doan(
        "bank", "add", "a.h5", "photo.jpg", "--class", "x", "-o", "b.h5", ok=False
    )


def test_a_bank_is_replaced_only_on_request(doan):
    assert "--force" in doan("bank", "filter", "a.h5", "--no-people", "-o", "a.h5", ok=False)
    assert len(Bank.open("a.h5")) == 4
    doan("bank", "filter", "a.h5", "--no-people", "-o", "a.h5", "--force")
    assert len(Bank.open("a.h5")) == 2


@pytest.mark.parametrize("command", [["verify"], ["merge", "-o", "b.h5"], ["filter", "-o", "b.h5"]])
def test_a_tampered_bank_gets_no_new_digest(doan, command):
    with h5py.File("a.h5", "r+") as file:
        file["pixels"][0] ^= 1
    assert "wrong digest" in doan("bank", *command, "a.h5", ok=False)


def test_show_replaces_a_file_only_with_force(tmp_path, doan):
    (tmp_path / "bank.png").write_text("notes")
    assert "--force" in doan("bank", "show", "a.h5", ok=False)
    assert (tmp_path / "bank.png").read_text() == "notes"
    doan("bank", "show", "a.h5", "--force")
    assert Image.open("bank.png").format == "PNG"


@pytest.mark.parametrize("opaque_region", [np.s_[20:100, 10:50], np.s_[3:9, 3:9]])
def test_pixels_under_alpha_zero_do_not_change_the_bank(tmp_path, doan, opaque_region):
    for seed in (0, 1):
        rgba = np.dstack([make_image(seed), np.zeros((128, 64), np.uint8)])
        rgba[opaque_region] = np.dstack([make_image(2), np.full((128, 64), 255, np.uint8)])[opaque_region]
        Image.fromarray(rgba).save("sign.png")
        doan("bank", "add", "new", "sign.png", "--class", "sign", "-o", f"{seed}.h5")
    assert (tmp_path / "0.h5").read_bytes() == (tmp_path / "1.h5").read_bytes()
