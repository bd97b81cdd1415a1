"""Charges each moment of a run to one part of the trainer."""

import collections
import contextlib
import time
from collections.abc import Callable, Iterator
from unittest import mock

from ddpg_lightning.agent.module import DDPGAgent
from ddpg_lightning.envs.simulator import Simulator
from ddpg_lightning.experience.dataset import ExperienceDataset
from ddpg_lightning.experience.sampler import Sampler

PARTS = {
    "environment": [(Simulator, "step"), (Simulator, "reset")],
    "acting": [(ExperienceDataset, "collect")],
    "sampling": [(Sampler, "block")],
    "targets and updates": [(DDPGAgent, "training_step")],
}
THE_REST = "Lightning and callbacks"


class Stopwatch:
    def __init__(self) -> None:
        self.seconds = collections.Counter(dict.fromkeys([*PARTS, THE_REST], 0.0))
        self.part, self.since = THE_REST, time.perf_counter()
        self.readings: list[tuple[int, collections.Counter]] = []

    def switch(self, part: str) -> str:
        now, before = time.perf_counter(), self.part
        self.seconds[before] += now - self.since
        self.part, self.since = part, now
        return before

    def timed(self, part: str, function: Callable) -> Callable:
        def call(*arguments, **keywords):
            caller = self.switch(part)
            result = function(*arguments, **keywords)
            self.switch(caller)
            return result

        return call

    def read(self, steps: int) -> None:
        self.switch(self.part)
        self.readings.append((steps, self.seconds.copy()))

    def per_step(self) -> dict[str, float]:
        """Between the first reading and the last."""
        (first_steps, first), (last_steps, last) = self.readings[0], self.readings[-1]
        return {part: (last[part] - first[part]) / (last_steps - first_steps) for part in last}


@contextlib.contextmanager
def timed_parts() -> Iterator[Stopwatch]:
    """A stopwatch that is read at the end of each epoch after the warm-up."""
    stopwatch, end_epoch = Stopwatch(), DDPGAgent.on_train_epoch_end

    def read_and_end_epoch(agent: DDPGAgent) -> None:
        if agent.updates:
            stopwatch.read(agent.updates)
        else:
            stopwatch.readings.clear()
        end_epoch(agent)

    with contextlib.ExitStack() as undo:
        undo.enter_context(mock.patch.object(DDPGAgent, "on_train_epoch_end", read_and_end_epoch))
        for part, methods in PARTS.items():
            for owner, name in methods:
                timed = stopwatch.timed(part, getattr(owner, name))
                undo.enter_context(mock.patch.object(owner, name, timed))
        yield stopwatch
