"""What the runner passes to a stage's `entry.run`, which chooses the stage's arguments from it."""

from dataclasses import dataclass

from pipeline.common.provenance import Provenance
from pipeline.config.file import Params
from pipeline.execution.definitions import Stage


@dataclass(frozen=True)
class Invocation:
    stage: Stage
    params: Params
    provenance: Provenance
    device: str
    worker_count: int | None
