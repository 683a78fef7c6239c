"""Placing other training people in front of and behind each training image."""

import h5py
import numpy as np
from tqdm import tqdm

from bank.paste import OPAQUE, Placement, warp_layer
from doan.data.crowds import compute_silhouette_alpha, sample_crowd_placement
from pipeline.formats.occlusions import NO_PLACEMENT, create_fused_labels, make_empty_placements
from pipeline.stages.fuse.params import FuseParams

RANDOM_STREAM = 3  # separates these random numbers from the bank's placements and from other stages
MAX_ATTEMPTS = 8
MIN_HIDDEN_FRACTION = 0.05  # of the target, by a person in front


def write_crowds(file: h5py.File, labels: h5py.Dataset, identity_labels: np.ndarray, params: FuseParams) -> int:
    """Add the crowd datasets to `file`, from the part `labels` (N, h, w). Returns the number of placements."""
    shape = (len(labels), params.crowd_placements)
    front, behind = make_empty_placements(shape), make_empty_placements(shape)
    fused_labels = create_fused_labels(file, "crowd_labels", (*shape, *labels.shape[1:]))
    for index in tqdm(range(len(labels)), "crowds", unit="image", mininterval=2):
        sampler = _CrowdSampler(
            index, labels, identity_labels, np.random.default_rng([params.seed, index, RANDOM_STREAM])
        )
        image_labels = np.repeat(labels[index][None], params.crowd_placements, 0)  # (P, h, w)
        # Without the target's silhouette, nothing says what a person would hide, or where "behind" is.
        if image_labels.any():
            for slot, slot_labels in enumerate(image_labels):
                behind[index, slot] = sampler.sample_behind()
                front[index, slot], occluder_mask = sampler.sample_in_front(slot_labels > 0, params.max_hidden)
                slot_labels *= ~occluder_mask
        fused_labels[index] = image_labels
    file["crowd_placements"], file["behind_placements"] = front, behind
    return sum(int(np.count_nonzero(placements["occluder"] >= 0)) for placements in (front, behind))


class _CrowdSampler:
    """Samples people of other identities for the training image `index`."""

    def __init__(self, index: int, labels: h5py.Dataset, identity_labels: np.ndarray, rng: np.random.Generator) -> None:
        self._identity = identity_labels[index]
        self._labels = labels
        self._identity_labels = identity_labels
        self._rng = rng

    def sample_behind(self) -> Placement:
        for _ in range(MAX_ATTEMPTS):
            if (other := self._sample_other_image()) is not None:
                return sample_crowd_placement(other, False, self._rng)
        return NO_PLACEMENT

    def sample_in_front(self, silhouette: np.ndarray, max_hidden: float) -> tuple[Placement, np.ndarray]:
        """A placement that hides at most `max_hidden` of the bool `silhouette` (h, w), and its mask M."""
        size = (silhouette.shape[0], silhouette.shape[1])
        for _ in range(MAX_ATTEMPTS):
            if (other := self._sample_other_image()) is not None:
                placement = sample_crowd_placement(other, True, self._rng)
                mask = warp_layer(compute_silhouette_alpha(self._labels[other], size), placement, size) >= OPAQUE
                if MIN_HIDDEN_FRACTION <= mask[silhouette].mean() <= max_hidden:
                    return placement, mask
        return NO_PLACEMENT, np.zeros_like(silhouette)

    def _sample_other_image(self) -> int | None:
        """A random image's index, or None if it shows the target's identity."""
        other = int(self._rng.integers(len(self._identity_labels)))
        return other if self._identity_labels[other] != self._identity else None
