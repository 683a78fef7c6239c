"""Recognising a published benchmark, and comparing a copy with its published counts."""

import re
from collections import Counter
from typing import NamedTuple

from pipeline.datasets.records import Manifest

COUNT_TOLERANCE = 0.05  # counts within this fraction identify a benchmark, whatever its directory is called
TOTAL = "in all"


class Benchmark(NamedTuple):
    name: str
    directory_pattern: str  # a regular expression for the usual names of its directory
    layouts: tuple[str, ...]
    image_counts: dict[str, int]  # by split, or `TOTAL`


def _name_counts(train: int, query: int, gallery: int) -> dict[str, int]:
    return {"train": train, "query": query, "gallery": gallery}


BENCHMARKS = (
    Benchmark("Market-1501", "market", ("Market-1501",), _name_counts(12_936, 3_368, 15_913)),  # without identity -1
    Benchmark("Occluded-Duke", "occ.*duke", ("Occluded-Duke", "Market-1501"), _name_counts(15_618, 2_210, 17_661)),
    Benchmark("DukeMTMC-reID", "duke", ("Market-1501",), _name_counts(16_522, 2_228, 17_661)),
    Benchmark("MSMT17", "", ("MSMT17",), _name_counts(32_621, 11_659, 82_161)),
    Benchmark("P-DukeMTMC", "duke", ("P-DukeMTMC",), {TOTAL: 24_143}),
    Benchmark("LTCC", "ltcc", ("LTCC",), _name_counts(9_576, 493, 7_050)),
    Benchmark("Occluded-REID", "occ.*reid", ("Occluded-REID",), {"query": 1_000, "gallery": 1_000}),
    Benchmark("Partial-REID", "", ("Partial-REID",), {"query": 300, "gallery": 300}),
    Benchmark(
        "Partial-iLIDS", "ilids", ("Partial-iLIDS", "Partial-REID", "split directories"), {"query": 119, "gallery": 119}
    ),
)


def recognize_benchmark(manifest: Manifest) -> tuple[str, str]:
    """Return the benchmark's name and a sentence on its counts, or two empty strings for any other dataset."""
    counts = Counter(record.split for record in manifest.records)
    counts[TOTAL] = len(manifest.records)

    def compute_deviation(benchmark: Benchmark) -> float:
        return max(abs(counts[split] / count - 1) for split, count in benchmark.image_counts.items())

    candidates = [benchmark for benchmark in BENCHMARKS if manifest.layout in benchmark.layouts]
    directory_name = "/".join(manifest.root.parts[-2:])
    by_counts = sorted((c for c in candidates if compute_deviation(c) <= COUNT_TOLERANCE), key=compute_deviation)
    by_name = [c for c in candidates if re.search(c.directory_pattern, directory_name, re.IGNORECASE)]
    if manifest.layout == "Occluded-Duke":  # only its own lists give this layout
        by_name = candidates
    if not (by_counts or by_name):
        return "", ""
    benchmark = (by_counts or by_name)[0]
    differences = [
        f"{split} {counts[split]:,} against {count:,}"
        for split, count in benchmark.image_counts.items()
        if counts[split] != count
    ]
    if not differences:
        return benchmark.name, f"The counts are {benchmark.name}'s published ones"
    return benchmark.name, f"Unlike {benchmark.name} as published, so scores will not compare: {'; '.join(differences)}"
