"""Any arrangement of files, read by the declared path patterns."""

from pathlib import Path

from bank.errors import InputError
from pipeline.datasets.inventory import Inventory
from pipeline.datasets.labels import MISSING, SPLIT_NAMES, parse_label
from pipeline.datasets.patterns import PathPattern
from pipeline.datasets.records import UNSPLIT, Manifest, Record


def read_manifest(inventory: Inventory, root: Path) -> Manifest:
    declared = inventory.declaration["pattern"]
    texts = [declared] if isinstance(declared, str) else declared
    patterns = [PathPattern(text) for text in texts]
    for text, pattern in zip(texts, patterns, strict=True):
        if "identity" not in pattern.fields:
            raise InputError(f"The pattern {text!r} has no {{identity}}. Write it like '{{camera}}/{{identity}}/*'.")
    records = read_matching_paths(inventory, root, patterns)
    if not records:
        raise InputError(
            f"{root}: no image matches the pattern {' or '.join(texts)}. It must match whole relative paths, "
            f"such as {inventory.get_relative_name(inventory.images[0])!r}."
        )
    return Manifest(root, "pattern", records)


def read_matching_paths(inventory: Inventory, root: Path, patterns: list[PathPattern]) -> list[Record]:
    """Return a record for each image whose path from `root` matches one of `patterns`. The first match counts."""
    records = []
    for path in inventory.list_images(root):
        relative_path = path.relative_to(root).as_posix()
        fields = next(filter(None, (pattern.match(relative_path) for pattern in patterns)), None)
        if fields:
            identity, camera, track = (_join_labels(fields[name]) for name in ("identity", "camera", "track"))
            frame = int(fields["frame"][-1]) if fields["frame"] else None
            split = SPLIT_NAMES[fields["split"][-1].casefold()] if fields["split"] else UNSPLIT
            records.append(Record(path, identity, camera, track, frame, split=split))
    return records


def _join_labels(texts: list[str]) -> str:
    """A field that occurs twice, such as a scene and a number within it, is one label."""
    labels = [parse_label(text) for text in texts]
    return MISSING if MISSING in labels else "/".join(labels)
