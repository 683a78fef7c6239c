"""Measuring time and memory."""

import math
import multiprocessing
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.utils.flop_counter import FlopCounterMode

from doan.runtime.hardware import Hardware
from doan.runtime.linear import linear

Work = Callable[[], object]
Figures = dict[str, Any]


def measure_seconds(work: Work) -> float:
    start_time = time.perf_counter()
    work()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - start_time


def compare_speeds(ours: Work, baseline: Work, item_count: int, round_count: int = 3, warm_up: int = 1) -> Figures:
    """The median rates and ratio of two ways to process `item_count` items. They alternate, to cancel drift."""
    rounds = [(measure_seconds(ours), measure_seconds(baseline)) for _ in range(warm_up + round_count)][warm_up:]
    our_seconds, baseline_seconds = (statistics.median(column) for column in zip(*rounds, strict=True))
    ratio = statistics.median(baseline_time / our_time for our_time, baseline_time in rounds)
    return describe_rates(item_count / our_seconds, item_count / baseline_seconds) | {"ratio": ratio}


def describe_rates(our_rate: float, baseline_rate: float) -> Figures:
    return {"ratio": our_rate / baseline_rate, "per_second": our_rate, "baseline_per_second": baseline_rate}


def measure_share_of_peak(work: Work, hardware: Hardware) -> float:
    """The time of as many operations as `work` has, in large bare matrix products, over the time of `work`."""
    with FlopCounterMode(display=False) as counter:
        work()
    side = 2048 if hardware.device.type == "cpu" else 4096
    matrix = torch.randn(side, side, dtype=hardware.dtype, device=hardware.device)
    equivalent_products = counter.get_total_flops() / (2 * side**3)
    product_count = math.ceil(equivalent_products)
    with torch.no_grad(), hardware.autocast():
        multiply = select_fastest_product(matrix, matrix)

    def run_bare_products() -> None:
        with torch.no_grad(), hardware.autocast():
            for _ in range(product_count):
                multiply(matrix, matrix)

    return compare_speeds(work, run_bare_products, 1, 3, 0)["ratio"] * equivalent_products / product_count


def select_fastest_product(x: Tensor, weight: Tensor) -> Callable[[Tensor, Tensor], Tensor]:
    """Whichever of torch's own matrix product and ours is faster on this machine."""

    def measure_best_time(multiply: Callable[[Tensor, Tensor], Tensor]) -> float:
        return min(measure_seconds(partial(multiply, x, weight)) for _ in range(3))

    return min((F.linear, linear), key=measure_best_time)


def measure_peak_gib(prepare: Callable[..., Work], *arguments: object) -> tuple[float, float]:
    """The memory that `prepare(*arguments)` holds, and the peak of its work above that, in a new process.

    With CUDA it is the device's memory, where retrieval's copy of the gallery counts as work. Without, it needs Linux.
    """
    return run_in_new_process(_measure_peak_gib, prepare, *arguments)


def run_in_new_process[T](function: Callable[..., T], *arguments: object) -> T:
    """The process has the C library's default allocator settings, and not those of the command line."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _measure_peak_gib(prepare: Callable[..., Work], *arguments: object) -> tuple[float, float]:
    initial_gib = _read_memory_gib("VmRSS")
    work = prepare(*arguments)
    if torch.cuda.is_available():
        held_bytes = torch.cuda.memory_allocated()
        work()
        return held_bytes / 2**30, (torch.cuda.max_memory_allocated() - held_bytes) / 2**30
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    prepared_gib = _read_memory_gib("VmRSS")
    work()
    return prepared_gib - initial_gib, _read_memory_gib("VmHWM") - prepared_gib


def _read_memory_gib(field: str) -> float:
    return int(Path("/proc/self/status").read_text().partition(f"{field}:")[2].split()[0]) / 2**20
