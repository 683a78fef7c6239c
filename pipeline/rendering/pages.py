"""Rendering of HTML templates. Every value is escaped, and every image is embedded in the file."""

import base64
import io
from pathlib import Path

import jinja2
import numpy as np
from PIL import Image

from bank.errors import escape_control_characters
from bank.storage.atomic import write_atomically
from doan.images import resize

TILE_SIZE = (160, 80)


def encode_data_url(pixels: np.ndarray, size: tuple[int, int] | None = TILE_SIZE) -> str:
    """An RGB image as a JPEG data URL, resized to `size` unless that is None."""
    encoded = io.BytesIO()
    Image.fromarray(resize(pixels, size) if size else pixels).save(encoded, "JPEG", quality=85)
    return f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"


def write_html(path: Path, template: Path, **values: object) -> None:
    loader = jinja2.FileSystemLoader([template.parent, Path(__file__).parent])
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters["printable"] = escape_control_characters
    with write_atomically(path) as temporary_path:
        environment.get_template(template.name).stream(values).dump(str(temporary_path), "utf-8", "backslashreplace")
