"""A replay that holds many transitions without hours of training first."""

import numpy as np
import psutil

from ddpg_lightning import Replay
from ddpg_lightning.experience.replay import Layout

LANDER, EPISODE = Layout(observation_size=8, action_size=2), 250


def fill(replay: Replay, steps: int) -> None:
    layout, uniform = replay.layout, np.random.default_rng(0).uniform
    while len(replay) < steps:
        seen = uniform(-0.5, 0.5, (EPISODE + 1, layout.observation_size))
        actions, rewards = uniform(-1, 1, (EPISODE, layout.action_size)), uniform(-1, 1, EPISODE)
        replay.add(seen[:-1], actions, rewards, seen[-1], terminated=True)


class Prefilled(Replay):
    """Starts with `stored` random steps. It is named in a config, as any user's replay is."""

    def __init__(
        self, layout: Layout, capacity: int, rng: np.random.Generator, stored: int
    ) -> None:
        super().__init__(layout, capacity, rng)
        fill(self, stored)


def memory_as_it_fills(sizes: list[int]) -> list[float]:
    """At each size, the growth of resident memory, in bytes for each step."""
    process = psutil.Process()
    # The first use of NumPy's routines pages their code in, which is no cost of the replay.
    fill(Replay(LANDER, EPISODE, np.random.default_rng(0)), EPISODE)
    before = process.memory_info().rss
    replay, bytes_per_step = Replay(LANDER, max(sizes), np.random.default_rng(0)), []
    for size in sizes:
        fill(replay, size)
        bytes_per_step.append((process.memory_info().rss - before) / size)
    return bytes_per_step
