"""The presets and studies that come with the package."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ruamel.yaml import YAML

from bank.errors import InputError, format_list
from pipeline.config.file import Params, load_params

PRESET_DIRECTORY = Path(__file__).with_name("presets")
STUDY_DIRECTORY = Path(__file__).with_name("studies")


@dataclass(frozen=True)
class Row:
    """One row of a study's table."""

    title: str
    set: list[str]  # overrides, as `section.key=value`
    paper: dict[str, str] = field(default_factory=dict)  # benchmark -> the published Rank-1 / mAP


@dataclass(frozen=True)
class Study:
    rows: dict[str, Row]
    preset: str = ""  # the paper's settings for the study. Each row is then a preset too, named STUDY-ROW.


def load_study(name: str) -> Study:
    names = sorted(path.stem for path in STUDY_DIRECTORY.glob("*.yaml"))
    if name not in names:
        raise InputError(f"There is no study named {name!r}. Choose one of: {', '.join(names)}.")
    tree = YAML(typ="safe").load(STUDY_DIRECTORY / f"{name}.yaml")
    rows = {key: Row(**row) for key, row in tree.pop("rows").items()}
    return Study(rows, **tree)


def list_presets() -> dict[str, tuple[Path, list[str]]]:
    """Map each preset's name to its file and the overrides that apply to it."""
    presets: dict[str, tuple[Path, list[str]]] = {}
    for path in sorted(PRESET_DIRECTORY.glob("*.yaml")):
        presets[path.stem] = (path, [])
    for path in sorted(STUDY_DIRECTORY.glob("*.yaml")):
        study = load_study(path.stem)
        if study.preset:
            base_path = PRESET_DIRECTORY / f"{study.preset}.yaml"
            presets |= {f"{path.stem}-{key}": (base_path, row.set) for key, row in study.rows.items()}
    return presets


def load_preset(name: str, overrides: Sequence[str] = ()) -> Params:
    presets = list_presets()
    if name not in presets:
        raise InputError(f"There is no preset named {name!r}. Choose one of:{format_list(list(presets), 99)}")
    path, row_overrides = presets[name]
    return load_params(path, [*row_overrides, *overrides])
