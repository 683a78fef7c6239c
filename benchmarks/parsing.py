"""Score a parser against garment labels: `python -m benchmarks.parsing DIRECTORY [section.key=value]...`

DIRECTORY contains `images/*.jpg` and `labels/*.png` with 0 for background, 1 head, 2 tops, 3 trousers, 4 shoes,
5 the rest of the person, and 6 for pixels to ignore. The parser never reads the labels.
"""

import contextlib
import json
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import h5py
import numpy as np
from PIL import Image

from doan.images import find_images, resize_labels
from pipeline.common import paths
from pipeline.common.provenance import Provenance
from pipeline.execution import process
from pipeline.project.catalogue import load_preset
from pipeline.stages.ingest import stage as ingest
from pipeline.stages.ingest.params import IngestParams
from pipeline.stages.parse import stage as parse

IGNORED_LABEL = 6
# For each garment: its ground-truth label, and the part labels that count as correct for each K.
GARMENTS = {
    "head": (1, {5: [1], 8: [1]}),
    "tops": (2, {5: [2, 3], 8: [2, 3, 4]}),
    "trousers": (3, {5: [4], 8: [5, 6]}),
    "shoes": (4, {5: [5], 8: [7, 8]}),
}


def parse_crops(image_paths: Sequence[Path], overrides: Sequence[str]) -> tuple[np.ndarray, int]:
    """Run ingest and parse on image files, with the cpu preset. Returns the labels (N, h, w) and K."""
    params = load_preset("cpu", overrides).parse
    absolute_paths = [path.resolve() for path in image_paths]
    with tempfile.TemporaryDirectory() as project_directory, contextlib.chdir(project_directory):
        train_directory = paths.DATA / "crops" / "bounding_box_train"
        train_directory.mkdir(parents=True)
        for index, path in enumerate(absolute_paths):
            shutil.copyfile(path, train_directory / f"{index:06}_c1{path.suffix}")
        ingest.run_train(IngestParams("crops"))
        parse.run(params, Provenance("parse"), "auto")
        with h5py.File(paths.PARSING) as file:
            return file["labels"][()], params.parts


def compute_silhouette_iou(masks: np.ndarray, ground_truth: np.ndarray) -> float:
    """The mean IoU of bool `masks` (N, H, W) with the person pixels of `ground_truth`."""
    is_scored = ground_truth != IGNORED_LABEL
    predicted = masks & is_scored
    expected = (ground_truth > 0) & is_scored
    return float(((predicted & expected).sum((1, 2)) / (predicted | expected).sum((1, 2))).mean())


def score_parser(directory: Path, overrides: Sequence[str], step: int = 1) -> dict[str, float]:
    """On every `step`-th image: the silhouette IoU, and the fraction of each garment's pixels in a correct part."""
    image_paths = find_images(directory / "images")[::step]
    ground_truth = np.stack([np.asarray(Image.open(directory / "labels" / f"{path.stem}.png")) for path in image_paths])
    label_maps, part_count = parse_crops(image_paths, overrides)
    labels = np.stack([resize_labels(label_map, ground_truth.shape[1:]) for label_map in label_maps])
    scores = {"silhouette": compute_silhouette_iou(labels > 0, ground_truth)}
    for garment, (garment_label, correct_parts) in GARMENTS.items():
        scores[garment] = np.isin(labels[ground_truth == garment_label], correct_parts[part_count]).mean()
    return {name: round(float(score), 3) for name, score in scores.items()}


if __name__ == "__main__":
    process.configure_process()
    print(json.dumps(score_parser(Path(sys.argv[1]), sys.argv[2:])))
