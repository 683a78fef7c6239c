"""The results of `doan search`, as data, as text and as an HTML page."""

import math
from pathlib import Path
from typing import TypedDict

import numpy as np

from bank.errors import escape_control_characters
from doan.embedder import Embedder
from doan.images import read_image
from doan.parts import get_slot_names
from doan.retrieval import Embeddings
from doan.search import search
from pipeline.common.tables import format_table
from pipeline.inference.crops import Crops
from pipeline.rendering.pages import encode_data_url, write_html

MAX_PAGE_IMAGES = 5000
DECIMALS = 5


class Match(TypedDict):
    image: str
    distance: float
    parts: dict[str, float | None]  # None where the part is hidden in either image


class Result(TypedDict):
    query: str
    matches: list[Match]


def find_results(embedder: Embedder, queries: Crops, gallery: Crops, top: int, threshold: float | None) -> list[Result]:
    """Each query's `top` nearest images whose distance is finite, and under `threshold` if that is given."""
    query = Embeddings(*map(np.concatenate, zip(*queries.iterate_blocks(), strict=True)))
    hits = search(query, gallery.iterate_blocks(), top, embedder.hardware.device)
    slot_names = get_slot_names(embedder.model.part_count)
    max_distance = math.inf if threshold is None else threshold
    results = []
    for name, indices, distances, part_distances in zip(queries.names, *hits, strict=True):
        matches = []
        for index, distance, parts in zip(indices.tolist(), distances.tolist(), part_distances.tolist(), strict=True):
            if distance < max_distance:
                rounded_parts = (None if math.isnan(value) else round(value, DECIMALS) for value in parts)
                named_parts = dict(zip(slot_names, rounded_parts, strict=True))
                matches.append(Match(image=gallery.names[index], distance=round(distance, DECIMALS), parts=named_parts))
        results.append(Result(query=name, matches=matches))
    return results


def format_results(results: list[Result]) -> str:
    """A table for each query. A dash marks a part that is hidden in either image."""
    return "\n\n".join(map(_format_result, results))


def write_page(path: Path, results: list[Result], queries: Crops, gallery: Crops, threshold: float | None) -> None:
    write_html(
        path,
        Path(__file__).with_name("search.html"),
        results=results,
        queries=queries,
        gallery=gallery,
        load_image=_load_image_url,
        threshold=threshold,
    )


def _format_result(result: Result) -> str:
    query_name, matches = escape_control_characters(result["query"]), result["matches"]
    if not matches:
        return f"{query_name}: no match"
    rows = [[query_name, "distance", *matches[0]["parts"]]]
    for match in matches:
        cells = ["-" if value is None else f"{value:.3f}" for value in (match["distance"], *match["parts"].values())]
        rows.append([f"  {escape_control_characters(match['image'])}", *cells])
    return format_table(rows)


def _load_image_url(crops: Crops, name: str) -> str:
    # The names in a received file must not lead outside the directory that the user gave.
    is_inside = not Path(name).is_absolute() and ".." not in Path(name).parts
    return encode_data_url(read_image(crops.directory / name)) if crops.directory and is_inside else ""
