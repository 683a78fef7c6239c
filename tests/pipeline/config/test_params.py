import json
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from bank.errors import InputError
from pipeline.config.file import load_params, render_params
from pipeline.config.upgrade import add_missing_settings
from pipeline.project.catalogue import list_presets, load_preset
from tests.support import ROOT, run_command


@pytest.mark.parametrize("name", list_presets())
def test_a_preset_survives_being_written_out(tmp_path, name):
    (tmp_path / "params.yaml").write_text(render_params(load_preset(name)))
    assert load_params(tmp_path / "params.yaml") == load_preset(name)


def test_the_checkouts_params_are_the_demo_preset():
    assert (ROOT / "params.yaml").read_text() == render_params(load_preset("demo"))


def test_overrides_are_yaml_and_reach_nested_keys():
    params = load_params(ROOT / "params.yaml", ["train.lr=1e-4", "train.model.size=[64, 32]", "ingest.train=2024"])
    assert (params.train.lr, params.train.model.size, params.ingest.train) == (0.0001, (64, 32), "2024")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.epoch=3", "train.epoch: unknown parameter. Did you mean train.epochs?"),
        ("train.model.windows=3", "Did you mean train.model.window?"),
        ("trian.epochs=3", "Did you mean train?"),
        ("train.epochs=many", "train.epochs: Input should be a valid integer"),
        ("train.lr=.inf", "train.lr"),
        ("train.augment.blur=2", "less than or equal to 1"),
        ("train.model.size=[102, 64]", "multiples of 4"),
        ("train.model.mean=[0.5, 0.5, 0.5]", "both mean and std"),
        ("parse.method=none", "needs labels"),
        ("fuse.bank=artifacts/nothing", "needs occluders"),
        ("blur.length=40", "no trail fits"),
        ("parse.parts=6", "5 or 8"),
        ("ingest.tests=['a;b']", "letters, digits"),
        ("ingest.tests=[]", "needs a test set"),
        ("launch.nodes=2", "HOST:PORT"),
        ("ingest.layouts.a.patern=x", "unknown parameter"),
        ("epochs=3", "section.key=value"),
        ("train.epochs.x=3", "not a section"),
    ],
)
def test_a_bad_parameter_of_any_stage_stops_the_first(tmp_path, monkeypatch, doan, override, message):
    monkeypatch.chdir(tmp_path)
    Path("params.yaml").write_text("train: {epochs: 2}")
    assert message in doan("ingest", "--set", override, ok=False)
    assert not Path("artifacts").exists()


def test_the_self_supervised_parser_is_refused_eight_parts():
    with pytest.raises(InputError, match="set parts to 5"):
        load_preset("cpu", ["parse.parts=8"])


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"blur:\n  seed: 1\n  seed: 2\n", "params.yaml, line 3"),
        (b"blur:\n\tseed: 1\n", "params.yaml, line 2"),
        ("blur: {seed: 1}".encode("utf-16"), "Save it as UTF-8"),
        (b"blur: {seed: 2024-13-45}", "impossible value"),
        (b"train:\n  lr: 0,001\n", "train.lr"),
        (b"", "name: value"),
        (None, "doan init"),
    ],
)
def test_a_broken_or_missing_file_is_explained(tmp_path, contents, message):
    if contents is not None:
        (tmp_path / "params.yaml").write_bytes(contents)
    with pytest.raises(InputError, match=message):
        load_params(tmp_path / "params.yaml")


def test_help_imports_nothing_heavy():
    script = (
        "import json, sys; from pipeline.cli.main import app; app(['--help'], standalone_mode=False);"
        "print(json.dumps(list(sys.modules)))"
    )
    *help_lines, modules = run_command(sys.executable, "-c", script, cwd=ROOT).splitlines()
    assert any("evaluate" in line for line in help_lines)
    assert not {"numpy", "torch", "h5py", "pydantic", "dvc"} & set(json.loads(modules))


def test_overrides_reach_the_layout_of_a_dataset_with_dots_in_its_name():
    overrides = ["pattern={camera}/{identity}/*", "columns.identity=pid", "exclude=[tmp]"]
    params = load_preset("tiny", [f"ingest.layouts.site-v1.2.{override}" for override in overrides])
    expected = {"pattern": "{camera}/{identity}/*", "columns": {"identity": "pid"}, "exclude": ["tmp"]}
    assert params.ingest.layouts == {"site-v1.2": expected}


def test_mappings_of_one_entry_survive_being_written_out(tmp_path):
    params = load_preset("tiny", ["train.losses.own.target=own.Loss", "ingest.layouts.site.pattern={identity}/*"])
    (tmp_path / "params.yaml").write_text(render_params(params))
    assert load_params(tmp_path / "params.yaml") == params


def test_extensions_are_written_in_their_order(tmp_path):
    overrides = [f"train.augmentations.{name}.target=own.{name}" for name in "zam"]
    (tmp_path / "params.yaml").write_text(render_params(load_preset("tiny", overrides)))
    assert load_params(tmp_path / "params.yaml").train.get_import_paths() == ["own.z", "own.a", "own.m"]


@settings(max_examples=20)
@given(
    learning_rate=st.floats(1e-8, 1),
    epoch_count=st.integers(1, 999),
    licence=st.text(st.characters(categories=["L", "N", "P", "S"]) | st.just(" "), max_size=12),
    is_mirrored=st.booleans(),
    data=st.data(),
)
def test_every_spelling_gives_the_written_values(
    tmp_path_factory, learning_rate, epoch_count, licence, is_mirrored, data
):
    def choose(*options):
        return data.draw(st.sampled_from(options))

    indent, comment = choose(" ", "  ", "    "), choose("", "  # lr: 5", "   ")
    single_quoted = "'" + licence.replace("'", "''") + "'"
    lines = [
        choose("", "---", "# train: 1"),
        f"train:{comment}",
        f"{indent}lr: {choose(repr(learning_rate), f'{learning_rate:.16E}', repr(str(learning_rate)))}{comment}",
        f"{indent}epochs: {choose(str(epoch_count), f'{epoch_count:04}', f'+{epoch_count}', f'{epoch_count}.0')}",
        f"{indent}model:",
        f"{indent * 2}mirror: {choose(*(('true', 'True', 'yes') if is_mirrored else ('false', 'FALSE', 'off')))}",
        *choose([f"{indent * 2}size: [96, 32]"], [f"{indent * 2}{line}" for line in ("size:", "- 96", "- 32")]),
        f"segment: {{licence: {choose(single_quoted, json.dumps(licence, ensure_ascii=False))}}}",
    ]
    text = choose("", "\ufeff") + choose("\n", "\r\n").join(lines)
    path = tmp_path_factory.getbasetemp() / "spelling.yaml"
    path.write_bytes(text.encode())
    params = load_params(path)
    actual = (params.train.lr, params.train.epochs, params.train.model.mirror, params.segment.licence)
    assert actual == (learning_rate, epoch_count, is_mirrored, licence)
    assert params.train.model.size == (96, 32)

    for complete_text in (render_params(params), add_missing_settings(text, params)):
        assert YAML(typ="safe", pure=True).load(complete_text)["train"].keys() == params.model_dump()["train"].keys()
        path.write_bytes(complete_text.encode())
        assert load_params(path) == params
