"""Applying a user's data to a preset. A project reaches the data through symbolic links in data/."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from bank.errors import InputError
from bank.reader import Bank
from pipeline.common import paths
from pipeline.common.param_types import make_data_name
from pipeline.config.file import Params
from pipeline.datasets import reading
from pipeline.models.weights import pin_weights


@dataclass(frozen=True)
class DataPaths:
    """The paths that the user gives to `doan init`."""

    train: list[Path] = field(default_factory=list)
    tests: list[Path] = field(default_factory=list)
    occluders: Path | None = None
    bank: Path | None = None
    model: Path | None = None

    @property
    def builds_only_bank(self) -> bool:
        return self.occluders is not None and not (self.train or self.tests or self.model)


class DataLinks(dict[str, Path]):
    """Maps each name in data/ to the target of its link."""

    def add_link(self, path: Path) -> str:
        """Return a name that is unique to the target, safe in a command, and close to the one that the user typed."""
        name = stem = make_data_name(path)
        suffix_number = 1
        while self.setdefault(name, path.resolve()) != path.resolve():
            suffix_number += 1
            name = f"{stem}-{suffix_number}"
        return name

    def add_file_link(self, path: Path) -> str:
        """Return the path of the link, relative to the project."""
        return (paths.DATA / self.add_link(path)).as_posix()


def apply_data_paths(params: Params, data: DataPaths) -> tuple[Params, DataLinks]:
    """Check the data, and return `params` that name it with the links that they refer to."""
    if data.occluders and data.bank:
        raise InputError("--occluders builds a bank, and --bank names a finished one. Give one of the two.")
    links = DataLinks()
    params = _apply_datasets(params, data, links)
    if data.model:
        params = _apply_model(params, data.model, links)
    if data.train or data.builds_only_bank:
        params = _apply_bank(params, data, links)
    if not (params.train.model.pixel_classifier or params.train.augment.pastes_crowds):
        params = params.model_copy(update={"parse": replace(params.parse, method="none")})
    return params, links


def _apply_datasets(params: Params, data: DataPaths, links: DataLinks) -> Params:
    test_directories = map(reading.resolve_dataset_directory, data.tests or data.train[:1])
    test_sets = {links.add_link(directory): directory for directory in test_directories}
    training_directories = map(reading.resolve_dataset_directory, data.train)
    training_sets = {links.add_link(directory): directory for directory in training_directories}

    layouts, split = params.ingest.layouts, params.ingest.split
    known_names = {*test_sets, *training_sets}
    if data.occluders:
        known_names.add(DataLinks(links).add_link(data.occluders))
    if unknown_names := sorted(layouts.keys() - known_names):
        choices = ", ".join(sorted(known_names))
        raise InputError(f"ingest.layouts.{unknown_names[0]}: no dataset has that name. Use one of: {choices}.")
    for name, directory in training_sets.items():
        reading.check_training_set(directory, name, layouts, split)
    for name, directory in test_sets.items():
        reading.check_test_set(directory, name, layouts, split, name in training_sets)

    first_name, *other_names = training_sets or [None]
    ingest = replace(
        params.ingest, train=first_name, also_train=tuple(filter(None, other_names)), tests=tuple(test_sets)
    )
    return params.model_copy(update={"ingest": ingest})


def _apply_bank(params: Params, data: DataPaths, links: DataLinks) -> Params:
    ingest, segment, bank = params.ingest, replace(params.segment, photos=()), params.fuse.bank
    if data.train and not params.train.augment.occlude:
        bank = paths.NOTHING.as_posix()
    elif data.occluders:
        is_dataset = params.segment.dataset or data.occluders.resolve() in links.values()
        name = links.add_link(data.occluders)
        test_sets = {test_name: links[test_name] for test_name in ingest.tests}
        reading.check_occluder_directory(
            data.occluders, name, ingest.layouts, ingest.split, is_dataset, test_sets, ingest.training_sets
        )
        segment = replace(segment, photos=(name,), dataset=is_dataset)
    elif data.bank:
        Bank.open(data.bank).close()
        bank = links.add_file_link(data.bank)
    else:
        bank = paths.SHARED_BANK.as_posix()
    return params.model_copy(update={"segment": segment, "fuse": replace(params.fuse, bank=bank)})


def _apply_model(params: Params, path: Path, links: DataLinks) -> Params:
    """Fine-tune the model at `path` or, with no training set, only evaluate it."""
    from doan.model.checkpoint import load_model

    model = load_model(path)  # refuses a user's own backbone unless `doan --backbone` has named it
    link_path = links.add_file_link(path)
    if not params.ingest.train:
        # `evaluate` imports only the backbone that params.yaml names.
        train = replace(params.train, model=model.config)
        return params.model_copy(update={"train": train, "evaluate": replace(params.evaluate, model=link_path)})
    try:
        parse = replace(params.parse, parts=model.part_count or params.parse.parts)  # type: ignore[arg-type]
    except ValueError as error:
        raise InputError(
            f"{path}: has K={model.part_count}. Add --set parse.method=pose to make such labels."
        ) from error
    config = replace(model.config, calibrate=params.train.model.calibrate)  # learnt anew, like the classifiers
    train = replace(params.train, weights=pin_weights(link_path, path), model=config)
    return params.model_copy(update={"train": train, "parse": parse})
