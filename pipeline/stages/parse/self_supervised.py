"""Five-part labels without annotations: DINOv2 features inside SAM silhouettes.

For upright people, the top of a silhouette is nearly always the head, and its bottom the feet. The mean DINOv2 feature
of each such horizontal band is a prototype of that part in this dataset. Each pixel then gets the part whose prototype
it is most similar to.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import batched, tee
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from doan.images import resize
from doan.runtime.hardware import Hardware
from pipeline.common.sheets import sample_evenly
from pipeline.formats.images import ImageSet
from pipeline.models.dinov2 import PATCH_GRID, Dinov2
from pipeline.models.sam.predictor import MaskCandidates, Prompt, TiledSam
from pipeline.models.weights import fetch_weights
from pipeline.stages.parse.interface import CHUNK_SIZE
from pipeline.stages.parse.params import ParseParams
from pipeline.stages.parse.refinement import WORKING_SIZE, refine_labels, remove_small_components, select_silhouette

PROMPT_BOX = (0.03, 0.01, 0.97, 0.99)
PROMPT_POINTS = ((0.5, 0.3), (0.5, 0.45))  # on the torso
BATCH_SIZE = 32
# The next three have an entry for each of head, torso, legs and feet. Bands are fractions of a silhouette's height.
PROTOTYPE_BANDS = ((0.0, 0.1), (0.26, 0.42), (0.58, 0.8), (0.95, 1.0))  # where the part is nearly certain
PLAUSIBLE_BANDS = ((0.0, 0.45), (0.0, 1.0), (0.3, 1.0), (0.7, 1.0))  # outside these, its score is penalised
SCORE_BIASES = (1.5, 0.0, 0.3, 0.5)  # favour the small parts, which coarse features blend into their neighbours
UPPER_TORSO, LOWER_TORSO = 2, 3
BAND_LABELS = (0, 1, UPPER_TORSO, 4, 5)  # the K=5 label of the background and of each band
SIMILARITY_WEIGHT = 20.0  # log-score per unit of cosine similarity
RIDGE_PENALTY = 1e-5  # per patch
MIN_PROBE_IOU = 0.5  # of a SAM mask with the foreground probe's mask
MIN_PERSON_AREA = 0.05  # fraction of the crop


class CropFeatures(NamedTuple):
    image: np.ndarray  # RGB uint8 (*WORKING_SIZE, 3)
    silhouettes: np.ndarray  # SAM's candidates: bool (4, *WORKING_SIZE)
    patch_features: Tensor  # (*PATCH_GRID, D)


class PartClassifier:
    """A linear foreground probe and four part prototypes, fitted to a sample of crops."""

    def __init__(self, sample: list[CropFeatures]) -> None:
        features = torch.stack([crop.patch_features for crop in sample]).flatten(0, 2)  # (patches, D)
        # Any one SAM candidate often omits a head or the legs. A probe fitted to it on a small sample memorises those
        # omissions and then selects the incomplete mask, so the target is the union of the first three candidates.
        unions = np.stack([crop.silhouettes[:3].any(0, keepdims=True) for crop in sample])
        self._probe = _fit_ridge_regression(features, _compute_patch_coverage(unions))  # averages out SAM's errors
        band_masks = np.stack([_split_into_bands(self._find_person(crop), PROTOTYPE_BANDS) for crop in sample])
        self._prototypes = F.normalize(features.T @ _compute_patch_coverage(band_masks), dim=0)  # (D, 4)

    def label_parts(self, crop: CropFeatures) -> np.ndarray:
        """uint8 labels of WORKING_SIZE, from 0 to 5."""
        person_mask = self._find_person(crop)
        if not person_mask.any():
            return np.zeros(WORKING_SIZE, np.uint8)
        similarities = crop.patch_features @ self._prototypes
        scores = _upsample_grid(similarities * SIMILARITY_WEIGHT + torch.tensor(SCORE_BIASES))
        scores[torch.from_numpy(~_split_into_bands(person_mask, PLAUSIBLE_BANDS))] -= SIMILARITY_WEIGHT
        labels = np.array(BAND_LABELS, np.uint8)[refine_labels(scores, crop.image, person_mask)]
        # One garment covers both halves of the torso, so they are split by height.
        torso_rows, _ = np.nonzero(labels == UPPER_TORSO)
        if len(torso_rows):
            below_median = labels[int(np.median(torso_rows)) + 1 :]
            below_median[below_median == UPPER_TORSO] = LOWER_TORSO
        return labels

    def _find_person(self, crop: CropFeatures) -> np.ndarray:
        """A bool mask of WORKING_SIZE, which is empty if the crop contains no person."""
        foreground_scores = crop.patch_features @ self._probe[:-1] + self._probe[-1]
        probe_mask = _upsample_grid(foreground_scores)[0].numpy() > 0.5
        if probe_mask.mean() < MIN_PERSON_AREA:
            return np.zeros(WORKING_SIZE, bool)
        return remove_small_components(select_silhouette(crop.silhouettes, probe_mask, MIN_PROBE_IOU))


class SelfSupervisedParser:
    def __init__(self, params: ParseParams, dataset: ImageSet, hardware: Hardware) -> None:
        sam_weights = fetch_weights(params.sam)
        dinov2_weights = fetch_weights(params.dinov2)
        self.input_digests = {"sam": sam_weights.sha256, "dinov2": dinov2_weights.sha256}
        self._images = dataset.images
        self._sam = TiledSam(sam_weights, hardware, params.tile)
        self._dinov2 = Dinov2(dinov2_weights, hardware)

    def __call__(self, indices: Iterable[int]) -> Iterator[np.ndarray]:
        classifier = self._classifier
        indices, lookahead = tee(indices)
        new_crops = self._extract_features(index for index in lookahead if index not in self._sample)
        for index in indices:
            crop = self._sample[index] if index in self._sample else next(new_crops)
            yield classifier.label_parts(crop)

    @cached_property
    def _sample(self) -> dict[int, CropFeatures]:
        """The crops that the classifier is fitted to, by dataset index."""
        indices = sample_evenly(len(self._images), CHUNK_SIZE)
        return dict(zip(indices, self._extract_features(indices), strict=True))

    @cached_property
    def _classifier(self) -> PartClassifier:
        return PartClassifier(list(self._sample.values()))

    def _extract_features(self, indices: Iterable[int]) -> Iterator[CropFeatures]:
        masked_images = predict_silhouettes(self._sam, (self._images[index] for index in indices))
        for batch in batched(masked_images, BATCH_SIZE):
            batch_features = self._dinov2([image for image, _ in batch])
            for (image, candidates), patch_features in zip(batch, batch_features, strict=True):
                silhouettes = candidates.resize_logits(WORKING_SIZE) > 0
                yield CropFeatures(resize(image, WORKING_SIZE), silhouettes, patch_features)


def predict_silhouettes(sam: TiledSam, images: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, MaskCandidates]]:
    """Each RGB crop, with SAM's masks for a person who fills it."""
    tile_size = (sam.tile_height, sam.tile_height // 2)
    return sam((image, Prompt(resize(image, tile_size), PROMPT_BOX, PROMPT_POINTS)) for image in images)


def _fit_ridge_regression(features: Tensor, targets: Tensor) -> Tensor:
    """Coefficients (D + 1, C) from `features` (N, D) to `targets` (N, C). The last row is the intercept."""
    design = F.pad(features, (0, 1), value=1).double()
    gram = design.T @ design + RIDGE_PENALTY * len(design) * torch.eye(design.shape[1])
    return torch.linalg.solve(gram, design.T @ targets.double()).float()


def _split_into_bands(person_mask: np.ndarray, bands: Sequence[tuple[float, float]]) -> np.ndarray:
    """bool (bands, H, W): the pixels of `person_mask` in each (start, stop) range of its height."""
    is_occupied = person_mask.any(1)  # for each row
    row_count = len(is_occupied)
    top = is_occupied.argmax()
    bottom = row_count - is_occupied[::-1].argmax()
    relative_heights = (np.arange(row_count)[:, None] + 0.5 - top) / (bottom - top)
    return np.stack([person_mask & (start <= relative_heights) & (relative_heights <= stop) for start, stop in bands])


def _compute_patch_coverage(masks: np.ndarray) -> Tensor:
    """The fraction of each patch that the bool `masks` (N, C, H, W) cover, as (N * patches, C)."""
    coverage = F.adaptive_avg_pool2d(torch.from_numpy(masks).float(), PATCH_GRID)
    return coverage.permute(0, 2, 3, 1).flatten(0, 2)


def _upsample_grid(grid: Tensor) -> Tensor:
    """(*PATCH_GRID, C) to (C, *WORKING_SIZE)."""
    return F.interpolate(grid.permute(2, 0, 1)[None], WORKING_SIZE, mode="bicubic")[0]
