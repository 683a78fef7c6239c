"""Synthetic cameras: each with its own scene, colour cast and sharpness."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from pipeline.project.demo.people import Colour, Figure, Person, sample_colour

HEIGHT, WIDTH = 384, 192  # drawn large, and reduced for smooth edges
REDUCTION = 3


@dataclass(frozen=True)
class Camera:
    wall: Colour
    ground: Colour
    horizon: float
    cast: np.ndarray  # gain of each colour
    blur_radius: float

    @classmethod
    def random(cls, rng: np.random.Generator) -> Self:
        cast = rng.uniform(0.75, 1.15) * rng.uniform(0.88, 1.12, 3)
        return cls(sample_colour(rng, 0.3), sample_colour(rng, 0.3), rng.uniform(0.2, 0.7), cast, rng.uniform(0, 2))

    def photograph(self, person: Person, occluded: bool, rng: np.random.Generator) -> Image.Image:
        """A 128x64 crop. If `occluded`, a passer-by or an obstacle hides a part of the person."""
        canvas = Image.new("RGB", (WIDTH, HEIGHT), self.wall)
        draw = ImageDraw.Draw(canvas)
        horizon = HEIGHT * (self.horizon + rng.uniform(-0.1, 0.1))
        for left, top in rng.uniform(-0.2, 0.9, (3, 2)) * (WIDTH, horizon):
            draw.rectangle((left, top, left + rng.uniform(20, 70), top + rng.uniform(40, 140)), sample_colour(rng, 0.3))
        draw.rectangle((0, horizon, WIDTH, HEIGHT), self.ground)
        head_top = (WIDTH * rng.uniform(0.43, 0.57), HEIGHT * rng.uniform(0.01, 0.06))
        Figure(canvas, head_top, HEIGHT * rng.uniform(0.86, 0.93)).draw(person, rng)
        if occluded and rng.random() < 0.5:
            head_top = (
                WIDTH * (0.5 + rng.choice([-1, 1]) * rng.uniform(0.2, 0.4)),
                HEIGHT * rng.uniform(0.05, 0.35),
            )
            Figure(canvas, head_top, HEIGHT * rng.uniform(1.0, 1.2)).draw(Person.random(rng), rng)
        elif occluded:
            left, top = WIDTH * rng.uniform(-0.6, 0.2), HEIGHT * rng.uniform(0.5, 0.7)
            draw.rounded_rectangle((left, top, left + 1.4 * WIDTH, 2 * HEIGHT), 30, sample_colour(rng), (40, 40, 40), 4)
        pixels = np.asarray(canvas.filter(ImageFilter.GaussianBlur(self.blur_radius)).reduce(REDUCTION))
        exposed = pixels * self.cast * rng.uniform(0.9, 1.1) + rng.normal(0, 4, pixels.shape)
        return Image.fromarray(exposed.clip(0, 255).astype(np.uint8))
