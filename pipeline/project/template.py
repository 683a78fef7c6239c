"""The checkout's `dvc.yaml`, adapted to a project that has no source files, and merged with the user's additions."""

import io
from typing import Any

from ruamel.yaml import YAML

from bank.errors import InputError
from pipeline.common import paths
from pipeline.config.file import Params, parse_yaml
from pipeline.execution.code_digests import CODE_RECORD
from pipeline.execution.definitions import (
    CHECK_STAGE,
    get_entry_path,
    is_code_dependency,
    load_definitions,
    read_template,
)

BANK_STAGES = (CHECK_STAGE, "segment")
EVALUATION_STAGES = (CHECK_STAGE, "ingest-test", "evaluate")
# What the stages of EVALUATION_STAGES read only in a project that trains, by the end of the path.
TRAINING_DEPENDENCIES = (paths.DATASET.as_posix(), paths.VALIDATION.as_posix(), "${fuse.bank}", ".png")
# The paths that `--update` replaces. A path with one of the user's own `vars` starts with none of these.
PARAMETER_REFERENCES = ("${item}", *(f"${{{section}." for section in Params.model_fields))
PIPELINE_PATH_PREFIXES = (
    "artifacts/",
    "reports/",
    *PARAMETER_REFERENCES,
    *(f"data/{reference}" for reference in PARAMETER_REFERENCES),
)
HEADER = """\
# `doan init --update` refreshes the stages that run `python -m pipeline`, and keeps the stages that you add.
# `push: false` marks the outputs that hold a dataset's images or their names, which few datasets may pass on.
"""


def list_stage_names(params: Params) -> list[str]:
    """Return the stages of a project that trains, only evaluates, or only builds a bank."""
    if params.ingest.train:
        return list(load_definitions())
    return list(EVALUATION_STAGES if params.ingest.tests else BANK_STAGES)


def render_dvc_yaml(params: Params, existing_text: str | None = None) -> str:
    """Return a project's `dvc.yaml`, in which each stage depends on its entry in `code.json`, and not on source files.

    From `existing_text`, the user's stages, metrics, plots, variables and comments are kept.
    """
    yaml, stream = YAML(), io.StringIO()
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.width, yaml.preserve_quotes = 1 << 16, True
    document = _adapt_template(yaml.load(read_template("dvc.yaml")), params)
    if existing_text is None:
        document.ca.comment = None  # the checkout's header
        stream.write(HEADER)
    else:
        document = _merge_documents(parse_yaml(existing_text, "dvc.yaml", yaml), document)
    yaml.dump(document, stream)
    return stream.getvalue()


def _adapt_template(document: Any, params: Params) -> Any:
    document["stages"] = {name: document["stages"][name] for name in list_stage_names(params)}
    absent_suffixes = () if params.ingest.train else TRAINING_DEPENDENCIES
    for name, stage in document["stages"].items():
        if name != CHECK_STAGE:
            body = stage.get("do", stage)
            data_paths = [path for path in body["deps"] if not is_code_dependency(path)]
            body["deps"] = [path for path in data_paths if not path.endswith(absent_suffixes)]
            body["params"] = [*body["params"], {CODE_RECORD.name: [name]}]
    if not params.ingest.tests:
        del document["metrics"], document["plots"]
    elif not params.ingest.train:
        document["plots"] = [plot for plot in document["plots"] if get_entry_path(plot) != paths.LOSSES.as_posix()]
    return document


def _merge_documents(existing: Any, generated: Any) -> Any:
    if not isinstance(existing, dict) or not isinstance(existing.get("stages"), dict):
        raise InputError("dvc.yaml: has no `stages` mapping. Correct it, or delete it to get a new one.")
    stages = existing["stages"]
    for name in load_definitions().keys() - generated["stages"].keys():  # the project has changed its kind
        if name in stages and _is_pipeline_stage(stages[name]):
            del stages[name]
    for name, stage in generated["stages"].items():
        if name not in stages:
            stages[name] = stage
        elif _is_pipeline_stage(stages[name]):
            _merge_stage(stages[name].get("do", stages[name]), stage.get("do", stage))
        else:
            raise InputError(f"dvc.yaml: your stage {name} has the name of one of the pipeline's. Rename it.")
    for key in ("metrics", "plots"):
        existing_paths = set(map(get_entry_path, existing.get(key, [])))
        for entry in generated.get(key, []):
            if get_entry_path(entry) not in existing_paths:
                existing.setdefault(key, []).append(entry)
    return existing


def _is_pipeline_stage(stage: Any) -> bool:
    return "-m pipeline " in str(stage.get("do", stage).get("cmd"))


def _merge_stage(existing: Any, generated: Any) -> None:
    """Update one of the pipeline's stages in place, and keep the user's additions, such as `frozen` or a `push`."""
    existing_options = {get_entry_path(entry): entry for entry in existing.get("outs", []) if isinstance(entry, dict)}
    for index, entry in enumerate(generated["outs"]):
        path = get_entry_path(entry)
        if path in existing_options:
            generated_options = entry[path] if isinstance(entry, dict) else {}
            existing_options[path][path].update(generated_options)
            generated["outs"][index] = existing_options[path]
    for key in ("deps", "outs"):
        entries = existing.get(key, [])
        if added_entries := [each for each in entries if not get_entry_path(each).startswith(PIPELINE_PATH_PREFIXES)]:
            generated[key] = [*generated.get(key, []), *added_entries]
    generated_params = generated.get("params", [])
    other_files = [
        each for each in existing.get("params", []) if isinstance(each, dict) and CODE_RECORD.name not in each
    ]
    if generated_params or other_files:
        generated["params"] = [*generated_params, *other_files]
    else:
        existing.pop("params", None)
    if generated["cmd"] in existing["cmd"]:  # the user may have set a variable before it
        generated["cmd"] = existing["cmd"]
    existing.update(generated)
