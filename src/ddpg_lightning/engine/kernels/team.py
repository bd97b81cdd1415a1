"""The compiled loop that a team of threads runs: blocks, then phases, tasks, updates and panels.

In each phase a thread takes its own task, then any that nobody has begun, then waits for the rest.
So a thread that starts late, or never, holds nobody up, and no result depends on who took a task.
"""

import sys
from typing import Any

from numba import types
from numba.extending import intrinsic

from ddpg_lightning.engine.kernels.compiling import kernel
from ddpg_lightning.engine.kernels.interpreter import FIELDS, Context, execute
from ddpg_lightning.engine.kernels.simd import WIDTH, Integers, as_integers

CALL_FIELDS = 8  # those of `program.Call`
SPINS_BEFORE_YIELDING = 2000
yield_core = types.ExternalFunction(
    "SwitchToThread" if sys.platform == "win32" else "sched_yield", types.int32()
)


def atomic(operation: str) -> Any:
    """An intrinsic that changes a counter, and gives its value from before."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.atomic_rmw(operation, *arguments, "acq_rel")

    return intrinsic(lambda typing, counter, value: (types.int64(counter, types.int64), lower))


fetch_max, fetch_add = atomic("max"), atomic("add")


def work(
    calls: Integers,
    tasks: Integers,  # where each task's calls begin
    phases: Integers,  # where each phase's tasks begin
    counters: Integers,  # the tasks finished, and then the last round in which each was begun
    phase_count: int,
    span: int,
    done: int,
    first_slot: int,
    updates: int,
    is_check: bool,
    scratch: int,
    thread: int,
) -> None:
    """Make the updates that follow the `done` ones. A task makes up to `span` of them at a time."""
    start = rounds = due = 0
    while start < updates:
        stop, rounds = min(updates, start + span - (done + start) % span), rounds + 1
        for phase in range(phase_count):
            size = phases[phase + 1] - phases[phase]
            for turn in range(size):
                task = phases[phase] + (thread + turn) % size
                if fetch_max(counters + (1 + task), rounds) < rounds:
                    for index in range(start, stop):
                        when = first_slot + index, done + index + 1
                        for call in range(tasks[task], tasks[task + 1]):
                            run_call(calls + call * CALL_FIELDS, scratch, *when, is_check)
                    fetch_add(counters, 1)
            due, spins = due + size, 0
            while fetch_add(counters, 0) < due:
                spins += 1
                if spins > SPINS_BEFORE_YIELDING:
                    yield_core()
        start = stop


@kernel
def run_call(call: Integers, scratch: int, slot: int, update: int, is_check: bool) -> None:
    lines, count, first, stop = as_integers(call[0]), call[1], call[2], call[3]
    scratch = call[5] or scratch
    if update % call[6] == call[7]:
        for sample in range(first, stop, WIDTH):
            rows, samples = scratch + sample // WIDTH * call[4], min(WIDTH, stop - sample)
            at = Context(scratch, rows, slot, update, sample, samples, sample > first, is_check)
            for index in range(count):
                execute(lines + index * FIELDS, at)
