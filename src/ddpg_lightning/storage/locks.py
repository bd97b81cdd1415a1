"""Keeps other processes out of a folder."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import filelock

from ddpg_lightning.errors import InputError


@contextlib.contextmanager
def locked(folder: Path, refusal: str) -> Iterator[None]:
    """Holds a lock, which the system releases however the process ends."""
    lock = filelock.FileLock(folder / ".lock", blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InputError(refusal) from None
    except OSError as error:
        raise InputError(f"cannot write in {folder}: {error.strerror}") from None
    try:
        yield
    finally:
        lock.release()
