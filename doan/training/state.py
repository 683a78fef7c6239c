"""The state from which an interrupted training run resumes."""

import io
import pickle
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from bank.errors import InputError
from bank.storage.atomic import write_atomically


class TrainingState(NamedTuple):
    """It has no random state: each step's is a function of the seed and the step's number."""

    module: nn.Module
    optimiser: torch.optim.Optimizer
    scaler: torch.amp.GradScaler
    losses: Tensor  # (steps, terms), filled as the run proceeds

    def save(self, path: Path, step_count: int) -> None:
        state = {
            "module": self.module.state_dict(),
            "optimiser": self.optimiser.state_dict(),
            "scaler": self.scaler.state_dict(),
            "losses": self.losses[:step_count].clone(),
        }
        # Through a buffer, because torch.save reports a full disk as a RuntimeError with no errno.
        torch.save(state, buffer := io.BytesIO())
        with write_atomically(path) as temporary:
            temporary.write_bytes(buffer.getvalue())

    def load(self, path: Path) -> int:
        """Restore the saved state in place, and return its step count."""
        try:
            state = torch.load(path, map_location="cpu", weights_only=True)
        except (pickle.UnpicklingError, EOFError, OSError, RuntimeError) as error:
            raise InputError(f"{path}: damaged. Delete it, and training will start from the beginning.") from error
        self.module.load_state_dict(state["module"])
        self.optimiser.load_state_dict(state["optimiser"])
        self.scaler.load_state_dict(state["scaler"])
        step_count = len(state["losses"])
        self.losses[:step_count] = state["losses"]
        return step_count
