"""A training set of drawn people on disk: JPEG crops, label PNGs and cut-outs."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from bank.records import Occluder, Origin, Source
from bank.writer import write_bank
from pipeline.project.demo.cameras import Camera
from pipeline.project.demo.people import Person

IMAGES, LABELS, CUTOUTS, BANK = (Path("data", n) for n in ("set/bounding_box_train", "labels", "cutouts", "bank.h5"))
DRAWING_COUNT, OCCLUDER_COUNT, IMAGES_PER_IDENTITY = 64, 300, 20


def draw_crops(count: int) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    return [np.array(Camera.random(rng).photograph(Person.random(rng), False, rng)) for _ in range(count)]


def write_files(count: int) -> None:
    """`count` different images of 128x64, twenty of each person, below the current directory."""
    rng, drawings = np.random.default_rng(0), draw_crops(DRAWING_COUNT)
    for directory in (IMAGES, LABELS, CUTOUTS):
        directory.mkdir(parents=True)
    for number in range(count):
        name = f"{number // IMAGES_PER_IDENTITY:05}_c{number % 6}_{number:06}"
        gain = (*rng.uniform(0.7, 1.2, 3), 1)
        Image.fromarray(cv2.multiply(drawings[number % DRAWING_COUNT], gain)).save(IMAGES / f"{name}.jpg", quality=92)
        parts = (
            _draw_ellipse(128, 64, rng.uniform(0.5, 0.8)) // 255 * (np.arange(128, dtype=np.uint8)[:, None] // 16 + 1)
        )
        Image.fromarray(parts).save(LABELS / f"{name}.png")
    origin, occluders = Origin("drawn", "none", {}, {}), []
    for number, height in enumerate(rng.integers(56, 257, OCCLUDER_COUNT).tolist()):
        colours = cv2.resize(drawings[number % DRAWING_COUNT][::-1], (height * 3 // 8, height))
        rgba = np.dstack([colours, _draw_ellipse(height, height * 3 // 8, 1)])
        Image.fromarray(rgba).save(CUTOUTS / f"{number}.png")
        occluders.append(Occluder(rgba, "person", 1.0, Source.from_image(str(number), colours, origin)))
    write_bank(BANK, occluders, {})


def _draw_ellipse(height: int, width: int, share: float) -> np.ndarray:
    canvas, centre = np.zeros((height, width), np.uint8), (width // 2, height // 2)
    return cv2.ellipse(canvas, centre, (round(share * width / 2), height // 2), 0, 0, 360, 255, -1)
