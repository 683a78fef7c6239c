"""Writing a bank."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from pathlib import Path

import numpy as np

from bank.errors import InputError
from bank.records import Occluder, Source
from bank.schema import COLUMNS, FORMAT, check_structure
from bank.storage.hdf5 import encode_texts
from bank.storage.ragged import write_images


def write_bank(path: Path, occluders: Iterable[Occluder], inputs: Mapping[str, str]) -> None:
    """Stream cut-outs into a new bank. `inputs` names the digests of what they were made from."""
    labels: list[str] = []
    scores: list[float] = []
    sources: list[Source] = []

    def iterate_cutouts() -> Iterator[np.ndarray]:
        for occluder in occluders:
            labels.append(occluder.label)
            scores.append(occluder.score)
            sources.append(occluder.source)
            yield occluder.rgba

    with FORMAT.create(path, inputs) as file:
        write_images(file, iterate_cutouts())
        if not labels:
            raise InputError(f"{path}: no cut-out is left to store. Use more images, or less strict filters.")
        file["labels"] = encode_texts(labels)
        file["scores"] = np.array(scores, "<f4")
        for name, column in _build_source_columns(sources).items():
            file[name] = column
        try:
            check_structure(file)
        except ValueError as error:
            raise InputError(f"{path}: not written, because {error}. Keep to the format's limits.") from error


def _build_source_columns(sources: list[Source]) -> dict[str, np.ndarray]:
    """Store each photograph and each origin once, however many cut-outs share it."""
    # An Origin holds dictionaries, so it is not hashable. Keying by id() serialises each object once.
    origin_by_id = {id(source.origin): source.origin for source in sources}
    json_by_id = {key: json.dumps(asdict(origin), sort_keys=True) for key, origin in origin_by_id.items()}
    origin_index_by_json = {text: index for index, text in enumerate(dict.fromkeys(json_by_id.values()))}
    rows = [
        (source.name, source.sha256, source.thumbnail, origin_index_by_json[json_by_id[id(source.origin)]])
        for source in sources
    ]
    index_by_row = {row: index for index, row in enumerate(dict.fromkeys(rows))}
    names, digests, thumbnails, origin_indices = zip(*index_by_row, strict=True)
    thumbnail_shape = COLUMNS["source_thumbnails"].row_shape
    return {
        "sources": np.array([index_by_row[row] for row in rows], "<i4"),
        "source_names": encode_texts(names),
        "source_sha256": encode_texts(digests),
        "source_thumbnails": np.frombuffer(b"".join(thumbnails), np.uint8).reshape(-1, *thumbnail_shape),
        "source_origins": np.array(origin_indices, "<i4"),
        "origins": encode_texts(origin_index_by_json),
    }
