"""Creating a DVC project in any directory, and updating one to the installed code."""

import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from dulwich.errors import NotGitRepository
from dulwich.ignore import IgnoreFilterManager
from dulwich.repo import Repo

from bank.errors import InputError
from pipeline.common import paths
from pipeline.common.tables import write_json, write_text
from pipeline.config.file import PARAMS, Params, apply_overrides, load_params, read_yaml_text, render_params
from pipeline.config.upgrade import add_missing_settings
from pipeline.execution.code_digests import CODE_RECORD, hash_stage_code
from pipeline.execution.definitions import PACKAGE_NAMES, read_template
from pipeline.project.catalogue import load_preset
from pipeline.project.demo.dataset import write_demo_data
from pipeline.project.linking import DataLinks, DataPaths, apply_data_paths
from pipeline.project.template import list_stage_names, render_dvc_yaml

DVC_YAML = Path("dvc.yaml")
# DVC matches "/data/*" against "data/" itself, and then overlooks the .dvc files in it. "?*" needs a name.
GITIGNORE = "/artifacts/\n/reports/\n/dvc_plots/\n/params.before-sweep.yaml\n__pycache__/\n/data/?*\n!/data/*.dvc\n"
WHOLE_DATA_RULE = re.compile(rb"^/?data/?\*{0,2}(?=\r?$)", re.MULTILINE)


def create_project(directory: Path, preset_name: str, data: DataPaths, overrides: Sequence[str]) -> None:
    """Create a project from a preset. Everything is checked before anything is written."""
    if sys.platform == "win32":
        raise InputError("Native Windows is not supported, because a project needs symbolic links. Use WSL 2.")
    params = preset_params = load_preset(preset_name, overrides)
    _require_no_conflicts(directory)
    links = DataLinks()
    if data != DataPaths() or preset_name != "demo":
        if not (data.train or (data.model and data.tests) or data.builds_only_bank):
            raise InputError(
                f"Name the training set with --train{_describe_paper_data(params)}. For no data, use `--preset demo`."
            )
        params, links = apply_data_paths(params, data)
        model_overrides = [override for override in overrides if override.startswith("train.model.")]
        if data.model and data.train and model_overrides:  # the checkpoint's settings have replaced them
            params = apply_overrides(params, model_overrides)
    data_directory = directory / paths.DATA
    for name, target in links.items():
        link = data_directory / name
        if os.path.lexists(link) and link.resolve() != target:
            raise InputError(f"{link} exists, and is not {target}. Move it, or choose a new directory.")
    if params.ingest.train:
        _check_backbone(params, directory, data)

    data_directory.mkdir(parents=True, exist_ok=True)
    for name, target in links.items():
        if not (data_directory / name).exists():
            (data_directory / name).symlink_to(target, target_is_directory=target.is_dir())
    if not links:
        write_demo_data(data_directory)
    if not _is_tracked_by_git(directory):
        Repo.init(str(directory)).close()
    _write_dvc_settings(directory)
    _repair_gitignore(directory / ".gitignore")
    with (directory / ".gitignore").open("a") as file:
        file.write("\n" + GITIGNORE if file.tell() else GITIGNORE)
    write_text(directory / PARAMS, render_params(params))
    write_text(directory / DVC_YAML, render_dvc_yaml(params))
    _record_code(directory, params)
    if links and not data.builds_only_bank:
        _print_bank_advice(params, preset_params, data)


def update_project(directory: Path) -> None:
    """Adopt the installed code, its stages and its new settings. The user's values, stages and data are kept."""
    if not (directory / CODE_RECORD).is_file():
        raise InputError(f"{directory}: no {CODE_RECORD}, so not a project made by `doan init`. Name one that is.")
    params = load_params(directory / PARAMS)
    params_text = add_missing_settings(read_yaml_text(directory / PARAMS), params)
    existing_stages = read_yaml_text(directory / DVC_YAML) if (directory / DVC_YAML).exists() else None
    stages_text = render_dvc_yaml(params, existing_stages)

    write_text(directory / PARAMS, params_text)
    write_text(directory / DVC_YAML, stages_text)
    _repair_gitignore(directory / ".gitignore")
    _record_code(directory, params)  # last, so that the stages refuse to run after an interrupted update


