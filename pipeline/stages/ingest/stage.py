"""Read and split the datasets, and pack their images."""

import hashlib

from bank.errors import InputError, format_list
from bank.storage.atomic import write_atomically
from bank.storage.digests import hash_pixels
from doan.images import resize
from pipeline.common import paths
from pipeline.common.sheets import TILE_SIZE, sample_evenly, save_sheet
from pipeline.datasets.benchmarks import recognize_benchmark
from pipeline.datasets.reading import Dataset, read_dataset, refuse_linked_directories
from pipeline.datasets.records import Record, read_images
from pipeline.datasets.splitting import has_occluded_queries, split_for_testing, split_for_training
from pipeline.datasets.summary import count_records, format_counts, format_reading
from pipeline.formats.images import ImageSet
from pipeline.leaks.duplicates import check_no_shared_frames, check_no_shared_images
from pipeline.stages.ingest.packing import Entry, pack_images
from pipeline.stages.ingest.params import VALIDATION, IngestParams

SHEET_TILE_COUNT = 64


def run_train(params: IngestParams) -> None:
    """Write `dataset.h5` and `validation.h5`. They hold nothing of the test splits, so those never retrain."""
    if not params.train:
        raise InputError("ingest.train is null, so this project only evaluates. Make another with `doan init --train`.")
    train, query, gallery = [], [], []
    for name in params.training_sets:
        records, held_out = split_for_training(*_read_and_report(params, name))
        print(format_counts("train", count_records(records)))
        if held_out.gallery:
            print(format_counts(VALIDATION, count_records(held_out.query + held_out.gallery)))
        prefix = "" if name == params.train else f"{name}/"
        train += _make_entries(name, records, prefix)
        query += _make_entries(name, held_out.query, prefix)
        gallery += _make_entries(name, held_out.gallery, prefix)

    with pack_images(paths.DATASET, train) as training:
        _refuse_images_in_two_datasets(train, training.digests)
        with pack_images(paths.VALIDATION, query + gallery, len(query)) as validation:
            if len(validation):
                check_no_shared_images(training, validation, VALIDATION)
        tiles = [
            (resize(training.images[index], TILE_SIZE), f"person {train[index].record.identity}")
            for index in sample_evenly(len(train), SHEET_TILE_COUNT)
        ]
    title = f"{', '.join(params.training_sets)}: {len(train):,} training images"
    save_sheet(paths.REPORTS / "dataset.png", title, tiles, 128)


def run_watch(params: IngestParams, name: str) -> None:
    """Write a digest of one further training set, because a DVC stage cannot depend on a list of directories."""
    records, held_out = split_for_training(*read_dataset(paths.DATA / name, name, params.layouts, params.split))
    entries = _make_entries(name, records + held_out.query + held_out.gallery)
    digest = hashlib.sha256()
    for entry, image in zip(entries, read_images(entry.record for entry in entries), strict=True):
        digest.update(ascii((entry.name, entry.record[1:], hash_pixels(image))).encode())
    with write_atomically(paths.ALSO_TRAIN / name) as temporary:
        temporary.write_text(digest.hexdigest() + "\n")


def run_test(params: IngestParams, name: str) -> None:
    """Write one test set."""
    dataset = _read_and_report(params, name)
    test = split_for_testing(*dataset, trained_on=name in params.training_sets)
    print(format_counts("query", count_records(test.query)))
    print(format_counts("gallery", count_records(test.gallery)))
    if unmatched_count := test.count_unmatched_queries():
        print(f"  {unmatched_count:,} queries have no match from another camera, and will not be scored")

    entries = _make_entries(name, test.query + test.gallery)
    attributes: dict[str, str | bool] = {
        "benchmark": recognize_benchmark(dataset.manifest)[0],
        "protocol": dataset.manifest.protocol,
        "occluded_queries": has_occluded_queries(test, dataset.manifest.layout),
    }
    training = ImageSet(paths.DATASET) if params.train else None
    with pack_images(paths.get_test_set_path(name), entries, len(test.query), **attributes) as packed:
        if training is not None:
            check_no_shared_images(training, packed, name)
            if name not in params.training_sets:  # the splits of one dataset may share frames
                check_no_shared_frames(training, packed, name)


def _read_and_report(params: IngestParams, name: str) -> Dataset:
    dataset = read_dataset(paths.DATA / name, name, params.layouts, params.split)
    print(format_reading(name, dataset))
    return dataset


def _make_entries(dataset_name: str, records: list[Record], prefix: str = "") -> list[Entry]:
    """`prefix` keeps the names and identities of combined training sets apart."""
    directory = paths.DATA / dataset_name
    refuse_linked_directories(directory, (record.path for record in records))
    return [
        Entry(dataset_name, prefix + record.name(directory), record._replace(identity=prefix + record.identity))
        for record in records
    ]


def _refuse_images_in_two_datasets(entries: list[Entry], digests: list[str]) -> None:
    first_entries: dict[str, Entry] = {}
    shared = []
    for entry, digest in zip(entries, digests, strict=True):
        first = first_entries.setdefault(digest, entry)
        if first.dataset_name != entry.dataset_name:
            shared.append(f"{first.record.path} = {entry.record.path}")
    if shared:
        raise InputError(
            f"Two training sets share images, so one person would count as two. Drop one:{format_list(shared, 5)}"
        )
