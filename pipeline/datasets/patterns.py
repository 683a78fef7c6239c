"""Path patterns, such as `{camera}/{identity}/*`."""

import re
from collections import defaultdict

from bank.errors import InputError
from pipeline.datasets.labels import SPLIT_NAMES

_FIELD_EXPRESSIONS = {
    "identity": "[^/]+?",
    "camera": "[^/]+?",
    "track": "[^/]+?",
    "frame": r"\d{1,18}",
    "split": f"(?i:{'|'.join(sorted(SPLIT_NAMES, key=len, reverse=True))})",
}
_WILDCARD_EXPRESSIONS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*?"}
_NOT_INSIDE_NUMBER = r"(?!(?<=\d)\d)"
_NOT_INSIDE_WORD = r"(?!(?<=[^\W\d_])[^\W\d_])"


class PathPattern:
    """Matches a whole relative path. `*` is any text within a name, and `**` any number of directories."""

    def __init__(self, text: str) -> None:
        tokens = [token for token in re.split(r"(\{[^{}/]*\}|\*\*/|\*\*|\*)", text.removeprefix("./")) if token]
        self.fields: list[str] = []
        expression = ""
        for previous, token, following in zip(["", *tokens], tokens, [*tokens[1:], ""], strict=False):
            if not (token.startswith("{") and token.endswith("}")):
                expression += _WILDCARD_EXPRESSIONS.get(token) or re.escape(token)
                continue
            field = token[1:-1]
            if field not in _FIELD_EXPRESSIONS:
                known = ", ".join(f"{{{name}}}" for name in _FIELD_EXPRESSIONS)
                raise InputError(f"The pattern {text!r} has the unknown field {token}. Use {known} or *.")
            self.fields.append(field)
            expression += f"{_get_boundary(previous)}({_FIELD_EXPRESSIONS[field]}){_get_boundary(following)}"
        self._expression = re.compile(expression, re.DOTALL)

    def match(self, relative_path: str) -> dict[str, list[str]] | None:
        """Return the texts of each field's occurrences, or None if the path does not match."""
        match = self._expression.fullmatch(relative_path)
        if not match:
            return None
        values = defaultdict(list)
        for field, value in zip(self.fields, match.groups(), strict=True):
            values[field].append(value)
        return values


def _get_boundary(neighbour: str) -> str:
    """A field takes whole numbers, and whole words beside a wildcard: `c{camera}*` reads 14 from `c14s1`."""
    return _NOT_INSIDE_NUMBER + (_NOT_INSIDE_WORD if neighbour == "*" else "")
