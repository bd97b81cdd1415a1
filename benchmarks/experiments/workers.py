"""What `env.workers` gains on a slow simulator, and what it costs in episodes."""

import time

import gymnasium
from experiments.sweeping import Variant
from experiments.tasks import TASKS

LEARNING = [
    Variant(str(n), TASKS["LunarLanderContinuous-v3"].path, [f"env.workers={n}"], range(seeds))
    for n, seeds in [(0, 10), (8, 5)]
]
SLOW_SETTINGS = [f"env.id={__name__}:SlowPendulum", "stop.max_steps=8000"]
SLOW = [Variant(str(n), None, [*SLOW_SETTINGS, f"env.workers={n}"], [0]) for n in (1, 8)]


class SlowPendulum(gymnasium.Wrapper):
    """Each step waits for 20 ms, as on a co-simulation."""

    def __init__(self) -> None:
        super().__init__(gymnasium.make("Pendulum-v1"))

    def step(self, action):
        time.sleep(0.02)
        return super().step(action)
