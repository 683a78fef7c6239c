"""The records that a bank stores."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bank.storage.digests import hash_pixels
from bank.thumbnails import make_thumbnail


@dataclass(frozen=True)
class Origin:
    """How a group of cut-outs was made. A merged bank has several."""

    source: str  # the name of the collection of photographs, never a path
    licence: str
    models: dict[str, dict[str, str]]  # role -> name and sha256 of the weights
    settings: dict[str, Any]


@dataclass(frozen=True)
class Source:
    """One photograph that cut-outs were taken from."""

    name: str  # relative to the collection
    sha256: str  # of the decoded pixels
    thumbnail: bytes  # uint8 (8, 8, 3)
    origin: Origin

    @classmethod
    def from_image(cls, name: str, image: np.ndarray, origin: Origin) -> Self:
        """Build the record of the RGB uint8 `image`."""
        return cls(name, hash_pixels(image), make_thumbnail(image).tobytes(), origin)


@dataclass(frozen=True)
class Occluder:
    """One cut-out."""

    rgba: np.ndarray  # (H, W, 4) uint8, with straight alpha
    label: str
    score: float
    source: Source
