"""The interface of a body-part parser."""

from collections.abc import Iterable, Iterator
from typing import Protocol

import numpy as np

CHUNK_SIZE = 256  # images in each resumable unit of work


class Parser(Protocol):
    input_digests: dict[str, str]  # of its weights or label files

    def __call__(self, indices: Iterable[int]) -> Iterator[np.ndarray]:
        """A uint8 label map of any size for each of these images of its dataset, independent of earlier calls.

        All zeros means that no person was found.
        """


class NullParser:
    """Empty label maps, for a model without parts."""

    def __init__(self) -> None:
        self.input_digests: dict[str, str] = {}

    def __call__(self, indices: Iterable[int]) -> Iterator[np.ndarray]:
        return (np.zeros((1, 1), np.uint8) for _ in indices)
