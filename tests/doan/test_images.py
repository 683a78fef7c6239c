import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from bank.errors import InputError
from doan.images import as_rgb, find_images, read_image
from tests.support import make_image

GREY = make_image(0)[..., 0]


@pytest.mark.parametrize(
    ("name", "mode"),
    [("a.PNG", "RGBA"), ("a.jpg.TIF", "CMYK"), ("a.bmp", "RGB"), ("a.webp", "RGB"), ("a.png", "L"), ("a.png", "LA"),
     ("a.png", "P"), ("a.gif", "P"), ("a.tiff", "I;16"), ("a.pgm", "I;16")],
)  # fmt: skip
def test_every_type_and_mode_gives_the_same_pixels(tmp_path, name, mode):
    expected = make_image(0) if mode.startswith(("RGB", "CMYK")) else np.dstack([GREY] * 3)
    image = Image.fromarray(expected if mode.startswith(("RGB", "CMYK")) else GREY)
    image = Image.fromarray(GREY.astype(np.uint16) * 257) if mode == "I;16" else image.convert(mode)
    image.save(tmp_path / name, lossless=True)
    (actual,) = find_images(tmp_path)
    np.testing.assert_array_equal(read_image(actual), expected)


def test_a_grey_palette_image_with_a_transparent_colour_gives_no_warning(tmp_path, recwarn):
    ImageOps.colorize(Image.fromarray(GREY), "black", "red").quantize(8).save(tmp_path / "a.png", transparency=b"\x80")
    assert read_image(tmp_path / "a.png").shape == (128, 64, 3)
    assert not recwarn


def test_a_pillow_image_of_small_integers_is_not_taken_for_16_bits():
    np.testing.assert_array_equal(as_rgb(Image.fromarray(GREY).convert("I")), np.dstack([GREY] * 3))


def test_system_files_are_ignored_and_unreadable_images_are_reported(tmp_path):
    for name in ("Thumbs.db", ".DS_Store", "._a.jpg", "__MACOSX/a.jpg", "phone.HEIC"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(b"ftypheic")
    (tmp_path / "gone.jpg").symlink_to("nowhere")
    Image.fromarray(GREY.astype(np.float32)).save(tmp_path / "float.tif")
    actual = find_images(tmp_path)
    assert [path.name for path in actual] == ["float.tif", "gone.jpg", "phone.HEIC"]
    for path in actual:
        with pytest.raises(InputError, match=path.name):
            read_image(path)
    (tmp_path / "loop").symlink_to(tmp_path)
    with pytest.raises(InputError, match="loop: this link leads back"):
        find_images(tmp_path)


@pytest.mark.parametrize("side", [9_000, 11_000, 2**30])
def test_an_image_past_the_limit_is_refused_from_its_header(tmp_path, side):
    Image.fromarray(GREY).save(path := tmp_path / "huge.png")
    contents = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + contents[24:29]
    path.write_bytes(contents[:12] + header + struct.pack(">I", zlib.crc32(header)) + contents[33:])
    with pytest.raises(InputError, match="past the limit of 64,000,000 pixels"):
        read_image(path)


@pytest.mark.parametrize("values", [GREY / np.float32(255), GREY.astype(np.int32) * 257], ids=["float", "int32"])
def test_32_bit_values_are_refused_as_a_file_and_as_a_pillow_image(tmp_path, values):
    Image.fromarray(values).save(path := tmp_path / "a.tif")
    for source in (path, Image.open(path), Image.fromarray(values)):
        with pytest.raises(InputError, match="convert them to 8 or 16 bits"):
            as_rgb(source)


@pytest.mark.parametrize("name", ["a.pgm", "a.png", "a.tif"])
def test_a_16_bit_file_that_pillow_opened_is_scaled(tmp_path, name):
    Image.fromarray(GREY.astype(np.uint16) * 257).save(tmp_path / name)
    np.testing.assert_array_equal(as_rgb(Image.open(tmp_path / name)), np.dstack([GREY] * 3))


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "TIFF", "BMP", "WEBP"])
def test_a_truncated_file_is_an_input_error(tmp_path, image_format):
    Image.fromarray(make_image(0)).save(encoded := io.BytesIO(), image_format)
    for length in range(0, encoded.tell() * 9 // 10, encoded.tell() // 20):
        (path := tmp_path / "a.jpg").write_bytes(encoded.getvalue()[:length])
        with pytest.raises(InputError, match=r"a\.jpg"):
            read_image(path)


def test_a_truncated_file_that_pillow_opened_is_an_input_error(tmp_path):
    Image.fromarray(make_image(0)).save(path := tmp_path / "a.png")
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(InputError, match=r"a\.png.*truncated"):
        as_rgb(Image.open(path))
