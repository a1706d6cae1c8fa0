"""Files in the state directory, which nova-compute's user shares with the host worker."""

from __future__ import annotations

import errno
import fcntl
import json
import os
import re
import struct
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

LOCK_TIMEOUT_SECONDS = 120
LOCK_POLL_SECONDS = 0.01
# struct flock, for a write lock on the whole file.
WHOLE_FILE = struct.pack("hhqqi4x", fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)


def file_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9._-]", "_", name)


def make_directory(directory: Path) -> None:
    if not directory.is_dir():
        make_directory(directory.parent)
        with suppress(FileExistsError):
            directory.mkdir()
            directory.chmod(0o2770)


@contextmanager
def _temporary_beside(path: Path) -> Iterator[Path]:
    make_directory(path.parent)
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        yield temporary
    finally:
        temporary.unlink(missing_ok=True)


def _replace(temporary: Path, path: Path) -> None:
    temporary.replace(path)
    directory = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(directory)
    finally:
        os.close(directory)


def write_json(path: Path, value: Mapping[str, Any]) -> None:
    """Readers see the old file or the new one, and the new one survives a power cut."""
    with _temporary_beside(path) as temporary:
        with temporary.open("x") as file:
            os.fchmod(file.fileno(), 0o660)
            json.dump(value, file)
            file.flush()
            os.fsync(file.fileno())
        _replace(temporary, path)


def write_link(path: Path, target: str) -> None:
    with _temporary_beside(path) as temporary:
        temporary.symlink_to(target)
        _replace(temporary, path)


@contextmanager
def locked(path: Path) -> Iterator[float]:
    """Holds the lock, and gives the time at which the worker last acted under it.

    An open-file-description lock excludes this process's other threads too. It is polled, since a blocking call
    would stop every green thread.
    """
    if not path.exists():
        with _temporary_beside(path) as temporary, suppress(FileExistsError):
            temporary.touch()
            temporary.chmod(0o660)
            os.utime(temporary, (0, 0))
            os.link(temporary, path)
    descriptor = os.open(path, os.O_RDWR)
    try:
        deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
        while not _try_lock(descriptor):
            if time.monotonic() > deadline:
                raise TimeoutError(f"a step of a detach has held {path} for {LOCK_TIMEOUT_SECONDS} s: unmoor status")
            time.sleep(LOCK_POLL_SECONDS)
        yield os.fstat(descriptor).st_mtime
    finally:
        os.close(descriptor)


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, WHOLE_FILE)
    except OSError as error:
        if error.errno not in (errno.EAGAIN, errno.EACCES):
            raise
        return False
    return True
