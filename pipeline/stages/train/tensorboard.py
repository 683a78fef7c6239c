"""Losses and validation scores for TensorBoard, while training runs."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from torch.utils.tensorboard import SummaryWriter

from pipeline.common import paths

LOG_DIRECTORY = paths.REPORTS / "tensorboard"  # no DVC output, since its files hold times and the host's name


def make_run_name(training_record: Mapping[str, Any], code_digest: str) -> str:
    """The DVC experiment's name or else the main settings, and a digest that separates all other differences."""
    settings = training_record["settings"]
    description = f"{settings['model']['backbone']}-lr{settings['lr']:g}-{settings['epochs']}ep-seed{settings['seed']}"
    name = re.sub(r"[^\w.-]+", "-", os.environ.get("DVC_EXP_NAME") or description)
    digest = hashlib.sha256(json.dumps([training_record, code_digest], sort_keys=True).encode()).hexdigest()
    return f"{name}-{digest[:6]}"


def log_to_tensorboard(
    epochs: Iterable[dict[str, float]],
    training_record: Mapping[str, Any],
    code_digest: str,
    restored_epoch_count: int,
    validate: Callable[[int], Mapping[str, float]],
) -> Iterator[dict[str, float]]:
    """Log and yield each epoch's losses. `validate(epoch)` gives the current model's scores, or none.

    The first `restored_epoch_count` epochs were logged by the run that is being resumed, and keep their entries.
    """
    first_step = restored_epoch_count + 1
    with SummaryWriter(LOG_DIRECTORY / make_run_name(training_record, code_digest), purge_step=first_step) as writer:
        settings_text = json.dumps(training_record, indent=2, sort_keys=True)
        writer.add_text("settings", "".join(f"    {line}\n" for line in settings_text.splitlines()), 0)
        for losses in epochs:
            epoch = int(losses["epoch"])
            if epoch >= first_step:
                for name in sorted(losses.keys() - {"epoch"}):
                    writer.add_scalar(f"loss/{name}", losses[name], epoch)
                for name, score in validate(epoch).items():
                    writer.add_scalar(f"validation/{name}", score, epoch)
                writer.flush()
            yield losses
