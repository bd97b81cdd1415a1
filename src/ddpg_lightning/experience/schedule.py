"""When updates fall due, and how many. It reads no budget and no clock."""

import math
from typing import Any

from ddpg_lightning.config.schema import UpdatesConfig
from ddpg_lightning.experience.recipe import Hyperparameters

# Of `updates.per_episode`. With more, the critics learn the luck of each step by heart.
MOST_UPDATES_PER_STEP = 4
# Before the first episode: one update for each logged step, within these.
FEWEST_ON_LOGS, MOST_ON_LOGS = 2000, 10_000
MOST_STEPS_DOUBLED = 60_000


class UpdateSchedule:
    def __init__(self, updates: UpdatesConfig, values: Hyperparameters) -> None:
        self.per_step, self.per_episode = values.updates_per_step, values.updates_per_episode
        self.every_steps = updates.every_steps
        self.warmup_steps = values.warmup_steps
        self.max_wait = updates.max_wait or math.inf
        self.extra_updates = 0.0  # earned by short episodes, or by logs
        self.doubled_until = 0  # logs keep the critics from learning our own steps by heart
        self.follow(values)

    def follow(self, values: Hyperparameters) -> None:
        """Take the values that may change from one round to the next."""
        episodes, until = values.warmup_episodes, values.extra_updates_until
        self.warmup_episodes = episodes or math.inf
        self.extra_until = math.inf if until is None else until

    def add_logs(self, steps: int) -> None:
        self.warmup_steps, self.doubled_until = 0, min(2 * steps, MOST_STEPS_DOUBLED)
        self.extra_updates += min(max(steps, FEWEST_ON_LOGS), MOST_ON_LOGS)

    def next_pause(self, steps: int) -> float:
        """The step at which collecting stops for updates, unless the episode ends first."""
        every = self.every_steps
        return min(steps + self.max_wait, (steps // every + 1) * every if every else math.inf)

    def begin_episode(self, episodes: int, steps: int) -> None:
        if episodes >= self.warmup_episodes:
            self.warmup_steps = min(self.warmup_steps, steps)

    def end_episode(self, steps: int, length: int) -> None:
        if steps <= self.doubled_until:
            self.extra_updates += length * self.per_step
        if self.warmup_steps <= steps - length < self.extra_until:
            least = min(self.per_episode, MOST_UPDATES_PER_STEP * length)
            self.extra_updates += max(0, least - length * self.per_step)

    def updates_earned(self, steps: int) -> int:
        return math.floor((steps - self.warmup_steps) * self.per_step + self.extra_updates)

    def state_dict(self) -> dict[str, Any]:
        return {
            name: getattr(self, name) for name in ("warmup_steps", "extra_updates", "doubled_until")
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
