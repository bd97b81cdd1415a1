"""A replay that holds many transitions without hours of training first."""

import numpy as np
import psutil
import torch

from ddpg_lightning import Replay
from ddpg_lightning.experience.transitions import RowLayout

LANDER = RowLayout(observation_size=8, action_size=2)
CHUNK = 1000


class Prefilled(Replay):
    """Starts with `stored` random rows. It is named in a config, as any user's replay is."""

    def __init__(
        self, layout: RowLayout, capacity: int, rng: np.random.Generator, stored: int
    ) -> None:
        super().__init__(layout, capacity, rng)
        for _ in range(stored // CHUNK):
            self.add(torch.rand(CHUNK, layout.width) - 0.5)


def memory_as_it_fills(sizes: list[int]) -> list[float]:
    """At each size, the growth of resident memory over the bytes of the data held."""
    process, rows = psutil.Process(), torch.rand(CHUNK, LANDER.width)
    # The first use of torch's routines pages their code in, which is no cost of the replay.
    Replay(LANDER, CHUNK, np.random.default_rng(0)).add(rows)
    before = process.memory_info().rss
    replay, ratios = Replay(LANDER, max(sizes), np.random.default_rng(0)), []
    for size in sizes:
        while len(replay) < size:
            replay.add(rows)
        ratios.append((process.memory_info().rss - before) / (size * rows[0].nbytes))
    return ratios
