"""Process-wide settings, which only the command line may change."""

import ctypes
import os
import platform
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_TRIM_THRESHOLD, _MMAP_MAX = -1, -4  # from glibc's malloc.h


def configure_process() -> None:
    """Turn off the libraries' analytics, and keep freed memory for reuse."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    if "TORCHELASTIC_RUN_ID" in os.environ and os.environ["RANK"] != "0":
        os.environ["TQDM_DISABLE"] = "1"
    if platform.libc_ver()[0] == "glibc":
        # glibc hands each large tensor back to the kernel when it is freed, and the next one is faulted in
        # page by page. On a CPU that takes over a third of a training step.
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_MAX, 0)
        libc.mallopt(_TRIM_THRESHOLD, -1)  # never


class _SignalReceived(BaseException):
    """Its argument is the signal's number."""


@contextmanager
def handle_stop_signals() -> Iterator[None]:
    """Make SIGINT and SIGTERM unwind the stack, so that the command removes its partial files."""

    def raise_exception(signal_number: int, _frame: object) -> None:
        raise _SignalReceived(signal_number)

    def resend_dropped_signal(unraisable: Any) -> None:
        # Python drops an exception that is raised in a finaliser, and h5py runs many.
        if isinstance(unraisable.exc_value, _SignalReceived):
            threading.Timer(0.02, signal.raise_signal, unraisable.exc_value.args).start()
        else:
            previous_hook(unraisable)

    signal_numbers = [each for each in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(each) != signal.SIG_IGN]
    previous_handlers = {number: signal.signal(number, raise_exception) for number in signal_numbers}
    previous_hook, sys.unraisablehook = sys.unraisablehook, resend_dropped_signal
    try:
        yield
    except _SignalReceived as received:
        print("\nStopped. Run the command again to resume.", file=sys.stderr)
        sys.exit(128 + received.args[0])
    finally:
        sys.unraisablehook = previous_hook
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
