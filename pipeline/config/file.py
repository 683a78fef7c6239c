"""Reading, validating and writing `params.yaml`."""

import difflib
import io
import re
import reprlib
from collections.abc import Iterator, Sequence
from dataclasses import Field, fields, is_dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.error import MarkedYAMLError

from bank.errors import InputError, format_list
from pipeline.common.paths import DATA, NOTHING
from pipeline.datasets.params import Declaration
from pipeline.execution.params import LaunchParams
from pipeline.stages.blur.params import BlurParams
from pipeline.stages.evaluate.params import EvaluateParams
from pipeline.stages.fuse.params import FuseParams
from pipeline.stages.ingest.params import IngestParams
from pipeline.stages.parse.params import ParseParams
from pipeline.stages.segment.params import SegmentParams
from pipeline.stages.train.params import TrainParams

PARAMS = Path("params.yaml")
MAX_BYTES = 1 << 18
# A dataset's name may contain dots, so it ends where a key of its declaration begins.
LAYOUT_KEY = re.compile(rf"ingest\.layouts\.(?P<name>.+?)\.(?P<key>(?:{'|'.join(Declaration.__annotations__)})\b.*)")


class Params(BaseModel):
    """The whole file. A stage receives only the sections that it needs."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    ingest: IngestParams = IngestParams()
    segment: SegmentParams = SegmentParams()
    parse: ParseParams = ParseParams()
    fuse: FuseParams = FuseParams()
    blur: BlurParams = BlurParams()
    train: TrainParams = TrainParams()
    evaluate: EvaluateParams = EvaluateParams()
    launch: LaunchParams = LaunchParams()

    @model_validator(mode="after")
    def _check_training_inputs(self) -> Self:
        if self.ingest.train and not self.ingest.tests:
            raise ValueError("a project that trains needs a test set: name one in ingest.tests")
        if self.parse.method == "none" and self.train.model.pixel_classifier:
            raise ValueError("the pixel classifier needs labels: choose a parse.method, or turn it off")
        if Path(self.fuse.bank) == NOTHING and self.train.augment.occlude:
            raise ValueError("pasting needs occluders: name a bank in fuse.bank, or set train.augment.occlude to 0")
        if self.train.augment.pastes_crowds and (self.parse.method == "none" or not self.fuse.crowd_placements):
            raise ValueError(
                "crowds need silhouettes and placements: choose a parse.method and set fuse.crowd_placements above 0, "
                "or set train.augment.crowd and crowd_behind to 0"
            )
        return self

    def get_input_paths(self) -> dict[Path, str]:
        """Map the files and directories that the project's stages read to the parameters that name them."""
        directories: dict[str, Sequence[str]] = {}
        files: dict[str, str] = {}
        if self.ingest.tests:
            directories["ingest.tests"] = self.ingest.tests
            files |= {"evaluate.model": self.evaluate.model, "evaluate.robustness": self.evaluate.robustness}
        if self.ingest.train:
            directories |= {"ingest.train": [self.ingest.train], "ingest.also_train": self.ingest.also_train}
            files |= {"parse.labels": self.parse.labels, "fuse.bank": self.fuse.bank}
        if self.ingest.train or not self.ingest.tests:
            directories["segment.photos"] = self.segment.photos
        input_paths = {DATA / name: key for key, names in directories.items() for name in names}
        return input_paths | {Path(name): key for key, name in files.items()}


def load_params(path: Path = PARAMS, overrides: Sequence[str] = ()) -> Params:
    """Read a file and apply `section.key=value` overrides. Every section is validated, whichever stage asks."""
    if not path.is_file():
        raise InputError(f"{path}: no such file. Change to a project's directory, or make one with `doan init`.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: over the limit of {MAX_BYTES >> 10} KiB. Keep only the pipeline's settings in it.")
    tree = parse_yaml(read_yaml_text(path), str(path))
    return _validate_tree(tree, overrides, f"{path} or --set" if overrides else str(path))


def apply_overrides(params: Params, overrides: Sequence[str]) -> Params:
    """Return `params` with `section.key=value` overrides, validated again."""
    return _validate_tree(params.model_dump(mode="json"), overrides, "--set")


def _validate_tree(tree: Any, overrides: Sequence[str], source: str) -> Params:
    for override in overrides:
        _apply_override(tree, override)
    try:
        return Params.model_validate(tree)
    except ValidationError as error:
        raise InputError(f"Correct {source}:{format_list(list(map(_describe_error, error.errors())))}") from error


