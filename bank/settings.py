"""Documented fields for frozen settings classes."""

from dataclasses import field
from typing import Any


def setting[T](default: T, description: str, **limits: Any) -> T:
    """A dataclass field with a one-line description and limits (`ge`, `gt`, `le`, `lt`, `max_length`).

    The pipeline checks `params.yaml` against the limits, and writes the description beside the value.
    """
    return field(default=default, metadata={"description": description, **limits})
