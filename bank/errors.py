"""The exception for invalid input, and the formatting of its messages."""

from collections.abc import Sequence


class InputError(Exception):
    """Bad input. The message names the file, the cause and the remedy, and needs no traceback."""


def format_list(items: Sequence[object], max_items: int = 20) -> str:
    """One indented line for each of the first `max_items` items, and a line that counts the others."""
    summary_lines = [f"and {len(items) - max_items} more"] if len(items) > max_items else []
    return "".join(f"\n  {escape_control_characters(str(item))}" for item in [*items[:max_items], *summary_lines])


def escape_control_characters(text: str) -> str:
    """Replace unprintable characters by their escape sequences, so that file names cannot control the terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
