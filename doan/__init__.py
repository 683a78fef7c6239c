"""DOAN and MotionBlur as a library: the model, its training and retrieval.

Shapes use one legend: B batch, K parts, D channels, H W image, h w feature map. Images are RGB uint8 at
every boundary, and sizes are (height, width).
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from doan.embedder import Embedder

__all__ = ["Embedder"]


def __getattr__(name: str) -> object:
    # Imported on first use, so that the parts that need no torch start without it.
    if name == "Embedder":
        from doan.embedder import Embedder

        return Embedder
    raise AttributeError(f"module 'doan' has no attribute {name!r}")
