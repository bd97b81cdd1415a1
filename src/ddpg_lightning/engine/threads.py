"""The threads that run a plan."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

from ddpg_lightning.cores import usable_cores
from ddpg_lightning.engine.kernels.compiling import compiled
from ddpg_lightning.engine.kernels.team import work


class Team:
    """A plan's threads. By default a second one takes only work whose result it cannot change."""

    def __init__(self, threads: int | None) -> None:
        # Studies, Ray and clusters' schedulers set that variable where each job has one core.
        wanted = threads or (1 if os.environ.get("OMP_NUM_THREADS") == "1" else 2)
        self.size, self.most_shares = min(wanted, usable_cores()), threads or 1
        self.pool = ThreadPoolExecutor(max(self.size - 1, 1), thread_name_prefix="fused")
        self.scratch = [torch.zeros(0)] * self.size
        self.work = compiled(work)

    def reserve(self, floats: int) -> None:
        self.scratch = [x if len(x) >= floats else torch.zeros(floats) for x in self.scratch]

    def run(self, tables: tuple[np.ndarray, ...], *numbers: int, wakes_helpers: bool) -> None:
        """Runs a plan on the team. It never waits for a thread that starts late."""
        arrays = *tables, np.zeros(len(tables[1]), np.int64)  # the last holds the counters
        threads = range(1, self.size if wakes_helpers else 1)
        helpers = [self.pool.submit(self.take_part, each, arrays, numbers) for each in threads]
        self.take_part(0, arrays, numbers)
        for helper in helpers:
            helper.cancel()

    def take_part(
        self, thread: int, arrays: tuple[np.ndarray, ...], numbers: tuple[int, ...]
    ) -> None:
        # A dead unit's moments decay into denormal numbers, on which many CPUs are very slow.
        was_flushing, scratch = sys.float_info.min * 0.5 == 0, self.scratch[thread]
        torch.set_flush_denormal(True)
        try:
            self.work(*(each.ctypes.data for each in arrays), *numbers, scratch.data_ptr(), thread)
        finally:
            torch.set_flush_denormal(was_flushing)
