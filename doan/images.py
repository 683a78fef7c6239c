"""Finding, decoding and resizing images."""

import warnings
from os import PathLike
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from bank.errors import InputError, format_list

FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "GIF", "PPM")
SUFFIXES = {
    ".bmp", ".gif", ".jfif", ".jpe", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp",
    ".avif", ".heic", ".heif", ".jxl",  # not decoded, but reported as errors instead of being ignored
}  # fmt: skip
MAX_PIXELS = 64_000_000
ImageSource = str | PathLike[str] | Image.Image | np.ndarray


class UnreadableImagesError(InputError):
    """One or more files that do not decode."""

    def __init__(self, faults: list[str]) -> None:
        super().__init__(f"Unreadable images; replace or remove them:{format_list(faults, max_items=200)}")
        self.faults = faults


def find_images(directory: Path) -> list[Path]:
    """The image files in and below `directory`, sorted by name, without hidden files and macOS archive metadata."""
    if not directory.is_dir():
        raise InputError(f"{directory}: no such directory. Check the path, or the target of the symbolic link.")
    image_paths = []
    for path in sorted(directory.iterdir(), key=lambda entry: entry.name):
        if path.name.startswith(".") or path.name == "__MACOSX":
            continue
        if path.is_dir():
            if path.is_symlink() and path.resolve() in (parent.resolve() for parent in path.absolute().parents):
                raise InputError(f"{path}: this link leads back to a parent directory. Remove it.")
            image_paths += find_images(path)
        elif path.suffix.lower() in SUFFIXES:
            image_paths.append(path)
    return image_paths


def open_image(path: Path) -> Image.Image:
    """Decode a file in its own mode, and apply its EXIF orientation."""
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            return _decode(image)
    except UnidentifiedImageError as error:
        raise UnreadableImagesError([f"{path}: empty, or not an image of a type that is read"]) from error
    except Image.DecompressionBombError as error:
        raise UnreadableImagesError([f"{path}: past the limit of {MAX_PIXELS:,} pixels"]) from error
    except Exception as error:  # decoders fail in many ways on a damaged file
        raise UnreadableImagesError([f"{path}: {getattr(error, 'strerror', None) or error}"]) from error


def _decode(image: Image.Image) -> Image.Image:
    """Load and orient the pixels. Raises ValueError for 32-bit values, which Pillow would clip to 0..255."""
    oriented = ImageOps.exif_transpose(image)
    if image.mode == "I" and image.format == "PPM":  # Pillow opens a 16-bit PGM as 32-bit integers
        return oriented.convert("I;16")
    if image.mode in ("I", "F"):
        values = np.asarray(oriented)
        is_8_bit_in_memory = image.mode == "I" and image.format is None and 0 <= values.min() <= values.max() <= 255
        if not is_8_bit_in_memory:
            raise ValueError(f"32-bit values (mode {image.mode}) have no defined range; convert them to 8 or 16 bits")
    return oriented


def to_rgb(image: Image.Image) -> np.ndarray:
    """A Pillow image as RGB uint8 (H, W, 3)."""
    if image.mode.startswith("I;16"):  # Pillow's own conversion clips at 255 instead of scaling
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if "transparency" in image.info:  # Pillow warns if a palette with transparency goes straight to RGB
        image = image.convert("RGBA")
    return np.array(image.convert("RGB"))


def read_image(path: Path) -> np.ndarray:
    """An image file as RGB uint8 (H, W, 3)."""
    return to_rgb(open_image(path))


def as_rgb(image: object) -> np.ndarray:
    """A path, a Pillow image or an RGB uint8 array as RGB uint8 (H, W, 3)."""
    if isinstance(image, str | PathLike):
        return read_image(Path(image))
    if isinstance(image, Image.Image):
        try:
            image = to_rgb(_decode(image))
        except (OSError, ValueError) as error:
            raise UnreadableImagesError([f"{getattr(image, 'filename', '') or 'Pillow image'}: {error}"]) from error
    if isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.shape[2:] == (3,) and image.size:
        return image
    actual = f"{image.dtype} {image.shape}" if isinstance(image, np.ndarray) else type(image).__name__
    raise InputError(f"An image must be a path, a Pillow image or an RGB uint8 array (H, W, 3), and not {actual}.")


def resize(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Resample to `size`, by area when shrinking and bilinearly otherwise. May return `image` itself."""
    if image.shape[:2] == tuple(size):
        return image
    is_shrinking = image.shape[0] > size[0] and image.shape[1] > size[1]
    return cv2.resize(image, size[::-1], interpolation=cv2.INTER_AREA if is_shrinking else cv2.INTER_LINEAR)


def resize_labels(labels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Resample a uint8 label map to `size`, taking the label at each new pixel's centre."""
    return cv2.resize(labels, size[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
