"""Threads that work through one compiled call together.

A job is a series of phases, each cut into the same number of shares. Every thread runs the whole
job: in each phase it takes its own share, then any that nobody has begun, then waits for the rest.
So a thread that starts late, or never, holds nobody up. A share has its own work space, so the
result does not depend on which thread took it.
"""

import ctypes
import os
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic

from ddpg_lightning.agent.backends.fused.compiling import kernel
from ddpg_lightning.agent.backends.fused.simd import Integers

SPINS_BEFORE_YIELDING = 2000
yield_core = types.ExternalFunction(
    "SwitchToThread" if sys.platform == "win32" else "sched_yield", types.int32()
)


class Worker(NamedTuple):
    """One thread's place in a job."""

    counters: Integers  # the shares finished, then the last phase begun of each share
    shares: int
    own_share: int


def atomic(operation: str) -> Callable:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.atomic_rmw(operation, *arguments, "acq_rel")

    return lower


@intrinsic
def fetch_max(typing: Any, counter: Any, value: Any) -> Any:
    return types.int64(counter, types.int64), atomic("max")


@intrinsic
def fetch_add(typing: Any, counter: Any, value: Any) -> Any:
    return types.int64(counter, types.int64), atomic("add")


@intrinsic
def fetch(typing: Any, counter: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(arguments[0], "acquire", 8)

    return types.int64(counter), lower


@kernel
def first_share(worker: Worker, phase: int) -> int:
    """Claim a share of this phase, counted from 1. With none left, wait for its end: −1."""
    for offset in range(worker.shares):
        share = (worker.own_share + offset) % worker.shares
        if fetch_max(worker.counters + (1 + share), phase) < phase:
            return share
    spins = 0
    while fetch(worker.counters) < phase * worker.shares:
        spins += 1
        if spins > SPINS_BEFORE_YIELDING:
            yield_core()
    return -1


@kernel
def next_share(worker: Worker, phase: int) -> int:
    """Report a share finished, and claim another."""
    fetch_add(worker.counters, 1)
    return first_share(worker, phase)


@kernel
def part(count: int, share: int, shares: int) -> tuple[int, int]:
    """The start and stop of one share of `count` items."""
    return count * share // shares, count * (share + 1) // shares


def usable_cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def default_threads() -> int:
    """Studies, Ray and clusters' schedulers set that variable where each job has one core."""
    return 1 if os.environ.get("OMP_NUM_THREADS") == "1" else 2


def alone(job: Callable, *arguments: Any) -> None:
    """Run a job in one share, on this thread."""
    counters = (ctypes.c_int64 * 2)()
    job(Worker(ctypes.addressof(counters), 1, 0), *arguments)


class Team:
    def __init__(self, threads: int) -> None:
        self.helpers = min(threads, usable_cores()) - 1
        self.pool = ThreadPoolExecutor(max(self.helpers, 1), thread_name_prefix="fused")
        self.counters = np.zeros(1 + threads, dtype=np.int64)
        self.address = self.counters.ctypes.data

    def run(self, job: Callable, shares: int, wake_helpers: bool, *arguments: Any) -> None:
        """Run `job(worker, *arguments)` to its end."""
        self.counters.fill(0)
        count = min(shares, 1 + self.helpers * wake_helpers)
        workers = [Worker(self.address, shares, share) for share in range(count)]
        self.together([partial(job, worker, *arguments) for worker in workers], wake_helpers)

    def together(self, tasks: Sequence[Callable[[], None]], wake_helpers: bool = True) -> None:
        """Tasks that share nothing. This thread takes those that no helper has begun."""
        if not (wake_helpers and self.helpers):
            for task in tasks:
                task()
            return
        try:
            offered = [(task, self.pool.submit(task)) for task in tasks[1:]]
            tasks[0]()
            for task, offer in reversed(offered):
                if offer.cancel():
                    task()
            for _, offer in offered:
                if not offer.cancelled():
                    offer.result()
        except BaseException:
            # After a signal too, no helper may outlive the tensors whose addresses it holds.
            self.pool.shutdown(cancel_futures=True)
            self.pool = ThreadPoolExecutor(self.helpers, thread_name_prefix="fused")
            raise
