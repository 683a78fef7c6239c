"""Datasets on disk, and their readings. Most files are empty, since a reader decodes only video frames."""

import json
import re
import shlex

import pytest
from PIL import Image
from pydantic import TypeAdapter
from ruamel.yaml import YAML
from typer.testing import CliRunner

from bank.errors import InputError
from pipeline.cli.dataset_commands import app
from pipeline.datasets.params import Declaration, SplitParams
from pipeline.datasets.reading import read_dataset
from tests.support import make_image

FRAME_SIZE = (100, 200)


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def read(root, split=None, **declaration):
    return read_dataset(root, root.name, {root.name: declaration}, split or SplitParams())


def list_labels(dataset, *fields):
    """Each record's relative name, mapped to the values of `fields`."""
    return {
        record.name(dataset.inventory.directory): tuple(getattr(record, field) for field in fields)
        for record in dataset.manifest.records
    }


def count_excluded(dataset, reason):
    return sum(exclusion.count for exclusion in dataset.inventory.exclusions if reason in exclusion.reason)


def run_inspect(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def get_remedy(root, cause, option):
    """Expect a refusal for `cause`, and return the declaration that its remedy with `option` makes.

    The printed `doan inspect` command must succeed, and the printed `--set` options must declare the same.
    """
    with pytest.raises(InputError, match=cause) as refusal:
        run_inspect(root)
    remedies = re.findall(r"  doan inspect (.*)\n    in a project: (.*)", str(refusal.value))
    command, settings = next(remedy for remedy in remedies if option in remedy[0])
    declaration = json.loads(run_inspect(*shlex.split(command), "--json"))["declaration"]
    declared = {}
    for assignment in shlex.split(settings)[1::2]:
        key, _, value = assignment.partition("=")
        declared[key.removeprefix(f"ingest.layouts.{root.name}.")] = YAML(typ="safe").load(value)
    assert TypeAdapter(Declaration).validate_python(declared) == declaration
    return declaration


def write_sequence(directory, rows, frames=range(1, 12), seed=0, name="{:06}.bmp", labels=()):
    """`rows` are the lines of gt.txt, as tuples."""
    for part in ("img1", "gt"):
        (directory / part).mkdir(parents=True)
    for frame in frames:
        Image.fromarray(make_image(1000 * seed + frame, FRAME_SIZE)).save(directory / "img1" / name.format(frame))
    (directory / "gt/gt.txt").write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    if labels:
        (directory / "gt/labels.txt").write_text("\n".join(labels))


def make_rows(make_tail=lambda frame, track: (1, 1, 1), tracks=(1, 2, 3), frames=range(1, 12)):
    """Track T stands at left 20T and top 10, counted from 0, and is 20 wide and 60 high."""
    return [(f, t, 20 * t + 1, 11, 20, 60, *make_tail(f, t)) for f in frames for t in tracks]
