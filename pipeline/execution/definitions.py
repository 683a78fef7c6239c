"""The stages as the package's `dvc.yaml` defines them: the one description of their inputs, code and outputs."""

import re
from dataclasses import dataclass
from functools import cache, reduce
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from pipeline.common import paths
from pipeline.config.file import Params

SOURCE_ROOT = Path(__file__).parents[2]  # contains the three packages, installed or in a checkout
PACKAGE_NAMES = ("bank", "doan", "pipeline")
CHECK_STAGE = "ingest-check"
INTERPOLATION = re.compile(r"\$\{([\w.]+)\}")


@dataclass(frozen=True)
class Stage:
    """One stage of `dvc.yaml`, or one item of a `foreach` stage, with its paths interpolated."""

    name: str
    item: str | None
    params: dict[str, Any]  # by key, such as "ingest.split"
    inputs: dict[str, Path]  # by their text in dvc.yaml, such as "${fuse.bank}", which is never a host path
    outputs: list[Path]

    @property
    def section(self) -> str:
        """The name of the stage's command, of its directory and of its section in `params.yaml`."""
        return self.name.partition("-")[0]

    @property
    def record_path(self) -> Path | None:
        return next((path for path in self.outputs if path.parent == paths.PROVENANCE), None)

    @property
    def uses_extensions(self) -> bool:
        return paths.EXTENSIONS in self.inputs.values()


def read_template(name: str) -> str:
    """Read a file from the top of the checkout. A wheel carries its copy inside the package."""
    packaged_directory = SOURCE_ROOT / "pipeline" / "template"
    directory = packaged_directory if packaged_directory.is_dir() else SOURCE_ROOT
    return (directory / name).read_text(encoding="utf-8")


@cache
def load_definitions() -> dict[str, dict[str, Any]]:
    """Return each stage's mapping from `dvc.yaml`, with `do` merged into it."""
    stages = YAML(typ="safe").load(read_template("dvc.yaml"))["stages"]
    return {name: {"deps": [], "params": []} | stage | stage.get("do", {}) for name, stage in stages.items()}


def is_code_dependency(dependency: str) -> bool:
    return dependency.partition("/")[0] in PACKAGE_NAMES


def get_entry_path(entry: str | dict[str, Any]) -> str:
    """Return the path of an entry of `outs`, `metrics` or `plots`, which is `PATH` or `{PATH: options}`."""
    return entry if isinstance(entry, str) else next(iter(entry))


def resolve_stage(name: str, params: Params, item: str | None = None) -> Stage:
    definition = load_definitions()[name]
    variables = params.model_dump(mode="json") | {"item": item}

    def interpolate(text: str) -> Path:
        return Path(INTERPOLATION.sub(lambda match: str(_get_value(variables, match[1])), text))

    return Stage(
        name,
        item,
        params={key: _get_value(variables, key) for key in definition["params"]},
        inputs={text: interpolate(text) for text in definition["deps"] if not is_code_dependency(text)},
        outputs=[interpolate(get_entry_path(entry)) for entry in definition["outs"]],
    )


def list_stages(params: Params) -> list[Stage]:
    """Resolve every stage, in the order of `dvc.yaml`, in which each follows the stages that it depends on."""
    stages = []
    for name, definition in load_definitions().items():
        items = [None]
        if "foreach" in definition:
            items = _get_value(params.model_dump(), definition["foreach"].strip("${}"))
        stages += [resolve_stage(name, params, item) for item in items]
    return stages


def _get_value(tree: dict[str, Any], dotted_key: str) -> Any:
    return reduce(dict.__getitem__, dotted_key.split("."), tree)
