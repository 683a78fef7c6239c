"""Time a bank of 100,000 cut-outs: `python -m benchmarks.bank_reads`. It needs 9 GB of temporary space."""

import json
import statistics
import tempfile
import tracemalloc
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bank.reader import Bank
from bank.records import Occluder, Origin, Source
from bank.writer import write_bank
from benchmarks.timing import measure_seconds

CUTOUT_COUNT, READ_COUNT = 100_000, 50_000


def generate_occluders(rng: np.random.Generator) -> Iterator[Occluder]:
    """Noise in the shape of people, from 56 to 256 pixels tall, four to a photograph."""
    noise, origin = rng.integers(256, size=(256, 128, 4), dtype=np.uint8), Origin("noise", "none", {}, {})
    for number in range(CUTOUT_COUNT // 4):
        source = Source.from_image(f"{number:06}.jpg", noise[:8, :8, :3], origin)
        for height in rng.integers(56, 257, 4):
            yield Occluder(noise[:height, : height * 3 // 8], "person", 1.0, source)


def main() -> None:
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "bank.h5"
        write_bank(path, generate_occluders(rng), {})
        open_seconds = statistics.median(measure_seconds(lambda: Bank.open(path).close()) for _ in range(9))
        tracemalloc.start()
        bank = Bank.open(path)
        held_bytes = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        indices, offsets = rng.integers(CUTOUT_COUNT, size=READ_COUNT).tolist(), bank.cutouts.offsets.tolist()
        # The second pass has a warm page cache, as the raw reads do.
        first_pass_seconds, second_pass_seconds = (
            measure_seconds(lambda: sum(len(bank.cutouts[i]) for i in indices)) for _ in range(2)
        )
        with path.open("rb", buffering=0) as file:
            raw_seconds = measure_seconds(
                lambda: sum(file.seek(offsets[i]) + len(file.read(offsets[i + 1] - offsets[i])) for i in indices)
            )
        figures = {
            "file_gb": path.stat().st_size / 1e9,
            "open_ms": 1000 * open_seconds,
            "held_mb": held_bytes / 1e6,
            "cutouts_per_second": READ_COUNT / second_pass_seconds,
            "in_the_first_pass": READ_COUNT / first_pass_seconds,
            "share_of_bare_file_reads": raw_seconds / second_pass_seconds,
        }
        print(json.dumps({name: round(value, 2) for name, value in figures.items()}))


if __name__ == "__main__":
    main()
