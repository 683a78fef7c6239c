"""Finding sequences that show the same video, whose people would otherwise count twice."""

import filecmp
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import combinations
from pathlib import Path

import numpy as np

from doan.images import read_image, resize

Frames = Mapping[int, Path]  # by frame number
PREVIEW_SIZE = (64, 64)
PREVIEW_TOLERANCE = 4  # grey levels in any cell: above the noise of recompression, below a person who has moved


def find_shared_videos(frames: Mapping[Path, Frames], probes: Mapping[Path, list[Path]]) -> Iterator[tuple[Path, Path]]:
    """Yield pairs of sequences that overlap. `probes` are each one's first and last annotated frames."""
    if len(frames) > 1:
        yield from _find_identical_files(frames, probes)
        yield from _find_recompressed_videos(frames)


def _find_identical_files(
    frames: Mapping[Path, Frames], probes: Mapping[Path, list[Path]]
) -> Iterator[tuple[Path, Path]]:
    """If two clips of a video overlap, one of them contains an end of the other."""
    by_size = defaultdict(list)
    for sequence, paths in frames.items():
        for path in filter(Path.is_file, paths.values()):
            by_size[path.stat().st_size].append((sequence, path))
    for sequence, probe_paths in probes.items():
        for probe in filter(Path.is_file, probe_paths):
            for other_sequence, path in by_size[probe.stat().st_size]:
                if other_sequence != sequence and filecmp.cmp(probe, path, shallow=False):
                    yield sequence, other_sequence


def _find_recompressed_videos(frames: Mapping[Path, Frames]) -> Iterator[tuple[Path, Path]]:
    """Compare three frames of the sequences that have the same length."""
    by_length = defaultdict(list)
    for sequence, paths in frames.items():
        by_length[len(paths)].append(sequence)
    for length, sequences in by_length.items():
        if len(sequences) < 2 or not length:
            continue
        previews = {}
        for sequence in sequences:
            paths_in_order = [path for _, path in sorted(frames[sequence].items())]
            images = (read_image(paths_in_order[length * quarter // 4]) for quarter in (1, 2, 3))
            previews[sequence] = np.array([resize(image, PREVIEW_SIZE) for image in images], np.int16)
        for first, second in combinations(sequences, 2):
            if np.abs(previews[first] - previews[second]).max() <= PREVIEW_TOLERANCE:
                yield first, second
