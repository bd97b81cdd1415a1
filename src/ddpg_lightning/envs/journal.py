"""A worker's record of the episode under way, which outlasts a crash and can be played again.

It is JSON lines: a heading, then each action, written before the step that takes it.
"""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ddpg_lightning.envs.spaces.actions import flat_numbers
from ddpg_lightning.errors import InputError
from ddpg_lightning.versions import VERSIONS, refuse_newer


class Heading(NamedTuple):
    role: str  # of the instance: training, evaluation or baseline
    episode: str  # its name in a message
    seed: int


class Journal:
    def __init__(self, path: str) -> None:
        self.file = open(path, "ab", buffering=0)  # noqa: SIM115

    def clear(self) -> None:
        self.file.truncate(0)

    def begin(self, heading: Heading) -> None:
        self.clear()
        self.write({"version": VERSIONS["journal"], **heading._asdict()})

    def add(self, action: Any) -> None:
        is_nested = isinstance(action, dict | tuple)
        self.write((flat_numbers(action) if is_nested else np.asarray(action)).tolist())

    def write(self, line: Any) -> None:
        self.file.write(json.dumps(line).encode() + b"\n")


def read_journal(content: bytes, source: object = "the journal") -> tuple[Heading, list[Any]]:
    try:
        first, *actions = (json.loads(line) for line in content.splitlines() if line.strip())
        heading = Heading(str(first["role"]), str(first["episode"]), int(first["seed"]))
    except (LookupError, TypeError, ValueError):
        raise InputError(f"{source} is damaged, or is not the record of an episode") from None
    refuse_newer("journal", first.get("version"), source)
    return heading, actions


def open_journal(path: Path) -> tuple[Heading, list[Any]]:
    try:
        return read_journal(path.read_bytes(), path)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def place_of(steps: int, episode: str, seed: int) -> str:
    moment = f"step {steps:,}" if steps else "the reset"
    return f"at {moment} of {with_seed(episode, seed)}"


def with_seed(episode: str, seed: int) -> str:
    return episode if episode.endswith(f"seed {seed}") else f"{episode} (seed {seed})"
