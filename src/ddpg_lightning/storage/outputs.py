"""Keeps commands from overwriting a file that they did not write, or that was edited since."""

import contextlib
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from ddpg_lightning.errors import InputError

# Beside the outputs, so that it moves with them. A line holds a SHA-256 and a file's name.
LEDGER_NAME = ".ddpg-lightning-outputs"


@contextlib.contextmanager
def own_outputs(*paths: Path, remedy: str = "Choose another name") -> Iterator[None]:
    """Refuses other people's files before the block, and records what it wrote after it."""
    for path in paths:
        refuse_foreign(path, remedy)
    try:
        yield
    finally:
        record_outputs(*paths)


def refuse_foreign(path: Path, remedy: str = "Choose another name") -> None:
    if path.is_file() and path.stat().st_size and ledger_line(path) not in read_ledger(path.parent):
        raise InputError(
            f"{path} exists, and was edited or not written by ddpg-lightning, so it is not "
            f"overwritten. {remedy}, or move or delete that file."
        )


def record_outputs(*paths: Path) -> None:
    for path in filter(Path.is_file, paths):
        if (line := ledger_line(path)) not in read_ledger(path.parent):
            # Appended, since several commands may write to one folder at once.
            with path.with_name(LEDGER_NAME).open("ab") as ledger:
                ledger.write(line)


def is_recorded(path: Path) -> bool:
    """Whether the ledger knows of a file by this name, whatever it held."""
    return os.fsencode(f"  {path.name}\n") in read_ledger(path.parent)


def ledger_line(path: Path) -> bytes:
    with path.open("rb") as file:
        return os.fsencode(f"{hashlib.file_digest(file, 'sha256').hexdigest()}  {path.name}\n")


def read_ledger(folder: Path) -> bytes:
    ledger = folder / LEDGER_NAME
    return ledger.read_bytes() if ledger.exists() else b""