def read_yaml_text(path: Path) -> str:
    """Decode a file as UTF-8, the only encoding that DVC reads, and keep its line endings."""
    try:
        return path.read_bytes().decode()
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text, which DVC requires. Save it as UTF-8.") from error


def parse_yaml(text: str, source: str, yaml: YAML | None = None) -> Any:
    """Parse YAML 1.2, as DVC does. `source` names the text in error messages."""
    try:
        return (yaml or YAML(typ="safe", pure=True)).load(text)
    except MarkedYAMLError as error:
        location = f"{source}, line {error.problem_mark.line + 1}" if error.problem_mark else source
        raise InputError(f"{location}: {error.problem}. Correct the YAML.") from error
    except (YAMLError, ValueError, TypeError, KeyError, RecursionError) as error:
        raise InputError(f"{source}: has a control character or an impossible value. Correct the YAML.") from error


def render_params(params: Params, without: str = "") -> str:
    """Return the text of a complete `params.yaml`, with each value's description beside it."""
    return "\n".join(render_section(params, name) for name, _ in params if name != without)


def render_section(params: Params, name: str) -> str:
    section, values = getattr(params, name), params.model_dump(mode="json")[name]
    lines = [f"  {line}" for field in fields(section) for line in render_field(section, field, values)]
    return "\n".join([f"# {section.__doc__}", f"{name}:", *lines, ""])


def render_field(section: Any, field: Field[Any], values: dict[str, Any]) -> Iterator[str]:
    """Yield the lines of one field of the dataclass `section`, whose JSON form is `values`."""
    value = getattr(section, field.name)
    if is_dataclass(value):
        yield f"{field.name}:"
        for child in fields(value):
            yield from (f"  {line}" for line in render_field(value, child, values[field.name]))
    else:
        yield f"{field.name}: {render_flow_value(values[field.name])}  # {field.metadata['description']}"


def render_flow_value(value: object) -> str:
    """Return `value` as YAML on one line. Mappings keep their order."""
    yaml, stream = YAML(typ="safe", pure=True), io.StringIO()
    yaml.default_flow_style, yaml.width = True, 1 << 16
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump({"key": value}, stream)  # inside a mapping, where a scalar has no document marker
    return stream.getvalue().removeprefix("{key: ").removesuffix("}\n")


def _apply_override(tree: Any, override: str) -> None:
    key, separator, text = override.partition("=")
    layout_key = LAYOUT_KEY.fullmatch(key)
    *sections, name = (
        ["ingest", "layouts", layout_key["name"], *layout_key["key"].split(".")] if layout_key else key.split(".")
    )
    if not separator or not sections:
        raise InputError(f"--set {override}: write it as section.key=value.")
    node = tree
    for section in sections:
        node = node.setdefault(section, {}) if isinstance(node, dict) else None
    if not isinstance(node, dict):
        raise InputError(f"--set {override}: {'.'.join(sections)} is not a section of {PARAMS}.")
    # YAML would read the start of "{camera}/{identity}/*" as a mapping, and that of "*/{identity}/*" as an alias.
    is_bare_pattern = layout_key and name == "pattern" and text.startswith(("{", "*"))
    node[name] = text if is_bare_pattern else parse_yaml(text, f"--set {key}")


def _describe_error(error: ErrorDetails) -> str:
    key = ".".join(map(str, error["loc"]))
    if error["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        similar_keys = difflib.get_close_matches(key, list(_list_keys(Params().model_dump())), 1, cutoff=0.75)
        return f"{key}: unknown parameter. " + (f"Did you mean {similar_keys[0]}?" if similar_keys else "Remove it.")
    if error["type"] in ("model_type", "dataclass_type"):
        return f"{key or 'the file'}: must hold `name: value` lines"
    cause = error["ctx"]["error"] if error["type"] == "value_error" else error["msg"]
    actual_value = "" if isinstance(error["input"], dict) else f" (it is {reprlib.repr(error['input'])})"
    return f"{key or 'the file'}: {cause}{actual_value}"


def _list_keys(tree: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for name, value in tree.items():
        yield prefix + name
        if isinstance(value, dict):
            yield from _list_keys(value, f"{prefix}{name}.")
