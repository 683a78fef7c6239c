"""Random sampling of a cut-out and of a plausible position for it."""

from dataclasses import dataclass

import numpy as np

from bank.classes import CARRIED_TOP_RANGES, DEFAULT_RELATIVE_HEIGHT, PERSON, RELATIVE_HEIGHTS
from bank.errors import InputError
from bank.paste import Placement, compute_occluder_mask
from bank.reader import Bank
from bank.settings import setting

MAX_ATTEMPTS = 12


@dataclass(frozen=True)
class PlacerConfig:
    people: float = setting(0.5, "share of draws that take a person, if the bank has objects too", ge=0, le=1)
    min_hidden: float = setting(0.15, "share of the person that a placement tries to hide", ge=0, lt=1)
    max_hidden: float = setting(0.6, "share of the person that a placement never exceeds", gt=0, lt=1)

    def __post_init__(self) -> None:
        if self.min_hidden >= self.max_hidden:
            raise ValueError(f"min_hidden must be below max_hidden, got {self.min_hidden} and {self.max_hidden}")


def make_default_silhouette() -> np.ndarray:
    """The region that the person usually fills in a crop, as bool (64, 32), for images with no part labels."""
    silhouette = np.zeros((64, 32), bool)
    silhouette[:, 6:-6] = True
    return silhouette


class Placer:
    """Draws placements: people beside or in front of the target, objects from below or from the side.

    `usable`, bool (N), selects the cut-outs to sample, and must select at least one. The default is all of them.
    """

    def __init__(self, bank: Bank, config: PlacerConfig, usable: np.ndarray | bool = True) -> None:
        if not len(bank):
            raise InputError(f"{bank.path}: the bank is empty. Use one that holds cut-outs.")
        self.bank, self.config = bank, config
        is_person = np.array(bank.labels) == PERSON
        self._person_indices = np.flatnonzero(is_person & usable)
        self._object_indices = np.flatnonzero(~is_person & usable)

    def draw(self, person: np.ndarray, rng: np.random.Generator) -> tuple[Placement, np.ndarray] | None:
        """A placement and its mask M over `person`, a bool silhouette (h, w) with the image's proportions.

        An empty silhouette means a person who fills the image. If no attempt hides `min_hidden`, the one that hides
        most is returned. The result is None if every attempt hides either nothing or more than `max_hidden`.
        """
        size = (person.shape[0], person.shape[1])
        person = person if person.any() else ~person
        person_area = np.count_nonzero(person)
        candidates = self._sample_group(rng)
        best, best_fraction = None, 0.0
        for _ in range(MAX_ATTEMPTS):
            index = int(candidates[rng.integers(len(candidates))])
            placement = self._sample_placement(index, size, rng)
            mask = compute_occluder_mask(self.bank.cutouts[index], placement, size)
            hidden_fraction = np.count_nonzero(mask & person) / person_area
            if best_fraction < hidden_fraction <= self.config.max_hidden:
                best, best_fraction = (placement, mask), hidden_fraction
                if hidden_fraction >= self.config.min_hidden:
                    break
        return best

    def _sample_group(self, rng: np.random.Generator) -> np.ndarray:
        """The indices of either the people or the objects. `rng` is used only if the bank has both."""
        if not len(self._object_indices):
            return self._person_indices
        if len(self._person_indices) and rng.random() < self.config.people:
            return self._person_indices
        return self._object_indices

    def _sample_placement(self, index: int, size: tuple[int, int], rng: np.random.Generator) -> Placement:
        label = self.bank.labels[index]
        cutout_height, cutout_width = self.bank.cutouts.sizes[index].tolist()
        # An occluder is nearer to the camera than the target, so it appears larger and its base is lower.
        perspective_scale = rng.uniform(1.0, 1.4)
        height = perspective_scale * (1.0 if label == PERSON else RELATIVE_HEIGHTS.get(label, DEFAULT_RELATIVE_HEIGHT))
        width = height * cutout_width / cutout_height * size[0] / size[1]
        grounded_top = 1.02 - height
        from_side = rng.random() < 0.5
        if label == PERSON:
            top = max(grounded_top, rng.uniform(-0.1, 0.2) if from_side else rng.uniform(0.2, 0.55))
            left = 0.5 - width / 2 - (rng.uniform(0.25, 0.6) if from_side else rng.uniform(0, 0.4))
        elif label in CARRIED_TOP_RANGES:
            top = rng.uniform(*CARRIED_TOP_RANGES[label])
            left = min(rng.uniform(0.45, 0.85) - width, 0.0)
        elif from_side:
            top = grounded_top + rng.uniform(0, 0.1)
            left = min(rng.uniform(0.4, 0.75) - width, 0.0)
        else:
            top = max(grounded_top, rng.uniform(0.4, 0.7))
            left = (1 - width) * rng.random()
        if rng.random() < 0.5:
            left = 1 - left - width
        return Placement(index, top, left, height, width, bool(rng.random() < 0.5))
