"""Label the body parts of each training image."""

from collections.abc import Iterator
from dataclasses import asdict

import numpy as np

from bank.errors import InputError
from doan.images import resize_labels
from doan.parts import PART_NAMES
from doan.runtime.hardware import Hardware
from pipeline.common import paths
from pipeline.common.chunks import Arrays, drain_on_worker_ranks, map_in_chunks
from pipeline.common.provenance import Provenance, get_resume_directory, remove_resume_directories
from pipeline.common.sheets import render_label_overlay, sample_evenly, save_sheet
from pipeline.common.tables import write_json
from pipeline.formats.images import ImageSet
from pipeline.formats.parsing import FORMAT
from pipeline.stages.parse.interface import CHUNK_SIZE, NullParser, Parser
from pipeline.stages.parse.params import ParseParams

PART_COLOUR_NAMES = ("red", "green", "yellow", "blue", "magenta", "cyan", "orange", "white")  # of the sheets' palette
SHEET_SAMPLE_COUNT = 48
SHEET_EMPTY_COUNT = 8  # further images on the sheet, in which no person was found


def run(params: ParseParams, provenance: Provenance, device: str) -> None:
    dataset = ImageSet(paths.DATASET)
    hardware = Hardware.choose(device, params.precision)
    parser = _create_parser(params, dataset, hardware)
    input_digests = {"dataset": dataset.digest, **parser.input_digests}
    # The self-supervised parser is fitted to this sample. As the first chunk, its features are computed only once.
    sample_indices = sample_evenly(len(dataset), CHUNK_SIZE)
    image_order = [*sample_indices, *np.setdiff1d(np.arange(len(dataset)), sample_indices).tolist()]

    def parse_chunk(indices: Iterator[int]) -> Arrays:
        return {"labels": np.stack([resize_labels(label_map, params.size) for label_map in parser(indices)])}

    resume_directory = get_resume_directory(
        provenance, hardware.device.type, str(hardware.dtype), asdict(params), input_digests
    )
    chunks = map_in_chunks(parse_chunk, image_order, CHUNK_SIZE, f"parse ({hardware})", resume_directory)
    if drain_on_worker_ranks(chunks):
        return
    label_maps = (label_map for chunk in chunks for label_map in chunk["labels"])
    empty_indices = _write_labels(params, image_order, label_maps, input_digests)

    summary = f"Nobody found in {len(empty_indices):,} of {len(dataset):,} images"
    if params.method == "none":
        print("No labels were made")
    else:
        print(f"{summary}. Such images stay in training, but are excluded from the parsing loss.")
    empty_names = [dataset.names[index] for index in empty_indices]
    write_json(paths.REPORTS / "parsing.json", {"images": len(dataset), "nobody": empty_names})
    _save_label_sheet(dataset, empty_indices, params.parts, summary)
    remove_resume_directories("parse")


def _create_parser(params: ParseParams, dataset: ImageSet, hardware: Hardware) -> Parser:
    if params.method == "none":
        return NullParser()

    # Each model's library takes seconds to import, so only the parser in use is imported.
    if params.method in ("bpbreid", "png"):
        from pipeline.stages.parse.imported import ImportedLabels

        return ImportedLabels(params, dataset)

    if params.method == "pose":
        from pipeline.stages.parse.pose import PoseParser

        return PoseParser(params, dataset, hardware)

    from pipeline.stages.parse.self_supervised import SelfSupervisedParser

    return SelfSupervisedParser(params, dataset, hardware)


def _write_labels(
    params: ParseParams, image_order: list[int], label_maps: Iterator[np.ndarray], input_digests: dict[str, str]
) -> list[int]:
    """Write `parsing.h5` from `label_maps`, which arrive in `image_order`. Returns the indices of the empty ones."""
    part_count = 0 if params.method == "none" else params.parts
    image_count = len(image_order)
    empty_indices = []
    with FORMAT.create(paths.PARSING, input_digests) as file:
        file.attrs["parts"] = np.int32(part_count)
        shape = (image_count, *params.size)
        labels = file.create_dataset("labels", shape, np.uint8, chunks=(1, *params.size), compression=1)
        for index, label_map in zip(image_order, label_maps, strict=True):
            labels[index] = label_map
            if not label_map.any():
                empty_indices.append(index)
        if part_count and len(empty_indices) == image_count:
            raise InputError(
                f"{paths.DATASET}: the {params.method} parser found no person in any image. Check that the images "
                "are crops of upright people, or choose another parse.method."
            )
    return sorted(empty_indices)


def _save_label_sheet(dataset: ImageSet, empty_indices: list[int], part_count: int, summary: str) -> None:
    shown_empty = [empty_indices[position] for position in sample_evenly(len(empty_indices), SHEET_EMPTY_COUNT)]
    shown_sample = [index for index in sample_evenly(len(dataset), SHEET_SAMPLE_COUNT) if index not in shown_empty]
    captions = {index: dataset.names[index] for index in shown_sample} | dict.fromkeys(shown_empty, "NOBODY FOUND")
    with FORMAT.open(paths.PARSING) as file:
        tiles = [
            (render_label_overlay(dataset.images[index], file["labels"][index]), caption)
            for index, caption in captions.items()
        ]
    part_colours = zip(PART_NAMES[part_count], PART_COLOUR_NAMES, strict=False)
    legend = ", ".join(f"{name} {colour}" for name, colour in part_colours)
    save_sheet(paths.REPORTS / "labels.png", f"{legend}. {summary}.", tiles)
