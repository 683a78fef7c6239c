"""The manual's commands and examples, run on tiny data."""

import os
import re
import shlex
import shutil
from pathlib import Path

import pytest
from PIL import Image
from ruamel.yaml import YAML

from pipeline.config.file import load_params
from tests.support import ROOT, make_image

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# test_dvc, test_sharing, test_experiments and test_parsers run these on the tiny preset, and `.ci/run` runs make.
ELSEWHERE = ("dvc ", "git ", "make ", "source ", "doan sweep", "python -m ")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def pages_with(language):
    return pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, language)], ids=lambda p: p.name)


@pytest.fixture
def reader(checkout, tiny_data, tmp_path, monkeypatch):
    """The current directory has a finished run's outputs, and the files that the pages mention."""
    (directory := tmp_path / "here").mkdir()
    monkeypatch.chdir(directory)
    for name, target in {
        "artifacts": checkout / "artifacts",
        "bank.h5": checkout / "artifacts/bank.h5",
        "model.safetensors": checkout / "artifacts/model.safetensors",
        "crops": tiny_data / "people/bounding_box_test",
        "query.jpg": min((tiny_data / "people/query").iterdir()),
    }.items():
        Path(name).symlink_to(target)
    Image.fromarray(make_image(0, (480, 640))).save("frame.jpg")
    for path in (tiny_data / "people/query").iterdir():
        Path("people", path.name[:4]).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, Path("people", path.name[:4]))


@pages_with("sh")
def test_commands_run(page, reader, tiny_data, doan):
    here = Path.cwd()
    for block in blocks(page, "sh"):
        os.chdir(here)
        shutil.rmtree("run", ignore_errors=True)
        for command in filter(None, map(str.strip, re.split(r"&&|\n", re.sub(r" #.*", "", block)))):
            if command.startswith(ELSEWHERE):
                continue
            program, *words = (
                str(tiny_data / ("photos" if "street" in word else "people")) if word.startswith("/data/") else word
                for word in shlex.split(command)
            )
            if program == "cd":
                os.chdir(*words)
                assert load_params().ingest.train
            else:
                assert program == "doan"
                doan(*words)


@pages_with("python")
def test_examples_run(page, reader):
    exec("\n".join(blocks(page, "python")), {"__name__": "example"})


@pages_with("yaml")
def test_settings_are_valid(page):
    for block in blocks(page, "yaml"):
        ((section, values),) = YAML(typ="safe").load(block).items()
        changed = load_params(ROOT / "params.yaml", [f"{section}.{key}={value}" for key, value in values.items()])
        assert changed != load_params(ROOT / "params.yaml")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.is_file(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
