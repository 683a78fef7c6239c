"""The time and memory of each command, on a set of Market-1501's size. DOAN_IMAGES gives another size."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.generated import BANK, IMAGES, LABELS, write_files
from benchmarks.timing import Figures
from pipeline.common import paths
from pipeline.project.demo.dataset import draw_dataset

DOAN, DVC = ((sys.executable, "-m", name) for name in ("pipeline", "dvc"))


def measure_stages() -> Figures:
    """Labels are imported and the tiny preset trains for one epoch, since other benchmarks time the models."""
    image_count = int(os.environ.get("DOAN_IMAGES", 13_000))
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        write_files(image_count)
        draw_dataset(Path("data/test"), 0, 8)
        overrides = [
            "parse.method=png",
            f"parse.labels={LABELS}",
            "parse.parts=8",
            "fuse.placements=16",
            "train.epochs=1",
        ]
        data = [f"--train={IMAGES.parent}", "--test=data/test", f"--bank={BANK}"]
        figures = {
            "init": _measure_command(*DOAN, "init", "--preset=tiny", *data, *(f"--set={each}" for each in overrides))
        }
        figures |= {stage: _measure_command(*DOAN, stage) for stage in ("ingest", "parse", "fuse", "blur")}
        written_bytes = sum(path.stat().st_size for path in paths.ARTIFACTS.glob("*.h5"))
        if image_count <= 20_000:
            figures |= {name: _measure_command(*DVC, "repro") for name in ("dvc repro", "dvc repro again")}
    return {"images": image_count, "written_gb": written_bytes / 1e9, **figures}


def _measure_command(*command: str) -> Figures:
    start = time.perf_counter()
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    # Started from a small process, since a child's peak memory begins at its parent's.
    script = "import resource as r, subprocess, sys; subprocess.run(sys.argv[1:], stdout=2, check=True)"
    script += "; print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    peak_kib = subprocess.check_output([sys.executable, "-c", script, *command], env=environment)
    return {"seconds": time.perf_counter() - start, "peak_gib": int(peak_kib) / 2**20}
