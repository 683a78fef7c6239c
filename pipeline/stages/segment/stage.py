"""Cut people and objects out of photographs, and write the occluder bank."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import asdict
from itertools import tee
from pathlib import Path

import numpy as np

from bank.deduplication import drop_duplicates
from bank.errors import InputError
from bank.reader import Bank
from bank.records import Occluder, Origin, Source
from bank.storage.digests import hash_pixels
from bank.writer import write_bank
from doan.runtime.hardware import Hardware
from pipeline.common import paths
from pipeline.common.chunks import Arrays, drain_on_worker_ranks, map_in_chunks
from pipeline.common.provenance import Provenance, get_resume_directory, remove_resume_directories
from pipeline.datasets.labels import MISSING
from pipeline.datasets.params import Layouts, SplitParams
from pipeline.datasets.reading import list_occluder_photos
from pipeline.datasets.records import Record, read_images
from pipeline.models.detectors.interface import Detector
from pipeline.models.sam.predictor import Prompt, TiledSam
from pipeline.models.weights import Weights, fetch_weights
from pipeline.rendering.bank_sheet import save_bank_sheet
from pipeline.stages.segment.boxes import BoxFilter
from pipeline.stages.segment.cutouts import Region, extract_cutout
from pipeline.stages.segment.params import SegmentParams
from pipeline.stages.segment.rejection import RejectedDetectionError

SAM_TILE_HEIGHT = 224  # pixels: the size of SAM's attention window
CHUNK_SIZE = 128  # photographs in each resumable unit of work


def run(
    params: SegmentParams,
    layouts: Layouts,
    split_params: SplitParams,
    test_sets: Mapping[str, Path],
    training_names: Collection[str],
    provenance: Provenance,
    device: str,
) -> None:
    """Write the bank. `test_sets` and `training_names` never affect it: they only refuse photographs of a test set."""
    if not params.photos:
        raise InputError("segment.photos is empty, so there is nothing to cut. Name a directory in data/.")
    photo_directory = paths.DATA / params.photos[0]
    photos = list_occluder_photos(
        photo_directory, params.photos[0], layouts, split_params, params.dataset, test_sets, training_names
    )
    # Every photograph is decoded before any model loads, so that an unreadable one is reported at once.
    pixel_digest = hashlib.sha256("".join(map(hash_pixels, read_images(photos))).encode()).hexdigest()
    name_digest = hashlib.sha256(ascii([photo.name(photo_directory) for photo in photos]).encode()).hexdigest()

    hardware = Hardware.choose(device, params.precision)
    uses_sam = params.method == "detr" or params.refine
    model_names = [params.method, "sam"] if uses_sam else [params.method]
    weights = {name: fetch_weights(getattr(params, name)) for name in model_names}
    detector = _load_detector(params, weights[params.method], hardware)
    sam = TiledSam(weights["sam"], hardware, SAM_TILE_HEIGHT) if uses_sam else None
    origin = _make_origin(params, weights)

    def segment_chunk(records: Iterator[Record]) -> Arrays:
        rejection_counts: Counter[str] = Counter()
        records, records_to_read = tee(records)
        sourced_photos = (
            (Source.from_image(_get_public_name(record, photo_directory), photo, origin), photo)
            for record, photo in zip(records, read_images(records_to_read), strict=True)
        )
        regions = _detect_regions(sourced_photos, detector, params, rejection_counts)
        occluders = list(_extract_occluders(_predict_masks(regions, sam), rejection_counts))
        return _pack_chunk(occluders, rejection_counts)

    resume_directory = get_resume_directory(
        provenance, hardware.device.type, str(hardware.dtype), asdict(origin), pixel_digest, name_digest
    )
    chunks = map_in_chunks(segment_chunk, photos, CHUNK_SIZE, f"segment ({hardware})", resume_directory)
    if drain_on_worker_ranks(chunks):
        return
    rejection_counts: Counter[str] = Counter()

    def iterate_occluders() -> Iterator[Occluder]:
        for chunk in chunks:
            rejection_counts.update(chunk["dropped"].tolist())
            rejection_counts["duplicate"] += len(chunk["labels"])  # those that reach the bank are subtracted below
            yield from _unpack_chunk(chunk, origin)

    write_bank(paths.BANK, drop_duplicates(iterate_occluders(), params.duplicates), {"photos": pixel_digest})
    with Bank.open(paths.BANK) as bank:
        rejection_counts["duplicate"] -= len(bank)
        print(f"Kept {len(bank):,} cut-outs from {len(photos):,} photographs: {_format_counts(Counter(bank.labels))}")
        print(f"Dropped: {_format_counts(rejection_counts)}")
        save_bank_sheet(paths.REPORTS / "bank.png", bank)
    remove_resume_directories("segment")


def _get_public_name(record: Record, directory: Path) -> str:
    """The name that the bank stores. A dataset's paths can be people's names, and `dvc push` sends the bank."""
    return record.name(directory) if record.identity == MISSING else "dataset image"


def _load_detector(params: SegmentParams, weights: Weights, hardware: Hardware) -> Detector:
    # transformers and ultralytics each take seconds to import, so only the one in use is imported.
    detector: Detector
    if params.method == "detr":
        from pipeline.models.detectors.detr import Detr

        detector = Detr(weights, hardware, params.min_score)
    else:
        from pipeline.models.detectors.yolo import YoloSeg

        detector = YoloSeg(weights, hardware, params.min_score)
    if unknown_classes := sorted(set(params.classes) - set(detector.classes)):
        raise InputError(f"{weights.name} does not detect {', '.join(unknown_classes)}. Correct segment.classes.")
    return detector


def _detect_regions(
    photos: Iterator[tuple[Source, np.ndarray]],
    detector: Detector,
    params: SegmentParams,
    rejection_counts: Counter[str],
) -> Iterator[tuple[Source, Region]]:
    box_filter = BoxFilter(params.min_size)
    for source, photo in photos:
        detections = detector(photo)
        box_filter.start_photo(photo, detections)
        for detection in detections:
            if detection.label not in params.classes:
                continue
            try:
                box_filter.check_detection(detection)
            except RejectedDetectionError as rejection:
                rejection_counts[rejection.reason] += 1
            else:
                yield source, Region.from_detection(detection, photo, params.max_size)


def _predict_masks(
    regions: Iterator[tuple[Source, Region]], sam: TiledSam | None
) -> Iterator[tuple[Source, Region, np.ndarray]]:
    """Add to each region SAM's mask or, without `sam`, the detector's own."""
    if sam is None:
        yield from ((source, region, region.mask) for source, region in regions if region.mask is not None)
        return
    prompts = (((source, region), Prompt(region.image, region.box)) for source, region in regions)
    for (source, region), candidates in sam(prompts):
        single_mask_logits = candidates.resize_logits(region.image.shape)[0]
        yield source, region, single_mask_logits > 0


def _extract_occluders(
    masked_regions: Iterator[tuple[Source, Region, np.ndarray]], rejection_counts: Counter[str]
) -> Iterator[Occluder]:
    for source, region, mask in masked_regions:
        try:
            yield Occluder(extract_cutout(region, mask), region.label, region.score, source)
        except RejectedDetectionError as rejection:
            rejection_counts[rejection.reason] += 1


def _pack_chunk(occluders: list[Occluder], rejection_counts: Counter[str]) -> Arrays:
    """A chunk's result as arrays. Each cut-out's pixels are stored under its index."""
    sources = [occluder.source for occluder in occluders]
    return {
        **{str(index): occluder.rgba for index, occluder in enumerate(occluders)},
        "labels": [occluder.label for occluder in occluders],
        "scores": [occluder.score for occluder in occluders],
        "sources": [(source.name, source.sha256, source.thumbnail.hex()) for source in sources],
        "dropped": list(rejection_counts.elements()),
    }


def _unpack_chunk(chunk: Arrays, origin: Origin) -> Iterator[Occluder]:
    rows = zip(chunk["labels"].tolist(), chunk["scores"].tolist(), chunk["sources"].tolist(), strict=True)
    for index, (label, score, (name, sha256, thumbnail)) in enumerate(rows):
        yield Occluder(chunk[str(index)], label, score, Source(name, sha256, bytes.fromhex(thumbnail), origin))


def _make_origin(params: SegmentParams, weights: dict[str, Weights]) -> Origin:
    # These are recorded in other fields of the origin. The weights parameters may contain local paths.
    excluded_params = {"photos", "dataset", "licence", "yolo", "detr", "sam"}
    settings = {name: value for name, value in asdict(params).items() if name not in excluded_params}
    models = {name: model_weights.describe() for name, model_weights in weights.items()}
    return Origin(params.photos[0], params.licence, models, settings)


def _format_counts(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.most_common())
