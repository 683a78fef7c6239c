"""The training loop."""

import math
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from bank.errors import InputError
from doan.model.network import DOAN
from doan.runtime.distributed import average_across_ranks, get_rank, wrap_distributed
from doan.runtime.hardware import Hardware
from doan.training.batches import Batch
from doan.training.config import TrainingConfig
from doan.training.criterion import Criterion
from doan.training.optimiser import build_optimiser, compute_learning_rate, set_learning_rate
from doan.training.state import TrainingState

# Reading a loss synchronises with a GPU, so there the losses are checked only once in this many steps.
GPU_CHECK_INTERVAL_STEPS = 50
# The state is saved every 30 seconds, or less often if saving would take over 2% of the run.
SAVE_INTERVAL_SECONDS = 30
MAX_SAVE_TIME_SHARE = 0.02


class DivergenceError(InputError):
    """A loss or a weight is no longer finite."""

    def __init__(self, step: int, cause: str) -> None:
        super().__init__(f"Training diverged at step {step:,}: {cause}. Lower train.lr, or train in fp32.")


class Objective(nn.Module):
    """A model and its criterion as one module, so that the gradients of both are averaged across ranks."""

    def __init__(self, model: DOAN, criterion: Criterion, hardware: Hardware, compile_model: bool) -> None:
        super().__init__()
        self.model = model
        self.criterion = criterion
        self.hardware = hardware
        self._run_model = torch.compile(model.forward, dynamic=False) if compile_model else model.forward

    def forward(self, batch: Batch) -> Tensor:
        """Return the weighted loss terms, in the order of `criterion.names`."""
        with self.hardware.autocast():
            outputs = self._run_model(batch.images)
        terms = self.criterion(outputs, batch, self.model.normalise(batch.clean))
        return torch.stack(list(terms.values()))


class Trainer:
    """Trains `model` in place. With a `state_file`, it saves its state there, and resumes from a saved state."""

    def __init__(
        self,
        model: DOAN,
        steps_per_epoch: int,
        config: TrainingConfig,
        hardware: Hardware,
        state_file: Path | None = None,
        criterion: Criterion | None = None,
    ) -> None:
        self.model = model
        self.steps_per_epoch = steps_per_epoch
        self.config = config
        self.hardware = hardware
        self.criterion = criterion or Criterion(config)
        self.step = 0
        self._step_count = config.epochs * steps_per_epoch
        self._checked_step = 0

        objective = Objective(model, self.criterion, hardware, config.compile).to(hardware.device).train()
        model.backbone.freeze(config.frozen)
        model.backbone.optimize_for_device(hardware)
        self._objective = wrap_distributed(objective, hardware.device)
        scaled = hardware.dtype == torch.float16
        self._optimiser = build_optimiser(model, self.criterion, config, scaled)
        self._scaler = torch.amp.GradScaler(hardware.device.type, enabled=scaled)
        self._losses = torch.zeros(self._step_count, len(self.criterion.names), device=hardware.device)

        self._state = TrainingState(objective, self._optimiser, self._scaler, self._losses)
        self._state_file = state_file
        self.restore_state()
        self._next_save_time = time.monotonic() + SAVE_INTERVAL_SECONDS

    def run(self, batches: Iterable[Batch]) -> Iterator[dict[str, float]]:
        """Train on `batches`, which start at `self.step`. Yields each epoch's mean losses, restored epochs first."""
        for epoch in range(1, self.step // self.steps_per_epoch + 1):
            yield self._get_epoch_losses(epoch)
        on_cpu = self.hardware.device.type == "cpu"
        with tqdm(batches, "train", self._step_count, unit="step", mininterval=2, initial=self.step) as progress:
            for batch in progress:
                self.take_step(batch)
                epoch_ended = self.step % self.steps_per_epoch == 0
                check_due = on_cpu or self.step % GPU_CHECK_INTERVAL_STEPS == 0
                if epoch_ended or check_due:
                    self._check_losses()
                    self._save_state_if_due()
                if epoch_ended:
                    epoch = self.step // self.steps_per_epoch
                    losses = self._get_epoch_losses(epoch)
                    progress.set_postfix_str(f"epoch {epoch}/{self.config.epochs}, loss {losses['total']:.3f}", False)
                    yield losses
        if not self._has_finite_weights():
            raise DivergenceError(self.step, "the weights are not finite")

    def take_step(self, batch: Batch) -> None:
        """One update. It never waits for the device, except in fp16's scaler and in synchronised batch norms."""
        seeds = np.random.SeedSequence([self.config.seed, self.step, get_rank()])
        torch.manual_seed(int(seeds.generate_state(1)[0]))
        batch = Batch(*(tensor.to(self.hardware.device, non_blocking=True) for tensor in batch))
        set_learning_rate(self._optimiser, compute_learning_rate(self.step, self.steps_per_epoch, self.config))
        self._optimiser.zero_grad()
        losses = self._objective(batch)
        self._scaler.scale(losses.sum()).backward()
        self._scaler.step(self._optimiser)
        self._scaler.update()
        self._losses[self.step] = losses.detach()
        self.step += 1

    def restore_state(self) -> bool:
        """Return to the saved state, and say whether there was one."""
        if not (self._state_file and self._state_file.exists()):
            return False
        self.step = self._checked_step = self._state.load(self._state_file)
        return True

    def _check_losses(self) -> None:
        unchecked = slice(self._checked_step, self.step)
        self._losses[unchecked] = average_across_ranks(self._losses[unchecked])
        for step, losses in enumerate(self._losses[unchecked].tolist(), start=self._checked_step + 1):
            terms = zip(self.criterion.names, losses, strict=True)
            if diverged := [name for name, loss in terms if not math.isfinite(loss)]:
                raise DivergenceError(step, f"the loss is not finite ({', '.join(diverged)})")
        self._checked_step = self.step

    def _save_state_if_due(self) -> None:
        start_time = time.monotonic()
        save_due = self.step == self.steps_per_epoch or start_time >= self._next_save_time
        if not save_due or self.step == self._step_count:
            return
        # Weights that are not finite are never saved. The next step's losses report them.
        if self._state_file and get_rank() == 0 and self._has_finite_weights():
            self._state.save(self._state_file, self.step)
        duration = time.monotonic() - start_time
        self._next_save_time = start_time + max(SAVE_INTERVAL_SECONDS, duration / MAX_SAVE_TIME_SHARE)

    def _has_finite_weights(self) -> bool:
        return bool(torch.stack([tensor.isfinite().all() for tensor in self.model.state_dict().values()]).all())

    def _get_epoch_losses(self, epoch: int) -> dict[str, float]:
        means = self._losses.unflatten(0, (-1, self.steps_per_epoch))[epoch - 1].mean(0).tolist()
        return {"epoch": epoch, "total": sum(means), **dict(zip(self.criterion.names, means, strict=True))}
