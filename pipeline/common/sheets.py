"""Contact sheets: a page of thumbnails, for checking a stage visually."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from bank.storage.atomic import write_atomically
from doan.images import resize, resize_labels

TILE_SIZE = (192, 96)
PAGE_WIDTH, GAP, CAPTION_HEIGHT = 1600, 6, 16
BACKGROUND_COLOUR, TEXT_COLOUR = (222, 222, 222), (0, 0, 0)
# Background, then one colour for each part.
PALETTE = np.array(
    [(0, 0, 0), (230, 30, 30), (0, 190, 110), (255, 215, 0), (30, 90, 255), (255, 0, 220), (0, 230, 255),
     (255, 130, 0), (255, 255, 255)],
    np.uint8,
)  # fmt: skip


def sample_evenly(item_count: int, max_count: int) -> list[int]:
    """Return up to `max_count` indices, evenly spaced over `item_count` items."""
    sample_count = min(item_count, max_count)
    return [index * item_count // sample_count for index in range(sample_count)]


def render_label_overlay(image: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return `image` (H, W, 3) beside a copy that is tinted by its part `labels` (h, w), each at `TILE_SIZE`."""
    image = resize(image, TILE_SIZE)
    tinted = 0.4 * image + 0.6 * PALETTE[resize_labels(labels, TILE_SIZE)]
    return np.hstack([image, tinted.astype(np.uint8)])


def save_sheet(path: Path, title: str, tiles: Sequence[tuple[np.ndarray, str]], side: int = TILE_SIZE[0]) -> None:
    """Write a PNG of (RGB or RGBA image, caption) `tiles`, each fitted into a square of `side` pixels."""
    cell_width, cell_height = side + GAP, side + CAPTION_HEIGHT + GAP
    header_height = CAPTION_HEIGHT + 2 * GAP
    column_count = PAGE_WIDTH // cell_width
    row_count = math.ceil(len(tiles) / column_count)
    page_size = (column_count * cell_width + GAP, row_count * cell_height + header_height)
    page = Image.new("RGB", page_size, BACKGROUND_COLOUR)
    draw = ImageDraw.Draw(page)
    draw.text((GAP, GAP), title, TEXT_COLOUR, font_size=13)
    for index, (pixels, caption) in enumerate(tiles):
        row, column = divmod(index, column_count)
        left, top = GAP + column * cell_width, header_height + row * cell_height
        tile = ImageOps.contain(Image.fromarray(pixels), (side, side)).convert("RGBA")
        page.paste(tile, (left + (side - tile.width) // 2, top + (side - tile.height) // 2), tile)
        caption_end = " ".join(caption.split())[-side // 6 :]  # a character is about 6 pixels wide
        draw.text((left, top + side + 2), caption_end, TEXT_COLOUR, font_size=11)
    with write_atomically(path) as temporary:
        page.save(temporary, "PNG", compress_level=1)
