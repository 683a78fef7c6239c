"""Provenance records and extension digests, with no model trained."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from bank.errors import InputError
from pipeline.common import paths
from pipeline.config.file import load_params
from pipeline.execution import code_digests
from pipeline.execution.definitions import PACKAGE_NAMES, load_definitions, resolve_stage
from pipeline.execution.extension_sources import hash_extensions
from pipeline.execution.runner import make_rendezvous_id
from pipeline.execution.staleness import compute_provenance, require_fresh_inputs
from tests.support import ROOT, make_bank, make_occluder, replace_in


@pytest.fixture
def source_copy(tmp_path, monkeypatch):
    """A copy of the packages, from which the code digests are taken."""
    for name in PACKAGE_NAMES:
        shutil.copytree(ROOT / name, tmp_path / "source" / name, ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(code_digests, "SOURCE_ROOT", tmp_path / "source")
    return tmp_path / "source"


@pytest.fixture
def stub_training(monkeypatch):
    """Replaces training by a function that writes a file, and leaves the runner as it is."""
    monkeypatch.setattr("pipeline.stages.train.entry.run", lambda invocation: paths.MODEL.write_text("weights"))


def append_comment(path):
    with path.open("a") as file:
        file.write("# edited\n")


def get_refusal(stage_name, *overrides):
    params = load_params(overrides=overrides)
    try:
        require_fresh_inputs(resolve_stage(stage_name, params), params)
    except InputError as error:
        return str(error)
    return ""


def test_an_edit_changes_the_code_digests_of_exactly_the_affected_stages(source_copy):
    expected_stages = {
        "bank/errors.py": set(),
        "pipeline/cli/main.py": set(),
        "bank/placer.py": {"fuse", "evaluate"},
        "doan/training/new_loss.py": {"train", "evaluate"},
        "pipeline/stages/blur/entry.py": {"blur"},
        "pipeline/stages/parse/lookup.json": {"parse"},
        "pipeline/stages/evaluate/report.html": {"evaluate"},
    }
    before = {name: code_digests.hash_stage_code(name) for name in load_definitions()}
    for path, expected in expected_stages.items():
        append_comment(source_copy / path)
        after = {name: code_digests.hash_stage_code(name) for name in before}
        assert {name for name in before if before[name] != after[name]} == expected, path
        before = after


def test_an_edit_of_params_yaml_is_noticed_and_an_override_need_not_be_repeated(prepared, doan, stub_training):
    doan("blur", "--set=blur.seed=1")
    doan("train", "--set=train.epochs=9")
    assert get_refusal("evaluate") == get_refusal("evaluate", "blur.seed=1") == ""
    assert "Run `doan blur`" in get_refusal("train", "blur.seed=2")
    original_text = Path("params.yaml").read_text()
    for old, new, stale_stage in [
        ("validation: 0.0", "validation: 0.3", "ingest"),
        ("parts: 5", "parts: 8", "parse"),
        ("max_hidden: 0.6", "max_hidden: 0.5", "fuse"),
        ("frequency: 7", "frequency: 5", "blur"),
        ("  epochs: 2", "  epochs: 3", "train"),
    ]:
        replace_in(Path("params.yaml"), old, new)
        assert f"other {stale_stage} settings" in doan("evaluate", ok=False)
        Path("params.yaml").write_text(original_text)
    replace_in(Path("params.yaml"), "frequency: 7", "frequency: 5")
    doan("fuse")  # which does not read blur.h5
    doan("blur")
    assert "made from another blur.h5. Run `doan train`" in get_refusal("evaluate")
    doan("train")
    assert get_refusal("evaluate") == ""


def test_changed_inputs_outputs_and_records_are_refused(prepared, doan):
    shutil.copy(paths.BLUR, "first.h5")
    doan("blur", "--set=blur.seed=1")
    shutil.copy("first.h5", paths.BLUR)
    assert "blur.h5 is not the file that blur last wrote" in get_refusal("train")
    make_bank(Path("data/bank.h5").resolve(), [make_occluder(7)])
    assert "made from another bank.h5. Run `doan fuse`" in get_refusal("train")
    (paths.PROVENANCE / "parse.json").write_text("{")
    assert "missing or damaged. Run `doan parse`" in get_refusal("train")


def test_changed_code_is_refused_until_adopted_and_then_makes_its_outputs_stale(prepared, doan, source_copy):
    append_comment(source_copy / "bank/errors.py")
    doan("ingest-check")
    assert get_refusal("train") == ""
    append_comment(source_copy / "pipeline/stages/blur/stage.py")
    for command in ("ingest-check", "blur", "sweep"):
        assert "code of blur differs" in doan(command, ok=False)
    doan("init", "--update")
    assert "before a change to the code of blur" in get_refusal("train")
    contents = paths.BLUR.read_bytes()
    doan("blur")
    assert paths.BLUR.read_bytes() == contents
    assert get_refusal("train") == ""


def test_records_hold_no_host_path(project, doan):
    doan("ingest")
    doan("parse", f"--set=parse.labels={project / 'data/labels'}")
    doan("fuse", f"--set=fuse.bank={project / 'data/bank.h5'}")
    records = {path.name: path.read_text() for path in paths.PROVENANCE.iterdir()}
    assert set(records) == {"ingest.json", "ingest-test-people.json", "parse.json", "fuse.json"}
    assert project.name not in json.dumps(records)


def write_modules(directory, sources):
    for name, source in sources.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(source)


def test_the_extension_digest_follows_every_form_of_import_and_runs_nothing(tmp_path, monkeypatch):
    loss = "import torch, single\nfrom . import sibling\nfrom ..base import *\ndef f():\n    import plain.inner.lazy\n"
    imported = {
        "own/__init__.py": "raise SystemExit\n",
        "own/losses/__init__.py": "",
        "own/losses/center.py": loss,
        "own/losses/sibling.py": "from own.losses import center\n",
        "own/base.py": "",
        "single.py": "",
        "plain/inner/lazy.py": "",  # a namespace package
    }
    write_modules(tmp_path, imported | {"own/unused.py": "", "notebook.py": ""})
    monkeypatch.syspath_prepend(tmp_path)
    for name in [*imported, "own/unused.py", "notebook.py"]:
        before = hash_extensions(["own.losses.center.Loss"])
        append_comment(tmp_path / name)
        assert (hash_extensions(["own.losses.center.Loss"]) != before) == (name in imported), name
    assert hash_extensions(["single.A", "single.B"]) != hash_extensions(["single.B", "single.A"])

    with pytest.raises(InputError, match="no module named 'absent'"):
        hash_extensions(["absent.Loss"])
    (tmp_path / "single.py").write_text("\ndef (")
    with pytest.raises(InputError, match=r"single\.py, line 2"):
        hash_extensions(["own.losses.center.Loss"])


def test_an_edited_extension_makes_the_model_stale(prepared, doan, stub_training, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    write_modules(prepared, {"own_loss.py": "import own_math\n", "own_math.py": ""})
    doan("train", "--set=train.losses.own.target=own_loss.Loss")
    assert get_refusal("evaluate") == ""
    append_comment(prepared / "own_math.py")
    assert "before a change to the code of train" in get_refusal("evaluate")


def test_a_timm_name_with_a_tag_is_no_extension(project, doan, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    replace_in(Path("params.yaml"), "backbone: resnet18", "backbone: resnet18.a1_in1k")
    doan("ingest-check")
    assert paths.EXTENSIONS.read_text().strip() == hash_extensions([])
    replace_in(Path("params.yaml"), "backbone: resnet18.a1_in1k", "backbone: absent.Network")
    assert "no module named 'absent'" in doan("ingest-check", ok=False)


def test_under_dvc_train_refuses_an_extension_edited_after_the_check(project, doan, stub_training, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("DVC_STAGE", "train")
    write_modules(project, {"own_loss.py": ""})
    replace_in(Path("params.yaml"), "losses: {}", "losses: {own: {target: own_loss.Loss}}")
    doan("ingest-check")
    append_comment(project / "own_loss.py")
    assert "changed after ingest-check" in doan("train", ok=False)
    doan("ingest-check")
    doan("train")


def test_each_stage_and_project_has_its_own_rendezvous_id(tmp_path, monkeypatch):
    params = load_params(ROOT / "params.yaml")
    (tmp_path / "first").mkdir()
    (tmp_path / "second").mkdir()
    (tmp_path / "first-mounted-elsewhere").symlink_to("first")
    ids = {}
    for directory in tmp_path.iterdir():
        monkeypatch.chdir(directory)
        stages = [resolve_stage(name, params) for name in ("parse", "train")]
        ids[directory.name] = {make_rendezvous_id(compute_provenance(stage, [])) for stage in stages}
    assert ids["first"] == ids["first-mounted-elsewhere"]
    assert len(ids["first"] | ids["second"]) == 4
