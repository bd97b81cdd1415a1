"""When updates fall due, and how many. It reads no budget and no clock."""

import math
from typing import Any

from ddpg_lightning.config.schema import UpdatesConfig

# Of `updates.per_episode`. With more, the critics learn the luck of each step by heart.
MOST_UPDATES_PER_STEP = 4


class Schedule:
    def __init__(self, updates: UpdatesConfig, warmup_steps: int, warmup_episodes: int | None):
        self.updates = updates
        self.warmup_steps, self.warmup_episodes = warmup_steps, warmup_episodes
        self.max_wait = updates.max_wait or math.inf
        self.extra_updates = 0.0  # earned by short episodes, or by logs
        # While this holds, short episodes neither end the warm-up nor earn extra updates.
        self.has_little_to_learn = False
        self.doubled_until = 0  # logs keep the critics from learning our own steps by heart
        self.extra_until = math.inf  # the last step at which a short episode earns them

    def next_pause(self, steps: int) -> float:
        """The step at which collecting stops for updates, unless the episode ends first."""
        every = self.updates.every_steps
        return min(steps + self.max_wait, (steps // every + 1) * every if every else math.inf)

    def begin_episode(self, episodes: int, steps: int) -> None:
        if (
            self.warmup_episodes
            and episodes >= self.warmup_episodes
            and not self.has_little_to_learn
        ):
            self.warmup_steps = min(self.warmup_steps, steps)

    def end_episode(self, steps: int, length: int) -> None:
        if steps <= self.doubled_until:
            self.extra_updates += length * self.updates.per_step
        if self.warmup_steps <= steps - length <= self.extra_until and not self.has_little_to_learn:
            least = min(self.updates.per_episode, MOST_UPDATES_PER_STEP * length)
            self.extra_updates += max(0, least - length * self.updates.per_step)

    def updates_earned(self, steps: int) -> int:
        return math.floor((steps - self.warmup_steps) * self.updates.per_step + self.extra_updates)

    def state_dict(self) -> dict[str, Any]:
        return {
            name: getattr(self, name) for name in ("warmup_steps", "extra_updates", "doubled_until")
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
