"""A run's budgets and its clock. They decide when it ends, and nothing else."""

import math
import time

from ddpg_lightning.config.schema import StopConfig

DEFAULT_MINUTES = 60
# Ordinary episodes end within this, so a run that is given more budget later matches a longer one.
OVERRUN_STEPS = 2000


class Budget:
    def __init__(self, config: StopConfig) -> None:
        any_set = config.max_episodes or config.max_steps or config.max_minutes
        self.max_episodes = config.max_episodes or math.inf
        self.max_steps = config.max_steps or math.inf
        self.max_seconds = 60 * ((config.max_minutes or math.inf) if any_set else DEFAULT_MINUTES)
        self.earlier_seconds = 0.0  # of the run that this one resumes
        self.started: float | None = None

    def start_clock(self) -> None:
        if self.started is None:
            self.started = time.perf_counter()

    @property
    def seconds(self) -> float:
        running = 0.0 if self.started is None else time.perf_counter() - self.started
        return self.earlier_seconds + running

    def is_out_of_time(self, by: float = 0.0) -> bool:
        return self.seconds >= self.max_seconds + by

    def spent(self, episodes: int, steps: int) -> str | None:
        """The name of the budget that is used up, if any."""
        if episodes >= self.max_episodes:
            return "max_episodes"
        if steps >= self.max_steps:
            return "max_steps"
        return "max_minutes" if self.is_out_of_time() else None

    def share_used(self, episodes: int, steps: int) -> float:
        shares = (
            episodes / self.max_episodes,
            steps / self.max_steps,
            self.seconds / self.max_seconds,
        )
        return min(1.0, max(shares))
