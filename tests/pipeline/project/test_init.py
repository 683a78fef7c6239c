import copy
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from ruamel.yaml import YAML

from pipeline.config.file import load_params, render_params
from tests.support import ROOT, make_bank, replace_in, run_command


def test_awkward_directory_names_become_plain_links(tmp_path, tiny_data, doan):
    directories = [tmp_path / "one" / "my $et's 人", tmp_path / "two" / "my $et's 人"]
    for directory in directories:
        shutil.copytree(tiny_data / "people", directory)
    options = ("--train", directories[0], "--test", directories[0], "--test", directories[1])
    doan("init", tmp_path / "p", "--preset=tiny", *options, "--occluders", tiny_data / "photos")
    params = load_params(tmp_path / "p" / "params.yaml")
    assert (params.ingest.train, *params.ingest.tests) == ("my-et-s-人", "my-et-s-人", "my-et-s-人-2")
    assert [(tmp_path / "p" / "data" / name).resolve() for name in params.ingest.tests] == directories
    assert str(tmp_path) not in (tmp_path / "p" / "params.yaml").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--train", "absent", "--occluders", "photos"], "absent: no such"),
        (["--train", "people", "--occluders", "absent"], "absent: no such"),
        (["--train", "people", "--test", "photos", "--occluders", "photos"], "these file names give no labels"),
        (["--train", "people", "--bank", "photos/bus.png"], "not HDF5"),
        (["--train", "people", "--bank", "a.h5", "--occluders", "photos"], "one of the two"),
        (["--preset", "cpu"], "--train"),
        (["--preset", "fast"], "doan-occluded-duke"),
        (["--train", "people", "--set", "ingest.layouts.peple.exclude=[a]"], "Use one of: people"),
        (["--train", "people", "--set", "train.model.backbone=resnet17"], "resnet17"),
        (["--update"], "not a project"),
    ],
)
def test_bad_arguments_leave_no_project(tmp_path, tiny_data, doan, monkeypatch, options, message):
    monkeypatch.chdir(tiny_data)
    assert message in doan("init", tmp_path / "p", *options, ok=False)
    assert not (tmp_path / "p").exists()


def test_an_existing_project_is_not_overwritten(project, doan):
    before = Path("params.yaml").read_text()
    assert "exists" in doan("init", ".", ok=False)
    assert Path("params.yaml").read_text() == before


def test_the_demo_draws_the_same_data_each_time(tmp_path, doan, monkeypatch):
    doan("init", tmp_path / "p")
    doan("demo-data", tmp_path / "again")
    contents = [
        {p.name: p.read_bytes() for p in directory.rglob("*.*")}
        for directory in (tmp_path / "p/data", tmp_path / "again")
    ]
    assert contents[0] == contents[1]
    monkeypatch.chdir(tmp_path / "p")
    assert "train 384 images 48 people 4 cameras" in " ".join(doan("ingest").split())


@pytest.mark.parametrize(
    ("subdirectory", "message"), [("deep/er", "must not enter a bank"), ("people", "and other images")]
)
def test_photographs_mixed_with_a_dataset_are_refused(tmp_path, tiny_data, doan, subdirectory, message):
    mixed = shutil.copytree(tiny_data / "photos", tmp_path / "mixed")
    shutil.copytree(tiny_data / "people", mixed / subdirectory)
    assert message in doan("init", tmp_path / "p", "--train", tiny_data / "people", "--occluders", mixed, ok=False)


def init_bank_project(doan, directory, tiny_data, ok=True):
    return doan("init", directory, "--occluders", tiny_data / "photos", ok=ok)


