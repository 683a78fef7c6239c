"""Training batches: a few images of each of several identities (P x K sampling)."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from torch import Tensor

from bank.errors import InputError
from doan.runtime.distributed import get_rank, get_world_size
from doan.training.config import TrainingConfig

SampleKey = tuple[int, int, int, int]  # image index, seed, step, position in the batch


class Batch(NamedTuple):
    images: Tensor  # the model's input: RGB uint8 (B, H, W, 3)
    clean: Tensor  # the same without occluders, blur and erasing: RGB uint8 (B, H, W, 3)
    labels: Tensor  # parts: uint8 (B, H/4, W/4), with 0 for background; see `doan.parts` for 128 and above
    identity_labels: Tensor  # int64 (B)


def group_by_identity(identity_labels: np.ndarray) -> list[np.ndarray]:
    """Return the image indices of each identity."""
    order = np.argsort(identity_labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(identity_labels[order])) + 1)


class IdentityBatches:
    """The sample keys of every batch of a run. Each epoch is a function of the seed and its number alone.

    An epoch shuffles each identity's images into groups of `batch_images`. Identities are sampled in proportion to
    their remaining groups, and wrap around when they have none left. With too few identities, a batch holds them all.
    """

    def __init__(self, identity_labels: np.ndarray, config: TrainingConfig) -> None:
        self.config = config
        self._image_indices = group_by_identity(identity_labels)
        image_counts = np.array([len(indices) for indices in self._image_indices])
        self._group_counts = np.ceil(image_counts / config.batch_images).astype(int)
        self._identities_per_batch = min(config.batch_people, len(image_counts))
        self.steps_per_epoch = int(self._group_counts.sum()) // self._identities_per_batch
        batch_size = self._identities_per_batch * config.batch_images
        if batch_size % get_world_size() or batch_size < 2 * get_world_size():
            raise InputError(
                f"{get_world_size()} processes cannot take equal shares of at least two from a batch of {batch_size} "
                "images. Change launch.processes, train.batch_people or train.batch_images."
            )

    def __len__(self) -> int:
        return self.config.epochs * self.steps_per_epoch

    def __iter__(self) -> Iterator[list[SampleKey]]:
        return self.iterate_from(0)

    def iterate_from(self, first_step: int) -> Iterator[list[SampleKey]]:
        """Yield this rank's shard of each batch, from `first_step` on."""
        for epoch in range(first_step // self.steps_per_epoch, self.config.epochs):
            for step, indices in enumerate(self.sample_epoch(epoch), start=epoch * self.steps_per_epoch):
                if step >= first_step:
                    keys = [(index, self.config.seed, step, position) for position, index in enumerate(indices)]
                    yield keys[get_rank() :: get_world_size()]

    def sample_epoch(self, epoch: int) -> Iterator[list[int]]:
        """Yield the image indices of each batch of `epoch`."""
        rng = np.random.default_rng([self.config.seed, epoch])
        shuffled = [rng.permutation(indices) for indices in self._image_indices]
        used_group_counts = np.zeros_like(self._group_counts)
        group_size = self.config.batch_images
        for _ in range(self.steps_per_epoch):
            weights = np.maximum(self._group_counts - used_group_counts, 1e-9)
            identities = rng.choice(len(shuffled), self._identities_per_batch, replace=False, p=weights / weights.sum())
            batch: list[int] = []
            for identity in identities:
                start = used_group_counts[identity] * group_size
                batch += shuffled[identity].take(range(start, start + group_size), mode="wrap").tolist()
            yield batch
            used_group_counts[identities] += 1
