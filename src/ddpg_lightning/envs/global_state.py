"""What a simulator shares with the whole process: the global generators and the working folder."""

import contextlib
import os
import random
from collections.abc import Iterator
from typing import Any

import numpy as np


def seed_generators(seed: int) -> None:
    np.random.seed(seed % 2**32)  # noqa: NPY002
    random.seed(seed)


def generator_states() -> list[Any]:
    """Returns the states of NumPy's and Python's global generators, as plain values."""
    numpy_state: Any = np.random.get_state(legacy=False)  # noqa: NPY002
    inner = {name: np.asarray(value).tolist() for name, value in numpy_state["state"].items()}
    return [numpy_state | {"state": inner}, random.getstate()]


def restore_generators(states: list[Any]) -> None:
    np.random.set_state(states[0])  # noqa: NPY002
    random.setstate(states[1])


@contextlib.contextmanager
def generators_kept() -> Iterator[None]:
    states = generator_states()
    try:
        yield
    finally:
        restore_generators(states)


class WorkingFolder:
    """A simulator may move into a folder of its own. It is there inside this, and we are not."""

    def __init__(self) -> None:
        self.own: str | None = None

    def __enter__(self) -> None:
        self.home = os.getcwd()
        if self.own and os.path.isdir(self.own):
            os.chdir(self.own)

    def __exit__(self, *_: object) -> None:
        self.own = None
        with contextlib.suppress(FileNotFoundError):  # it may have deleted the folder that it is in
            if (here := os.getcwd()) == self.home:
                return
            self.own = here
        os.chdir(self.home)
