"""Atomic file output: a file is either complete or absent."""

import errno
import os
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bank.errors import InputError

DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path beside `path`, and rename it to `path` if the block succeeds."""
    prefix = f".{zlib.crc32(os.fsencode(path.name)):08x}-"
    temporary_path = path.with_name(f"{prefix}{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        for stale_path in path.parent.glob(f"{prefix}*.partial"):  # left by a killed writer
            stale_path.unlink(missing_ok=True)
        yield temporary_path
        with temporary_path.open("rb+") as written:
            os.fsync(written.fileno())
        temporary_path.replace(path)
    except (OSError, RuntimeError) as error:
        # After a failed write, h5py also fails to close the file, and its RuntimeError replaces the OSError.
        cause = error if isinstance(error, OSError) else error.__context__
        if not isinstance(cause, OSError) or cause.errno not in DISK_FULL_ERRNOS:
            raise
        reason = os.strerror(cause.errno).lower()
        raise InputError(f"{path}: not written ({reason}). Make room, and run this again.") from error
    finally:
        temporary_path.unlink(missing_ok=True)
