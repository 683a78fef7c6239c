"""The code that `dvc.yaml` declares for each stage, against what the stage imports."""

import ast
from fnmatch import fnmatch

import pytest

from pipeline.config.file import Params
from pipeline.execution.code_digests import list_source_files, list_untracked_modules
from pipeline.execution.definitions import PACKAGE_NAMES, list_stages, load_definitions
from tests.support import ROOT

# `ingest-check` always runs. `ingest-also` only detects changes in the data, which `ingest` then reads.
COMPUTING_STAGES = [name for name in load_definitions() if name not in ("ingest-check", "ingest-also")]
COSTLY_STAGES = ["segment", "parse", "train"]

# Imports that cannot affect a stage's outputs, as (stages, importing files, imported files).
IRRELEVANT_IMPORTS = [
    ("*", "*", "bank/errors.py"),  # only raises
    ("*", "*", "bank/settings.py"),  # descriptions and limits; DVC tracks the values
    ("*", "*/entry.py", "pipeline/execution/invocation.py"),  # a type annotation
    ("evaluate", "pipeline/config/file.py", "*/params.py"),  # the descriptions of the settings in the report
    ("[!i]*", "pipeline/leaks/*", "pipeline/datasets/*"),  # can only refuse a run
    ("[!i]*", "pipeline/leaks/*", "pipeline/stages/ingest/params.py"),  # the names of the test sets
    ("train", "pipeline/leaks/*", "bank/thumbnail_index.py"),  # can only refuse a run
]


def find_module_file(dotted_name):
    stem = ROOT.joinpath(*dotted_name.split("."))
    return next((path for path in (stem.with_suffix(".py"), stem / "__init__.py") if path.is_file()), None)


def list_imported_files(name):
    for node in ast.walk(ast.parse((ROOT / name).read_text())):
        if isinstance(node, ast.Import):
            candidates = [[alias.name] for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0
            candidates = [[f"{node.module}.{alias.name}", node.module] for alias in node.names]
        else:
            continue
        for dotted_names in candidates:
            if dotted_names[0].partition(".")[0] in PACKAGE_NAMES:
                yield next(filter(None, map(find_module_file, dotted_names))).relative_to(ROOT).as_posix()


def trace_imports(stage_name):
    """Map each file that the stage imports, directly or not, to a file that imports it."""
    entry = f"pipeline/stages/{stage_name.partition('-')[0]}/entry.py"
    importers, pending = {entry: "the runner"}, [entry]
    while pending:
        importer = pending.pop()
        for imported in list_imported_files(importer):
            edge = (stage_name, importer, imported)
            is_irrelevant = any(all(map(fnmatch, edge, patterns, strict=True)) for patterns in IRRELEVANT_IMPORTS)
            if imported not in importers and not is_irrelevant:
                importers[imported] = importer
                pending.append(imported)
    return importers


@pytest.mark.parametrize("stage_name", COMPUTING_STAGES)
def test_declared_code_covers_the_imports(stage_name):
    declared = set(list_source_files(stage_name))
    undeclared = {name: importer for name, importer in trace_imports(stage_name).items() if ROOT / name not in declared}
    assert undeclared == {}


@pytest.mark.parametrize("stage_name", COSTLY_STAGES)
def test_a_costly_stage_imports_something_from_each_declared_dependency(stage_name):
    imported = trace_imports(stage_name)
    dependencies = [path for path in load_definitions()[stage_name]["deps"] if path.startswith(PACKAGE_NAMES)]
    assert [path for path in dependencies if not any(name.startswith(path) for name in imported)] == []


@pytest.mark.parametrize("stage_name", COSTLY_STAGES)
def test_a_costly_stage_depends_on_no_unrelated_directory(stage_name):
    declared = [path.relative_to(ROOT).as_posix() for path in list_source_files(stage_name)]
    assert {name.split("/")[2] for name in declared if name.startswith("pipeline/stages/")} == {stage_name}
    assert not [name for name in declared if name.startswith(("pipeline/cli/", "pipeline/project/"))]
    reads_datasets = any(name.startswith("pipeline/datasets/") for name in declared)
    assert reads_datasets == (stage_name == "segment")  # which may cut its bank from a dataset


def test_declared_paths_exist_and_few_are_files():
    dependencies = [ROOT / path for stage in load_definitions().values() for path in stage["deps"]]
    code_paths = [path for path in dependencies if path.relative_to(ROOT).parts[0] in PACKAGE_NAMES]
    assert [path for path in [*code_paths, *list_untracked_modules()] if not path.exists()] == []
    assert sum(path.is_file() for path in code_paths) <= 30


def test_every_stage_follows_the_check_and_the_stages_that_it_depends_on():
    check, *stages = list_stages(Params())
    earlier_outputs = list(check.outputs)
    for index, stage in enumerate(stages):
        later_outputs = [output for later in stages[index:] for output in later.outputs]
        assert any(output.is_relative_to(path) for output in earlier_outputs for path in stage.inputs.values())
        assert not any(output.is_relative_to(path) for output in later_outputs for path in stage.inputs.values())
        earlier_outputs += stage.outputs
