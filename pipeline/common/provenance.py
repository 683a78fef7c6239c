"""What a stage's outputs are computed from, and the directory in which an interrupted run keeps its work."""

import hashlib
import json
import shutil
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from pipeline.common.paths import PROGRESS

LIBRARIES = ("torch", "timm", "numpy", "transformers", "segment-anything", "ultralytics-opencv-headless")


@dataclass(frozen=True)
class Provenance:
    """Everything that determines the outputs of one run of `stage`."""

    stage: str
    params: Mapping[str, Any] = field(default_factory=dict)
    input_digests: Mapping[str, str] = field(default_factory=dict)
    code_digest: str = ""

    def compute_digest(self, *further_values: object) -> str:
        """Return 16 hexadecimal digits that identify this provenance together with some JSON values."""
        text = json.dumps([asdict(self), further_values], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]


def get_resume_directory(provenance: Provenance, *runtime_facts: object) -> Path:
    """The directory for the partial work of a run with this `provenance` and the installed library versions.

    `runtime_facts` are JSON values that the stage learns as it starts, such as the precision or the digest of its
    weights. The directory is no DVC output, because DVC deletes a stage's outputs before it runs the stage.
    """
    versions = [package.version for name in LIBRARIES for package in distributions(name=name)]
    return PROGRESS / provenance.stage / provenance.compute_digest(versions, runtime_facts)


def remove_resume_directories(stage: str) -> None:
    """Delete the partial work of every run of `stage`, abandoned runs included."""
    shutil.rmtree(PROGRESS / stage, ignore_errors=True)
