"""Types and defaults that several sections of `params.yaml` share."""

import os
import re
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

# These names reach the shell through `dvc.yaml`, where DVC does not quote them.
UNSAFE_CHARACTERS = re.compile(r"^[.-]+|[^\w.-]+")


def make_data_name(path: Path) -> str:
    """Return the last component of `path`, as the user typed it, with unsafe characters replaced."""
    typed_name = Path(os.path.normpath(path.absolute())).name
    return UNSAFE_CHARACTERS.sub("-", typed_name).strip("-") or "data"


def _check_data_name(name: str) -> str:
    if not name or UNSAFE_CHARACTERS.search(name):
        raise ValueError("must be the name of a directory or link in data/, of letters, digits, '.', '_' and '-'")
    return name


DataName = Annotated[str, AfterValidator(_check_data_name)]

SAM_BASE = "facebook/sam-vit-base@70c1a07f894ebb5b307fd9eaaee97b9dfc16068f"
