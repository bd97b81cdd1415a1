"""Checks on a file that a command is asked to write, made before any work."""

import os
from collections.abc import Sequence
from pathlib import Path

from ddpg_lightning.errors import InputError
from ddpg_lightning.storage.outputs import refuse_foreign


def check_output(path: Path, argument: str, kinds: Sequence[str]) -> str:
    """Makes its folder, and returns its kind, such as `csv`."""
    kind = path.suffix.lower().removeprefix(".")
    if kind not in kinds:
        raise InputError(f"{argument} must end in .{' or .'.join(kinds)}; got '{path}'")
    if os.path.isdir(path):
        raise InputError(f"{argument}: {path} is a folder")
    refuse_foreign(path, f"{argument} names a file to write: choose another name")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{argument}: cannot make {path.parent}: {error.strerror}") from None
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"{argument}: cannot write in {path.parent}")
    return kind
