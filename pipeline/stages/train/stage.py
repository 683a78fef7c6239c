"""Train DOAN on the prepared files."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path

import torch

from bank.errors import InputError, format_list
from doan.model.checkpoint import is_model_file, load_for_fine_tuning, save_model
from doan.model.network import DOAN
from doan.model.pretrained import load_backbone, read_normalisation
from doan.runtime.distributed import barrier, get_rank
from doan.runtime.hardware import Hardware
from doan.training.batches import IdentityBatches
from doan.training.calibration import calibrate_model
from doan.training.trainer import DivergenceError, Trainer
from pipeline.common import paths
from pipeline.common.chunks import drain_on_worker_ranks
from pipeline.common.provenance import Provenance, get_resume_directory, remove_resume_directories
from pipeline.common.tables import write_csv
from pipeline.formats.images import ImageSet
from pipeline.leaks.checks import TrainingFingerprints, check_bank
from pipeline.models.weights import fetch_weights
from pipeline.stages.train.extensions import build_criterion
from pipeline.stages.train.params import TrainParams
from pipeline.stages.train.samples import TrainingSamples
from pipeline.stages.train.tensorboard import log_to_tensorboard
from pipeline.stages.train.validation import score_validation_set


def run(
    params: TrainParams, bank: str, tests: Mapping[str, Path], provenance: Provenance, device: str, workers: int | None
) -> None:
    """Write the checkpoint and the losses. `tests` never affect the model: they only stop a run that they leak into."""
    samples = TrainingSamples(
        bank, params.model.size, params.augment, params.augmentations, params.model.visibility_head
    )
    if params.model.pixel_classifier and not samples.part_count:
        raise InputError(f"{paths.PARSING}: has no labels, and the pixel classifier needs them. Run `doan parse`.")
    hardware = Hardware.choose(device, params.precision)
    weights = fetch_weights(params.weights)
    fingerprints = _check_for_leaks(samples, weights.path, tests)

    identity_labels = samples.dataset.identity_labels
    model = _build_model(params, weights.path, samples.part_count, int(identity_labels.max()) + 1)
    criterion = build_criterion(params, model)
    batches = IdentityBatches(identity_labels, params)
    record = {"inputs": samples.digests, "settings": asdict(params) | {"weights": weights.describe()}}
    state_file = get_resume_directory(provenance, hardware.device.type, str(hardware.dtype), record) / "state.pt"
    trainer = Trainer(model, batches.steps_per_epoch, params, hardware, state_file, criterion)
    _print_summary(params, trainer, len(identity_labels))

    validation = ImageSet(paths.VALIDATION)

    def validate(epoch: int) -> dict[str, float]:
        validation_due = epoch % params.validate_every == 0 or epoch == params.epochs
        return score_validation_set(model, validation, hardware) if validation.queries and validation_due else {}

    restored_epoch_count = trainer.step // batches.steps_per_epoch
    epochs = trainer.run(samples.make_loader(batches.iterate_from(trainer.step), hardware.device, workers))
    try:
        if drain_on_worker_ranks(epochs):
            barrier()  # or this node's torchrun may time out on rank 0 while it calibrates
            return
        history = list(log_to_tensorboard(epochs, record, provenance.code_digest, restored_epoch_count, validate))
    except DivergenceError as error:
        if get_rank():  # a failure here would make torchrun stop rank 0 before it has saved
            return
        if not trainer.restore_state():
            raise
        save_model(model, paths.LAST_GOOD, record, fingerprints._asdict())
        raise InputError(f"{error} The model of step {trainer.step:,} is kept as {paths.LAST_GOOD}.") from error

    if params.model.calibrate:
        print("Calibrating the embeddings")
        try:
            calibrate_model(model, samples.dataset.images.__getitem__, identity_labels, hardware, params.seed)
        except (InputError, torch.OutOfMemoryError) as error:
            save_model(model, paths.LAST_GOOD, record, fingerprints._asdict())
            raise InputError(f"Calibration failed: {error} The model is kept as {paths.LAST_GOOD}.") from error
    save_model(model, paths.MODEL, record | {"losses": history}, fingerprints._asdict())
    write_csv(paths.LOSSES, history)
    remove_resume_directories("train")
    barrier()


def _check_for_leaks(samples: TrainingSamples, weights: Path, tests: Mapping[str, Path]) -> TrainingFingerprints:
    """Refuse test sets that share images with training, and return the fingerprints for the checkpoint."""
    fingerprints = TrainingFingerprints.from_training_data(samples.dataset, samples.list_pasted_sources())
    if is_model_file(weights):
        fingerprints = fingerprints.merge(TrainingFingerprints.from_checkpoint(weights))
    for name, path in tests.items():
        if path.exists():
            test = ImageSet(path)
            if samples.bank:
                check_bank(samples.bank, name, test)
            fingerprints.check_test_set(name, test)
    return fingerprints


def _build_model(params: TrainParams, weights: Path, part_count: int, identity_count: int) -> DOAN:
    torch.manual_seed(params.seed)
    if is_model_file(weights):
        return load_for_fine_tuning(weights, params.model, part_count, identity_count)
    mean, std = read_normalisation(params.model, weights)
    model = DOAN(replace(params.model, mean=mean, std=std), part_count, identity_count)
    unused_keys = load_backbone(model.backbone, weights)
    print(f"Loaded every weight of the backbone. Unused in the file: {len(unused_keys)}{format_list(unused_keys, 6)}")
    return model


def _print_summary(params: TrainParams, trainer: Trainer, image_count: int) -> None:
    data = f"{image_count:,} images of {trainer.model.identity_count:,} people"
    print(f"Training {params.model.backbone} on {data} ({trainer.hardware})")
    for kind, extensions in (("Loss", params.losses), ("Head", params.heads), ("Augmentation", params.augmentations)):
        for name, extension in extensions.items():
            print(f"{kind} {name}: {extension.target}")
    if trainer.step:
        print(f"Resuming from step {trainer.step:,} of {params.epochs * trainer.steps_per_epoch:,}")
