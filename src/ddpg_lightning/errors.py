"""The ways in which a command ends early, each with its exit code."""

import contextlib
import importlib.util
from collections.abc import Iterator
from typing import Any


class InputError(ValueError):
    """The user's input is wrong. Exit code 2."""


class RunError(RuntimeError):
    """A run failed. Exit code 1."""


class UserCodeError(RunError):
    """The user's own code raised `__cause__`, whose traceback is worth showing."""


class SimulatorError(UserCodeError):
    """An episode failed: the environment raised, or gave what cannot be used."""

    journal: bytes | None = None  # of that episode, if a worker played it


class Diverged(RunError):
    """The networks' numbers stopped being finite. Resuming would only replay that."""


class Interrupted(BaseException):
    """A signal stopped the work. Exit code 128 + its number.

    Not an Exception, so that an environment's `except Exception` cannot swallow it.
    """

    def __init__(self, signal_number: int, message: str = "Stopped.") -> None:
        super().__init__(message)
        self.signal_number = signal_number


@contextlib.contextmanager
def closed_on_error(thing: Any) -> Iterator[None]:
    """Closes `thing` if the block raises, and otherwise leaves it open."""
    try:
        yield
    except BaseException:
        thing.close()
        raise


def install_command(extra: str) -> str:
    return f'pip install "ddpg-lightning[{extra}]"'


def require_extra(module: str, extra: str, purpose: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise InputError(f"{purpose} needs the '{extra}' extra: {install_command(extra)}")