def _require_no_conflicts(directory: Path) -> None:
    """Refuse a directory with files that this command or a stage would replace, or that would hide the packages."""
    for path in (directory / name for name in (PARAMS, DVC_YAML, CODE_RECORD)):
        if os.path.lexists(path):
            raise InputError(f"{path} exists. Choose a new directory or, if this is a project, run it with --update.")
    for path in (directory / paths.REPORTS, directory / paths.ARTIFACTS):
        if path.is_file() or any(path.glob("*")):
            raise InputError(
                f"{path} exists, and the stages would replace its files. Move it, or choose a new directory."
            )
    for name in PACKAGE_NAMES:
        for path in (directory / f"{name}.py", directory / name / "__init__.py"):
            if path.exists():
                raise InputError(f"{path} would be imported in place of the package {name}. Choose a new directory.")


def _check_backbone(params: Params, directory: Path, data: DataPaths) -> None:
    from pipeline.models.backbone_check import check_backbone
    from pipeline.models.weights import pin_weights

    # The link to a model that is fine-tuned does not exist yet.
    weights = pin_weights(str(data.model.absolute()), data.model) if data.model else params.train.weights
    check_backbone(weights, params.train.model, directory)


def _is_tracked_by_git(directory: Path) -> bool:
    """Whether `directory` is in a Git repository that does not ignore it. DVC then uses that repository."""
    resolved_directory = directory.resolve()
    try:
        repository = Repo.discover(str(resolved_directory))
    except NotGitRepository:
        return False
    with repository:
        relative_path = resolved_directory.relative_to(repository.path)
        ignore_rules = IgnoreFilterManager.from_repo(repository)
        return relative_path == Path() or not ignore_rules.is_ignored((relative_path / DVC_YAML).as_posix())


def _write_dvc_settings(directory: Path) -> None:
    for name in (".dvc/config", ".dvc/.gitignore", ".dvcignore"):
        if not (directory / name).exists():
            # The second paragraph of .dvcignore lists source files, which only the checkout has.
            write_text(directory / name, read_template(name).partition("\n\n")[0].rstrip() + "\n")


def _repair_gitignore(path: Path) -> None:
    """Replace each rule that ignores data/ as a whole, under which `dvc push` and `dvc pull` would skip its banks."""
    if path.exists() and WHOLE_DATA_RULE.search(contents := path.read_bytes()):
        # Without a leading slash or a wildcard, a rule also covers directories named data at any depth.
        path.write_bytes(WHOLE_DATA_RULE.sub(_replace_data_rule, contents))


def _replace_data_rule(rule: re.Match[bytes]) -> bytes:
    applies_at_any_depth = rule[0] in (b"data", b"data/")
    return b"**/data/?*" if applies_at_any_depth else b"/data/?*"


def _record_code(directory: Path, params: Params) -> None:
    write_json(directory / CODE_RECORD, {name: hash_stage_code(name) for name in list_stage_names(params)})


def _print_bank_advice(params: Params, preset_params: Params, data: DataPaths) -> None:
    has_bank_source = data.occluders or data.bank
    if not params.ingest.train or Path(params.fuse.bank) == paths.NOTHING:
        if has_bank_source:
            print("This project pastes no occluders, so it builds and uses no bank.")
    elif not has_bank_source:
        print(f"No --occluders or --bank was given{_describe_paper_data(preset_params)}.", end=" ")
        print("The project expects a shared bank:")
        print(f"  dvc import REPOSITORY {paths.BANK.as_posix()} -o {paths.SHARED_BANK.as_posix()}")


def _describe_paper_data(params: Params) -> str:
    """Return a parenthesis that names the datasets of one of the papers' presets, or "" for another preset."""
    if params.ingest.train in (Params().ingest.train, "synthetic"):
        return ""
    builds_bank = params.train.augment.occlude and params.segment.photos
    occluders = f", with occluders from {params.segment.photos[0]}" if builds_bank else ""
    return f" (the paper trains on {params.ingest.train}{occluders}, and tests on {', '.join(params.ingest.tests)})"
