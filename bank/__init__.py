"""The occluder bank: its file format, and the sampling and pasting of its cut-outs."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bank.reader import Bank

__all__ = ["Bank"]


def __getattr__(name: str) -> object:
    # Imported on first use, so that the command line starts without numpy and h5py.
    if name == "Bank":
        from bank.reader import Bank

        return Bank
    raise AttributeError(f"module 'bank' has no attribute {name!r}")