@pytest.mark.parametrize("name", ["code.json", "reports/metrics.json", "artifacts/bank.h5", "pipeline/__init__.py"])
def test_a_users_file_is_never_replaced(tmp_path, tiny_data, doan, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    assert name.partition("/")[0] in init_bank_project(doan, tmp_path, tiny_data, ok=False)
    assert [path.read_text() for path in tmp_path.rglob("*") if path.is_file()] == ["mine"]


def test_an_enclosing_repository_is_used_unless_it_ignores_the_project(tmp_path, tiny_data, doan):
    run_command("git", "init", "-q", cwd=tmp_path)
    (tmp_path / ".gitignore").write_text("/runs/\n")
    init_bank_project(doan, tmp_path / "models/reid", tiny_data)
    init_bank_project(doan, tmp_path / "runs/first", tiny_data)
    run_command("git", "add", "-A", cwd=tmp_path)
    assert "models/reid/params.yaml" in run_command("git", "ls-files", cwd=tmp_path).split()
    assert set(tmp_path.rglob(".git")) == {tmp_path / ".git", tmp_path / "runs/first/.git"}


def test_native_windows_is_refused_by_name(tmp_path, tiny_data, doan, monkeypatch):
    monkeypatch.setattr("pipeline.project.creation.sys", SimpleNamespace(platform="win32"))
    assert "WSL" in init_bank_project(doan, tmp_path / "p", tiny_data, ok=False)
    assert not (tmp_path / "p").exists()


def test_photographs_alone_make_a_project_with_only_the_bank_stages(tmp_path, tiny_data, doan, monkeypatch):
    init_bank_project(doan, tmp_path, tiny_data)
    monkeypatch.chdir(tmp_path)
    doan("init", "--update")
    assert list(YAML(typ="safe").load(Path("dvc.yaml"))["stages"]) == ["ingest-check", "segment"]
    doan("ingest-check")
    Path("data/photos").unlink()
    assert "data/photos (segment.photos)" in doan("ingest-check", ok=False)


def test_model_overrides_apply_on_top_of_a_fine_tuned_checkpoint(tmp_path, tiny_data, doan):
    data = ("--train", tiny_data / "people", "--bank", make_bank(tmp_path / "bank.h5"))
    command = ("init", tmp_path / "run", "--model", ROOT / "tests/stored/model-1.safetensors", *data)
    assert "architecture differs" in doan(*command, "--set=train.model.visibility_head=true", ok=False)
    doan(*command, "--set=train.model.compare_all_parts=true")
    assert load_params(tmp_path / "run/params.yaml").train.model.compare_all_parts


def test_an_update_adds_what_is_new_and_keeps_what_is_the_users(project, doan):
    yaml, generated_stages = YAML(typ="safe"), Path("dvc.yaml").read_text()
    doan("init", "--update")
    assert yaml.load(Path("dvc.yaml")) == yaml.load(generated_stages)

    expected = yaml.load(generated_stages)
    expected["stages"]["export"] = {"cmd": "python export.py", "deps": ["artifacts/model.safetensors"]}
    expected["stages"]["parse"]["frozen"] = True
    expected["stages"]["train"]["deps"] += ["notes.txt", "${prior}", "data/${prior}"]
    expected["vars"] = [{"prior": "prior.npy"}]
    expected["stages"]["train"]["outs"][0] = {"artifacts/model.safetensors": {"push": False}}
    expected["metrics"].append("latency.json")
    expected["plots"].insert(0, {"latency.csv": {"y": "seconds"}})
    outdated = copy.deepcopy(expected)
    del outdated["stages"]["blur"], outdated["stages"]["ingest-check"]["always_changed"], outdated["plots"][-1]
    outdated["stages"]["train"]["deps"].remove("artifacts/extensions")
    outdated["stages"]["train"]["deps"] += ["${train.removed}", "data/${ingest.removed}"]
    outdated["stages"]["parse"]["outs"] = ["artifacts/parsing.h5", "reports/parsing.json"]
    yaml.dump(outdated, Path("dvc.yaml"))
    Path("dvc.yaml").write_text("# my stages\n" + Path("dvc.yaml").read_text())

    replace_in(Path("params.yaml"), "  epochs: 2", "  # tuned in March\n  epochs:   7")
    params, complete_lines = load_params(), Path("params.yaml").read_text().splitlines()
    old_lines = [line for line in complete_lines if not line.lstrip().startswith(("layouts:", "frame_gap:"))]
    Path("params.yaml").write_text("\n".join(old_lines) + "\n")
    Path(".gitignore").write_text("*.log\n/data/*\n!/data/*.dvc\n")

    doan("init", "--update")
    assert yaml.load(Path("dvc.yaml")) == expected
    assert Path("dvc.yaml").read_text().startswith("# my stages\n")
    new_lines = Path("params.yaml").read_text().splitlines()
    assert [line for line in new_lines if line in old_lines] == old_lines
    assert yaml.load(Path("params.yaml")) == yaml.load(render_params(params))
    assert Path(".gitignore").read_text() == "*.log\n/data/?*\n!/data/*.dvc\n"

    replace_in(Path("dvc.yaml"), "python -m pipeline blur", "python my_blur.py")
    assert "your stage blur" in doan("init", "--update", ok=False)
