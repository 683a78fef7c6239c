"""How a dataset was read, as data and as text."""

from dataclasses import asdict
from typing import Any

from bank.errors import InputError, escape_control_characters
from pipeline.datasets.benchmarks import recognize_benchmark
from pipeline.datasets.reading import Dataset
from pipeline.datasets.records import UNSPLIT, Record
from pipeline.datasets.splitting import split_for_testing, split_for_training

EXAMPLE_COUNT = 3
SPLIT_ORDER = (UNSPLIT, "train", "test", "query", "gallery")


def count_records(records: list[Record]) -> dict[str, int]:
    return {
        "images": len(records),
        "identities": len({record.identity for record in records}),
        "cameras": len({record.camera for record in records if record.camera}),
        "tracks": len({(record.identity, record.camera, record.track) for record in records if record.track}),
    }


def format_counts(split: str, counts: dict[str, int]) -> str:
    tracks = f"{counts['tracks']:>7,} tracks" if counts["tracks"] else ""
    cameras = counts["cameras"] or "no"
    return f"  {split:<11}{counts['images']:>8,} images{counts['identities']:>7,} people{cameras:>4} cameras{tracks}"


def format_reading(name: str, dataset: Dataset) -> str:
    """Return the layout, the notes and every exclusion, one on each line."""
    manifest, inventory = dataset
    lines = [f"{name} ({manifest.layout} layout)", *(f"  {note}" for note in _list_notes(dataset))]
    for exclusion in inventory.exclusions:
        unit = exclusion.unit + ("" if exclusion.count == 1 else "s")
        lines.append(f"  Excluded {exclusion.count:,} {unit}: {exclusion.reason} (see {exclusion.example})")
    return "\n".join(map(escape_control_characters, lines))


def summarize_dataset(dataset: Dataset) -> dict[str, Any]:
    """Return what `doan inspect --json` prints. Raises `InputError` if the dataset's splits cannot be used."""
    manifest, inventory = dataset
    splits = {}
    for split in sorted(manifest.list_splits(), key=SPLIT_ORDER.index):
        records = manifest.select_split(split)
        indices = sorted({(len(records) - 1) * step // (EXAMPLE_COUNT - 1) for step in range(EXAMPLE_COUNT)})
        examples = [_describe_record(dataset, records[index]) for index in indices]
        splits[split] = count_records(records) | {"examples": examples}
    return {
        "layout": manifest.layout,
        "benchmark": recognize_benchmark(manifest)[0] or None,
        **count_records(manifest.records),
        "splits": splits,
        "drawn_splits": _count_drawn_splits(dataset),
        "exclusions": [asdict(exclusion) for exclusion in inventory.exclusions],
        "notes": _list_notes(dataset),
    }


def format_summary(name: str, dataset: Dataset, summary: dict[str, Any]) -> str:
    """Return what `doan inspect` prints."""
    lines = [format_counts(split, counts) for split, counts in summary["splits"].items()]
    if summary["drawn_splits"]:
        lines.append("With the default ingest.split, ingest would draw:")
        lines += [format_counts(split, counts) for split, counts in summary["drawn_splits"].items()]
    lines.append("Examples:")
    for counts in summary["splits"].values():
        for example in counts["examples"]:
            fields = [f"{key} {value}" for key, value in example.items() if key != "path" and value not in ("", None)]
            lines.append(f"  {example['path']}: {', '.join(fields)}")
    return "\n".join([format_reading(name, dataset), *map(escape_control_characters, lines)])


def _describe_record(dataset: Dataset, record: Record) -> dict[str, Any]:
    identity = record.identity.removeprefix("./")  # the prefix of a sequence that is the whole dataset
    return record._asdict() | {"path": dataset.inventory.get_relative_name(record.path), "identity": identity}


def _list_notes(dataset: Dataset) -> list[str]:
    manifest, inventory = dataset
    protocol = manifest.protocol and f"Queries: {manifest.protocol}"
    return [note for note in (recognize_benchmark(manifest)[1], protocol, *inventory.notes) if note]


def _count_drawn_splits(dataset: Dataset) -> dict[str, dict[str, int]]:
    """Count the splits that the dataset leaves to ingest. An unsplit dataset need not suit both roles."""
    splits = dataset.manifest.list_splits()
    drawn = {}
    if UNSPLIT in splits:
        try:
            drawn["train"] = split_for_training(*dataset)[0]
            drawn["query"], drawn["gallery"] = split_for_testing(*dataset, trained_on=True)
        except InputError as error:
            dataset.inventory.notes.append(f"It cannot be both trained on and tested. {error}")
            return {}
    elif splits != ["train"]:
        test = split_for_testing(*dataset, trained_on=False)
        drawn = test._asdict() if "test" in splits else {}
    return {split: count_records(records) for split, records in drawn.items()}
