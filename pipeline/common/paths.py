"""The paths in a project. `dvc.yaml` names the same paths."""

from pathlib import Path

DATA = Path("data")
ARTIFACTS = Path("artifacts")
REPORTS = Path("reports")

DATASET = ARTIFACTS / "dataset.h5"
VALIDATION = ARTIFACTS / "validation.h5"
ALSO_TRAIN = ARTIFACTS / "also-train"
TESTS = ARTIFACTS / "tests"
BANK = ARTIFACTS / "bank.h5"
SHARED_BANK = DATA / "bank.h5"  # where a project with no photographs expects one
PARSING = ARTIFACTS / "parsing.h5"
OCCLUSIONS = ARTIFACTS / "occlusions.h5"
BLUR = ARTIFACTS / "blur.h5"
MODEL = ARTIFACTS / "model.safetensors"
LAST_GOOD = ARTIFACTS / "last-good.safetensors"  # of a run that diverged
PROGRESS = ARTIFACTS / ".progress"
PROVENANCE = ARTIFACTS / "provenance"
EXTENSIONS = ARTIFACTS / "extensions"  # the digest of the user's own modules
LOSSES = REPORTS / "losses.csv"
METRICS = REPORTS / "metrics.json"
# DVC has no optional dependencies, so a path parameter that is not in use names this file.
NOTHING = ARTIFACTS / "nothing"


def get_test_set_path(name: str) -> Path:
    return TESTS / f"{name}.h5"
