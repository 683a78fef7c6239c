"""SAM and YOLO-pose on re-ID crops: those of `parsing-truth` in DOAN_TEST_DATA, or else generated ones."""

import os
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from segment_anything import SamPredictor, sam_model_registry

from bank.errors import InputError
from benchmarks.generated import draw_crops
from benchmarks.parsing import compute_silhouette_iou
from benchmarks.timing import Figures, compare_speeds, describe_rates, measure_seconds
from doan.images import find_images, read_image
from doan.runtime.hardware import Hardware
from pipeline.models.sam.loading import load_sam
from pipeline.models.sam.predictor import TiledSam
from pipeline.models.weights import fetch_weights
from pipeline.models.yolo import Yolo
from pipeline.stages.parse.params import ParseParams
from pipeline.stages.parse.pose import detect_people
from pipeline.stages.parse.self_supervised import PROMPT_BOX, PROMPT_POINTS, predict_silhouettes

DATA_DIRECTORY = Path(os.environ.get("DOAN_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
GROUND_TRUTH_DIRECTORY = DATA_DIRECTORY / "parsing-truth"
WHOLE_PERSON_CANDIDATE = 2  # the index of the SAM mask that both implementations are scored on
BASELINE_CROP_COUNT = 8  # the stock predictor takes many seconds for each


def measure_silhouettes() -> Figures:
    """The baseline is segment-anything's stock predictor, in fp32."""
    hardware = Hardware.choose()
    params = ParseParams()
    crops = _load_crops(128)
    weights = fetch_weights(params.sam)
    tiled_sam = TiledSam(weights, hardware, params.tile)
    stock_sam = sam_model_registry["vit_b"]().to(hardware.device)
    stock_sam.load_state_dict(load_sam(weights).state_dict())
    stock_predictor = SamPredictor(stock_sam)
    masks: dict[str, list[np.ndarray]] = {"ours": [], "plain": []}

    def run_tiled(crop_count: int) -> None:
        masks["ours"] = [
            candidates.resize_logits(crop.shape)[WHOLE_PERSON_CANDIDATE] > 0
            for crop, candidates in predict_silhouettes(tiled_sam, crops[:crop_count])
        ]

    @torch.inference_mode()
    def run_stock() -> None:
        for crop in crops[:BASELINE_CROP_COUNT]:
            height, width = crop.shape[:2]
            points = np.multiply(PROMPT_POINTS, (width, height))
            box = np.multiply(PROMPT_BOX, (width, height, width, height))
            stock_predictor.set_image(crop)
            multi_masks, _, _ = stock_predictor.predict(points, np.ones(len(points)), box)
            masks["plain"].append(multi_masks[WHOLE_PERSON_CANDIDATE - 1])  # it omits the single-mask output

    run_tiled(1)  # warm-up
    baseline_speed = BASELINE_CROP_COUNT / measure_seconds(run_stock)
    small = describe_rates(32 / measure_seconds(partial(run_tiled, 32)), baseline_speed)
    large = describe_rates(len(crops) / measure_seconds(partial(run_tiled, len(crops))), baseline_speed)
    if GROUND_TRUTH_DIRECTORY.is_dir():
        label_paths = find_images(GROUND_TRUTH_DIRECTORY / "labels")[:BASELINE_CROP_COUNT]
        ground_truth = np.stack([np.asarray(Image.open(path)) for path in label_paths])
        for name, predicted in masks.items():
            large[f"iou_{name}"] = compute_silhouette_iou(np.stack(predicted[:BASELINE_CROP_COUNT]), ground_truth)
    return large | {"small": small}


def measure_pose() -> Figures:
    """The baseline is Ultralytics' `predict` on one crop at a time, in fp32. DOAN_POSE overrides `parse.pose`."""
    hardware = Hardware.choose()
    crops = _load_crops(192)
    try:
        weights = fetch_weights(os.environ.get("DOAN_POSE", ParseParams().pose))
    except InputError as error:
        return {"skipped": f"{error}, or name other weights in DOAN_POSE"}
    yolo = Yolo(weights, "pose", hardware)
    stock_model = Yolo(weights, "pose", hardware).model

    def count_found(images: list[np.ndarray]) -> int:
        return sum(scene.target is not None for scene in detect_people(yolo, images))

    def count_found_by_stock(images: list[np.ndarray]) -> int:
        results = (stock_model.predict(image[..., ::-1], device=hardware.device, verbose=False) for image in images)
        return sum(len(result.boxes) > 0 for (result,) in results)

    def compare_with_stock(images: list[np.ndarray]) -> Figures:
        return compare_speeds(partial(count_found, images), partial(count_found_by_stock, images), len(images), 3, 0)

    counts = {"found": count_found(crops), "baseline_found": count_found_by_stock(crops), "crops": len(crops)}
    small = compare_with_stock(crops[:16])
    return compare_with_stock(crops) | counts | {"small": small}


def _load_crops(count: int) -> list[np.ndarray]:
    if not GROUND_TRUTH_DIRECTORY.is_dir():
        return draw_crops(count)
    return [read_image(path) for path in find_images(GROUND_TRUTH_DIRECTORY / "images")[:count]]
