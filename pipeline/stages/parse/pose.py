"""Five- or eight-part labels from Ultralytics keypoints inside a SAM silhouette."""

from collections.abc import Iterable, Iterator
from itertools import batched
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch

from bank.errors import InputError
from doan.images import resize
from doan.runtime.hardware import Hardware
from pipeline.formats.images import ImageSet
from pipeline.models.sam.predictor import MaskCandidates, Prompt, TiledSam
from pipeline.models.weights import fetch_weights
from pipeline.models.yolo import Yolo
from pipeline.stages.parse.params import ParseParams
from pipeline.stages.parse.refinement import (
    WORKING_SIZE,
    compute_colour_scores,
    refine_labels,
    remove_small_components,
    select_silhouette,
)
from pipeline.stages.parse.skeleton import HIP, KNEE, SHOULDER, Skeleton, select_target

# YOLO detects people best with a margin around them, so each crop is resized and then padded with grey.
CROP_SIZE, PADDED_SIZE = (176, 88), (224, 128)
PADDING_Y, PADDING_X = ((padded - side) // 2 for padded, side in zip(PADDED_SIZE, CROP_SIZE, strict=True))
PADDING_COLOUR = (114, 114, 114)  # as in YOLO's training
BATCH_SIZE = 32
MIN_DETECTION_SCORE = 0.2
MAX_LIMB_DISTANCE = 0.1  # in body heights; a pixel further from every visible limb is background
MASK_THRESHOLD = -0.5  # on SAM's logits; 0 trims hair and shoes
MIN_SKELETON_IOU = 0.3  # of a SAM mask with the skeleton's capsules
GARMENT_COUNT = 4  # head, top, trousers and shoes
PART_GARMENTS = {5: (0, 1, 1, 2, 3), 8: (0, 1, 1, 1, 2, 2, 3, 3)}  # for each K, the garment index of each part
DISTANCE_WEIGHT = 30.0  # log-score per body height
COLOUR_WEIGHT = 1.5  # of the colour log-density
CHIN_OFFSET = 0.05  # below the centre of the head, in body heights


class Scene(NamedTuple):
    image: np.ndarray  # the crop, at its own size
    target: Skeleton | None
    others: list[Skeleton]


class PoseParser:
    def __init__(self, params: ParseParams, dataset: ImageSet, hardware: Hardware) -> None:
        pose_weights = fetch_weights(params.pose)
        sam_weights = fetch_weights(params.sam)
        self.input_digests = {"pose": pose_weights.sha256, "sam": sam_weights.sha256}
        self._images = dataset.images
        self._part_count = params.parts
        self._yolo = Yolo(pose_weights, "pose", hardware)
        if list(self._yolo.model.model.kpt_shape) != [17, 3]:
            raise InputError(
                f"{pose_weights.path}: does not predict COCO's 17 keypoints. Set parse.pose to weights that do."
            )
        self._sam = TiledSam(sam_weights, hardware, params.tile)

    def __call__(self, indices: Iterable[int]) -> Iterator[np.ndarray]:
        scenes = detect_people(self._yolo, (self._images[index] for index in indices))
        for scene, candidates in self._sam((scene, self._make_prompt(scene)) for scene in scenes):
            yield label_parts(scene, candidates, self._part_count)

    def _make_prompt(self, scene: Scene) -> Prompt:
        image = resize(scene.image, (self._sam.tile_height, self._sam.tile_height // 2))
        if scene.target is None:
            return Prompt(image, (0, 0, 1, 1))
        height, width = WORKING_SIZE
        left, top, right, bottom = np.clip(scene.target.box / (width, height, width, height), 0.01, 0.99).tolist()
        target_distances = scene.target.compute_part_distances(self._part_count).min(0)
        foreground_points = tuple((x / width, y / height) for x, y in _list_interior_points(scene.target))
        background_points = tuple(
            (x / width, y / height)
            for other in scene.others
            for x, y in _list_interior_points(other)
            if target_distances[int(y), int(x)] > 0
        )
        return Prompt(image, (left, top, right, bottom), foreground_points, background_points)


def detect_people(yolo: Yolo, images: Iterable[np.ndarray]) -> Iterator[Scene]:
    """The skeletons in each RGB crop."""
    for batch in batched(images, BATCH_SIZE):
        results = yolo([_pad_crop(image) for image in batch], PADDED_SIZE, conf=MIN_DETECTION_SCORE)
        for image, result in zip(batch, results, strict=True):
            people = [person for person in _read_skeletons(result) if person.list_visible_bones()]
            yield Scene(image, *select_target(people)) if people else Scene(image, None, [])


def label_parts(scene: Scene, candidates: MaskCandidates, part_count: int) -> np.ndarray:
    """uint8 labels of WORKING_SIZE. A pixel of the target gets a garment, then that garment's nearest visible part."""
    if scene.target is None:
        return np.zeros(WORKING_SIZE, np.uint8)
    part_distances = scene.target.compute_part_distances(part_count)
    target_distances = part_distances.min(0)
    skeleton_mask = target_distances < 0

    silhouettes = candidates.resize_logits(WORKING_SIZE) > MASK_THRESHOLD
    silhouette = select_silhouette(silhouettes, skeleton_mask, MIN_SKELETON_IOU)
    person_mask = silhouette & (target_distances < MAX_LIMB_DISTANCE)
    for other in scene.others:
        is_nearer_to_target = target_distances < other.compute_part_distances(part_count).min(0)
        person_mask &= skeleton_mask | is_nearer_to_target
    person_mask = remove_small_components(person_mask)
    if not person_mask.any():
        return np.zeros(WORKING_SIZE, np.uint8)

    garment_labels = _label_garments(resize(scene.image, WORKING_SIZE), scene.target, person_mask)
    matches_garment = garment_labels == np.array(PART_GARMENTS[part_count])[:, None, None] + 1  # (K, H, W)
    nearest_parts = np.where(matches_garment, part_distances, np.inf).argmin(0)
    return np.where(person_mask, nearest_parts + 1, 0).astype(np.uint8)


def _pad_crop(image: np.ndarray) -> np.ndarray:
    borders = (PADDING_Y, PADDING_Y, PADDING_X, PADDING_X)
    return cv2.copyMakeBorder(resize(image, CROP_SIZE), *borders, cv2.BORDER_CONSTANT, value=PADDING_COLOUR)


def _read_skeletons(result: Any) -> Iterator[Skeleton]:
    """Convert an Ultralytics result from the coordinates of the padded crop to those of WORKING_SIZE."""
    origin = (PADDING_X, PADDING_Y)
    scale = WORKING_SIZE[0] / CROP_SIZE[0]
    boxes = result.boxes.data.cpu().numpy()  # (people, 6): left, top, right, bottom, score, class
    keypoints = result.keypoints.data.cpu().numpy()  # (people, 17, 3): x, y, confidence
    for box, points in zip(boxes, keypoints, strict=False):
        yield Skeleton((points[:, :2] - origin) * scale, points[:, 2], (box[:4] - (*origin, *origin)) * scale, box[4])


def _label_garments(image: np.ndarray, target: Skeleton, person_mask: np.ndarray) -> np.ndarray:
    """Label the pixels of `person_mask` as head (1), top (2), trousers (3) or shoes (4).

    Hair and coats extend beyond the skeleton, so the colours along each garment's bones contribute to its score.
    """
    part_distances = target.compute_part_distances(5)
    part_garments = np.array(PART_GARMENTS[5])
    distances = np.stack([part_distances[part_garments == garment].min(0) for garment in range(GARMENT_COUNT)])
    seed_masks = (distances == distances.min(0)) & (distances < 0) & person_mask
    chin_row = max(0, round(target.head_centre[1] + CHIN_OFFSET * target.body_height))
    seed_masks[0, chin_row:] = False
    scores = COLOUR_WEIGHT * compute_colour_scores(image, seed_masks, person_mask) - DISTANCE_WEIGHT * distances
    return refine_labels(torch.from_numpy(scores), image, person_mask)


def _list_interior_points(person: Skeleton) -> list[np.ndarray]:
    """The knees, head and chest of `person`, where they are visible and inside the crop."""
    points = [person.keypoints[knee] for knee in (KNEE, KNEE + 1) if person.is_visible[knee]]
    if person.is_visible[SHOULDER : SHOULDER + 2].any():
        chest = 0.75 * person.get_midpoint(SHOULDER) + 0.25 * person.get_midpoint(HIP)
        points += [person.head_centre, chest]
    return [point for point in points if (point >= 0).all() and (point < WORKING_SIZE[::-1]).all()]
