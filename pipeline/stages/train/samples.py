"""Training samples, assembled from the prepared files."""

import os
from collections.abc import Iterable, Mapping

import cv2
import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from bank.errors import InputError
from bank.paste import Placement, paste
from bank.records import Source
from bank.storage.hdf5 import get_text
from doan.data.augment import Augmenter, Sample, mark_as_hidden
from doan.data.colour import relight
from doan.data.config import AugmentConfig
from doan.data.crowds import paste_in_front, restore_target
from doan.images import resize
from doan.training.batches import Batch, SampleKey
from pipeline.common import paths
from pipeline.formats import blur, occlusions, parsing
from pipeline.formats.images import ImageSet
from pipeline.stages.train.extensions import build_augmentations
from pipeline.stages.train.params import AugmentationParams

MAX_DEFAULT_WORKER_COUNT = 8


class TrainingSamples(Dataset[Batch]):
    """Maps the keys of a batch to the batch. Its randomness comes from the keys, whichever worker runs it."""

    def __init__(
        self,
        bank_path: str,
        size: tuple[int, int],
        config: AugmentConfig,
        augmentations: Mapping[str, AugmentationParams] | None = None,
        mark_hidden: bool = False,
    ) -> None:
        """With `mark_hidden`, an occluded part gets `HIDDEN_OFFSET` in place of becoming background."""
        self._arguments = (bank_path, size, config, augmentations, mark_hidden)
        self._mark_hidden = mark_hidden
        self.size = size
        self.config = config
        self.dataset = ImageSet(paths.DATASET)
        self.bank = occlusions.open_optional_bank(bank_path)
        parsing_file = parsing.FORMAT.open(paths.PARSING)
        blur_file = blur.FORMAT.open(paths.BLUR)
        occlusions_file = occlusions.FORMAT.open(paths.OCCLUSIONS)
        self.digests = {
            "parsing": get_text(parsing_file, "digest"),
            "blur": get_text(blur_file, "digest"),
            "occlusions": get_text(occlusions_file, "digest"),
            "dataset": self.dataset.digest,
            "bank": self.bank.digest if self.bank else "",
        }
        parsing.FORMAT.require_inputs(parsing_file, dataset=self.dataset.digest)
        blur.FORMAT.require_inputs(blur_file, dataset=self.dataset.digest)
        occlusions.FORMAT.require_inputs(occlusions_file, parsing=self.digests["parsing"], bank=self.digests["bank"])

        self.part_count = int(parsing_file.attrs["parts"])
        self._labels = parsing_file["labels"]
        self._fused_labels = occlusions_file["labels"]
        self._placements = occlusions_file["placements"][()]
        if config.pastes_crowds:
            if "crowd_placements" not in occlusions_file:
                raise InputError(f"{paths.OCCLUSIONS}: has no crowds. Set fuse.crowd_placements, and run `doan fuse`.")
            self._crowd_labels = occlusions_file["crowd_labels"]
            self._crowd_placements = occlusions_file["crowd_placements"][()]
            self._behind_placements = occlusions_file["behind_placements"][()]
        self._blur_variants = blur.BlurVariants(blur_file)
        self._augmenter = Augmenter(config, self.part_count, mark_hidden)
        self._user_augmentations = build_augmentations(augmentations or {})

    def __getitem__(self, keys: list[SampleKey]) -> Batch:
        pixels = np.empty((2, len(keys), *self.size, 3), np.uint8)  # the inputs, then the recovery targets
        labels = [
            self.make_sample(index, np.random.default_rng(seeds), pixels[:, position]).labels
            for position, (index, *seeds) in enumerate(keys)
        ]
        identity_labels = self.dataset.identity_labels[[key[0] for key in keys]].astype(np.int64)
        return Batch(*map(torch.from_numpy, (*pixels, np.stack(labels), identity_labels)))

    def make_sample(self, index: int, rng: np.random.Generator, output: np.ndarray | None = None) -> Sample:
        """In order: MotionBlur, a person behind, an occluder in front, `Augmenter`, the user's augmentations."""
        original = self.dataset.images[index]
        image = clean = resize(original, self.size)
        if rng.random() < self.config.blur:
            patch = self._blur_variants.get_patch(index, int(rng.integers(self._blur_variants.variant_count)))
            image = resize(patch.paste_onto(original), self.size)
        labels = self._labels[index]
        if self.config.crowd_behind and rng.random() < self.config.crowd_behind:
            _, placement = _sample_placement(self._behind_placements[index], rng)
            if placement is not None:
                image = restore_target(self._paste_person(image, placement), image, labels)
        image, fused_labels = self._paste_occluder(index, image, rng)
        if fused_labels is not None and self.config.aware_labels:
            occluded_labels = mark_as_hidden(labels) if self._mark_hidden else 0
            labels = np.where(fused_labels > 0, labels, occluded_labels)
        sample = self._augmenter(Sample(image, clean, labels), rng, output)
        for augmentation in self._user_augmentations:
            augmentation.apply(sample, rng)
        return sample

    def make_loader(
        self, batches: Iterable[list[SampleKey]], device: torch.device, worker_count: int | None
    ) -> Iterable[Batch]:
        """Load `batches` in worker processes. By default a CPU run has none, since the model needs its cores."""
        on_gpu = device.type == "cuda"
        if worker_count is None:
            worker_count = _count_default_gpu_workers() if on_gpu else 0
        return DataLoader(
            self,
            batch_size=None,
            sampler=batches,
            num_workers=worker_count,
            pin_memory=on_gpu,
            worker_init_fn=_disable_opencv_threads,
            multiprocessing_context="spawn" if worker_count else None,
        )

    def list_pasted_sources(self) -> list[Source]:
        """The photographs whose cut-outs can appear in a sample."""
        if not (self.bank and self.config.occlude):
            return []
        occluders = np.unique(self._placements["occluder"])
        source_indices = np.unique(self.bank.source_indices[occluders[occluders >= 0]])
        return [self.bank.sources[index] for index in source_indices]

    def _paste_occluder(
        self, index: int, image: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Paste a training person, a cut-out of the bank, or nothing. Returns the image and its fused labels if any."""
        if self.config.crowd and rng.random() < self.config.crowd:
            slot, placement = _sample_placement(self._crowd_placements[index], rng)
            if placement is not None:
                return self._paste_person(image, placement), self._crowd_labels[index, slot]
        slot, placement = _sample_placement(self._placements[index], rng)
        if rng.random() < self.config.occlude and self.bank and placement is not None:
            cutout = self.bank.cutouts[placement.occluder]
            image = paste(image, relight(cutout, image) if self.config.relight else cutout, placement)
            return image, self._fused_labels[index, slot]
        return image, None

    def _paste_person(self, image: np.ndarray, placement: Placement) -> np.ndarray:
        other = placement.occluder
        return paste_in_front(image, self.dataset.images[other], self._labels[other], placement)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        # HDF5 handles cannot be pickled, so a worker process opens the files itself.
        return type(self), self._arguments


def _sample_placement(placements: np.ndarray, rng: np.random.Generator) -> tuple[int, Placement | None]:
    """A random slot of one image's `placements` (P), and its placement unless it is empty."""
    slot = int(rng.integers(len(placements)))
    placement = Placement(*placements[slot].tolist())
    return slot, None if placement == occlusions.NO_PLACEMENT else placement


def _count_default_gpu_workers() -> int:
    core_count = len(os.sched_getaffinity(0))  # a scheduler may allow fewer cores than the machine has
    cores_per_rank = core_count // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    return min(MAX_DEFAULT_WORKER_COUNT, max(1, cores_per_rank))


def _disable_opencv_threads(_worker_id: int) -> None:
    cv2.setNumThreads(0)
