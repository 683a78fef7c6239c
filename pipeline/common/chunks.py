"""Long work in chunks of a fixed size, which are sharded across ranks and cached for an interrupted run.

A chunk's result depends on its items alone, so neither the number of ranks nor an interruption changes the data.
"""

import io
import itertools
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from bank.errors import InputError
from bank.storage.atomic import write_atomically
from doan.runtime.distributed import all_gather_bytes, get_rank, get_world_size

Arrays = Mapping[str, Any]  # of numbers or text


def map_in_chunks[T](
    process_chunk: Callable[[Iterator[T]], Arrays],
    items: Sequence[T],
    chunk_size: int,
    title: str,
    cache_directory: Path | None = None,
) -> Iterator[Arrays]:
    """Yield the result of `process_chunk` for each `chunk_size` items, in order and on every rank."""
    rank, world_size = get_rank(), get_world_size()
    with tqdm(desc=title, total=len(items), unit="image", leave=False, mininterval=2, delay=2, smoothing=0) as progress:

        def iterate_chunk(start: int) -> Iterator[T]:
            for item in items[start : start + chunk_size]:
                yield item
                progress.update()

        def compute_chunk(start: int) -> Arrays:
            if cache_directory is None:
                return process_chunk(iterate_chunk(start))
            return _load_or_compute(cache_directory / f"{start}.npz", lambda: process_chunk(iterate_chunk(start)))

        for starts in itertools.batched(range(0, len(items), chunk_size), world_size):
            if world_size == 1:
                yield compute_chunk(starts[0])
            else:
                own_result = _serialise(compute_chunk(starts[rank])) if rank < len(starts) else b""
                yield from map(_deserialise, all_gather_bytes(own_result)[: len(starts)])
            finished_count = min(starts[-1] + chunk_size, len(items))
            progress.update(finished_count - progress.n)


def drain_on_worker_ranks(results: Iterator[object]) -> bool:
    """Only rank 0 writes. On the other ranks, exhaust `results`, which computes their shards, and return True."""
    if get_rank() == 0:
        return False
    for _ in results:
        pass
    return True


def _load_or_compute(path: Path, compute: Callable[[], Arrays]) -> Arrays:
    if not path.exists():
        contents = _serialise(compute())
        with write_atomically(path) as temporary:
            temporary.write_bytes(contents)
    try:
        return _deserialise(path.read_bytes())
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: damaged. Delete it, and that chunk will be computed again.") from error


def _serialise(arrays: Arrays) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


def _deserialise(contents: bytes) -> Arrays:
    return dict(np.load(io.BytesIO(contents), allow_pickle=False))
