"""Counts a run's failed episodes, in training and in evaluation, against `env.max_failures`."""

import logging
from collections.abc import Callable, Sequence

from ddpg_lightning.errors import SimulatorError

log = logging.getLogger(__name__)


class Failures:
    def __init__(self, most: int) -> None:
        self.most = most
        self.annotate: Callable[[SimulatorError], None] = lambda error: None
        self.counts = {"training": 0, "evaluation": 0}

    def record(self, errors: Sequence[SimulatorError], kind: str) -> None:
        """Reports each, and raises the last if that is one too many."""
        for error in errors:
            self.annotate(error)
            self.counts[kind] += 1
            count = sum(self.counts.values())
            if count > self.most and error is errors[-1]:
                error.add_note(f"That is failure {count:,}, and env.max_failures is {self.most:,}.")
                raise error
            lines = [f"Failure {count:,}: {error}.", *getattr(error, "__notes__", [])]
            log.warning("%s", "\n".join(lines))
