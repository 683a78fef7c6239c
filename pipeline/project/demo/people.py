"""Drawing synthetic pedestrians."""

import colorsys
import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from PIL import Image, ImageDraw

Colour = tuple[int, ...]
Point = tuple[float, float]

SKIN_COLOURS = ((250, 214, 185), (226, 178, 140), (180, 128, 88), (112, 74, 50))
HAIR_COLOURS = ((22, 18, 16), (74, 48, 28), (196, 164, 92), (150, 150, 150), (140, 62, 28))
PATTERNS = ("plain", "plain", "stripes", "band", "open")


def sample_colour(rng: np.random.Generator, saturation: float = 0.9) -> Colour:
    rgb = colorsys.hsv_to_rgb(rng.random(), saturation * rng.random(), rng.uniform(0.15, 0.95))
    return tuple(round(255 * channel) for channel in rgb)


@dataclass(frozen=True)
class Person:
    """The appearance that all images of one identity share."""

    skin: Colour
    hair: Colour
    top: Colour
    trim: Colour
    trousers: Colour
    shoes: Colour
    bag: Colour | None
    pattern: str
    long_hair: bool
    long_sleeves: bool
    shorts: bool
    build: float

    @classmethod
    def random(cls, rng: np.random.Generator) -> Self:
        return cls(
            skin=SKIN_COLOURS[rng.integers(len(SKIN_COLOURS))],
            hair=HAIR_COLOURS[rng.integers(len(HAIR_COLOURS))],
            top=sample_colour(rng),
            trim=sample_colour(rng),
            trousers=sample_colour(rng, 0.6),
            shoes=sample_colour(rng, 0.4),
            bag=sample_colour(rng) if rng.random() < 0.3 else None,
            pattern=PATTERNS[rng.integers(len(PATTERNS))],
            long_hair=rng.random() < 0.35,
            long_sleeves=rng.random() < 0.6,
            shorts=rng.random() < 0.2,
            build=rng.uniform(0.85, 1.2),
        )


class Figure:
    """Draws on `canvas` in body heights: x from the spine, y down from the top of the head."""

    def __init__(self, canvas: Image.Image, head_top: Point, height: float) -> None:
        self._draw, self._head_top, self._height = ImageDraw.Draw(canvas), head_top, height

    def draw(self, person: Person, rng: np.random.Generator) -> None:
        """One person, at a random point of their stride and turned by a random angle."""
        turn = rng.uniform(0, 2 * math.pi)
        facing, swing = math.sin(turn), rng.uniform(-0.38, 0.38)
        half_width = person.build * (0.065 + 0.035 * abs(math.cos(turn)))
        for side, shade in ((-1, 0.85), (1, 1.0)):
            hip = (side * half_width * 0.45, 0.52)
            angle = side * (swing * facing + 0.04)
            knee = _move_polar(hip, angle, 0.23)
            ankle = _move_polar(knee, angle - facing * rng.uniform(0, 0.25), 0.21)
            self._draw_limb(
                knee, ankle, 0.06, _scale_brightness(person.skin if person.shorts else person.trousers, shade)
            )
            self._draw_limb(hip, knee, 0.09 * person.build, _scale_brightness(person.trousers, shade))
            self._draw_limb(_translate(ankle, 0, 0.015), _translate(ankle, 0.05 * facing, 0.02), 0.05, person.shoes)
        self._draw_arm(person, (-half_width, 0.2), swing * facing - 0.1, facing, 0.8)
        self._draw_torso(person, half_width, front=math.cos(turn) > 0)
        self._draw_arm(person, (half_width, 0.2), -swing * facing + 0.1, facing, 0.93)
        if person.bag:
            self._draw_limb((-facing * half_width, 0.25), (-facing * half_width, 0.37), 0.11, person.bag)
        self._draw_limb((0, 0.06), (-0.015 * facing, 0.19 if person.long_hair else 0.065), 0.115, person.hair)
        if math.cos(turn) > -0.5:
            self._draw_limb((0.02 * facing, 0.075), (0.02 * facing, 0.1), 0.082, person.skin)

    def _draw_torso(self, person: Person, half_width: float, front: bool) -> None:
        self._draw_limb((0, 0.1), (0, 0.17), 0.045, _scale_brightness(person.skin, 0.85))
        self._draw_box(-half_width, 0.16, half_width, 0.53, person.top, corner=0.035)
        if person.pattern == "stripes":
            for top in np.arange(0.21, 0.49, 0.06):
                self._draw_box(-half_width, top, half_width, top + 0.025, person.trim)
        elif person.pattern == "band":
            self._draw_box(-half_width, 0.26, half_width, 0.35, person.trim)
        elif person.pattern == "open" and front:
            self._draw_box(-0.025, 0.17, 0.025, 0.53, person.trim)

    def _draw_arm(self, person: Person, shoulder: Point, angle: float, facing: float, shade: float) -> None:
        elbow = _move_polar(shoulder, angle, 0.16)
        wrist = _move_polar(elbow, angle + 0.35 * facing, 0.14)
        self._draw_limb(elbow, _translate(wrist, 0, 0.03), 0.04, _scale_brightness(person.skin, shade))
        self._draw_limb(shoulder, elbow, 0.058, _scale_brightness(person.top, shade))
        if person.long_sleeves:
            self._draw_limb(elbow, wrist, 0.05, _scale_brightness(person.top, shade))

    def _draw_limb(self, start: Point, end: Point, width: float, colour: Colour) -> None:
        ends = [self._to_pixels(*start), self._to_pixels(*end)]
        self._draw.line(ends, colour, round(width * self._height))
        for centre in ends:
            self._draw.circle(centre, width * self._height / 2, colour)

    def _draw_box(
        self, left: float, top: float, right: float, bottom: float, colour: Colour, corner: float = 0
    ) -> None:
        self._draw.rounded_rectangle(
            [self._to_pixels(left, top), self._to_pixels(right, bottom)], corner * self._height, colour
        )

    def _to_pixels(self, x: float, y: float) -> Point:
        return self._head_top[0] + x * self._height, self._head_top[1] + y * self._height


def _move_polar(start: Point, angle: float, length: float) -> Point:
    return _translate(start, length * math.sin(angle), length * math.cos(angle))


def _translate(point: Point, x: float, y: float) -> Point:
    return point[0] + x, point[1] + y


def _scale_brightness(colour: Colour, factor: float) -> Colour:
    return tuple(round(channel * factor) for channel in colour)
