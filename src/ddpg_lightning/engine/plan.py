"""Arranges the programs of a whole block as phases of tasks, and runs them on a team of threads."""

import itertools
import os
import sys
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np
import torch

from ddpg_lightning.cores import usable_cores
from ddpg_lightning.engine.adam import Adam
from ddpg_lightning.engine.eager import SLOTS
from ddpg_lightning.engine.graph import Buffer, Instruction, Operand
from ddpg_lightning.engine.kernels import codes
from ddpg_lightning.engine.kernels.compiling import compiled
from ddpg_lightning.engine.kernels.team import work
from ddpg_lightning.engine.program import Call, Program, aligned

# Work is counted in multiplications. A share of less than the first loses more in moving weights
# between cores than it gains, and a block of less than the second in meeting the other thread.
LEAST_SHARE, LEAST_THREADED_BLOCK = 24_000_000, 20_000_000
MOST_NUMBERS_COPIED = 2**23
SMALLEST = sys.float_info.min


class Team:
    """With no count given, a second thread takes only work that it leaves bit for bit."""

    def __init__(self, threads: int | None) -> None:
        # Studies, Ray and clusters' schedulers set that variable where each job has one core.
        wanted = threads or (1 if os.environ.get("OMP_NUM_THREADS") == "1" else 2)
        self.size, self.most_shares = min(wanted, usable_cores()), threads or 1
        self.pool = ThreadPoolExecutor(max(self.size - 1, 1), thread_name_prefix="fused")
        self.scratch = [aligned(0)] * self.size
        self.work = compiled(work)

    def reserve(self, size: int) -> None:
        self.scratch = [each if len(each) >= size else aligned(size) for each in self.scratch]


@dataclass(eq=False)
class Routine:
    """One function of a step, as independent parts. It runs where update % period == offset."""

    parts: list[list[Instruction]]
    batch_size: int
    period: int
    offset: int = 0
    adam: Adam | None = None
    reads: dict[int, Buffer] = field(init=False)  # by address
    writes: dict[int, Buffer] = field(init=False)

    def __post_init__(self) -> None:
        lines = list(itertools.chain(*self.parts))
        self.reads, self.writes = (
            {x.buffer.tensor.data_ptr(): x.buffer for x in operands if x.buffer.tensor is not None}
            for operands in ([x for line in lines for x in line.operands], [x.out for x in lines])
        )
        products = (x for x in lines if x.code in (codes.LINEAR, codes.WEIGHT_GRADIENT))
        self.work = self.batch_size * sum(x.count * x.operands[1].length for x in products)


class Plan:
    """Each step is a list of routines. The result is as if the steps ran in turn, update by update.

    Within a block the critics never read the actor. So each can make all of its updates alone,
    which keeps it in the cache and lets threads share the work. It leaves a copy of its weights for
    each of the actor's turns. The same goes for any steps that read only earlier ones.
    """

    def __init__(
        self,
        steps: Sequence[Sequence[Routine]],
        team: Team,
        block_size: int = 1,
        last: Routine | None = None,
    ) -> None:
        self.team, self.programs = team, []
        self.adams = [[each.adam for each in step if each.adam] for step in steps if step[0].adam]
        reads, writes = (
            [set().union(*(getattr(x, side) for x in step)) for step in steps]
            for side in ("reads", "writes")
        )
        shares = [
            max(1, min(team.most_shares, step[0].work // LEAST_SHARE) // len(step[0].parts))
            for step in steps
        ]
        later = [range(index + 1, len(steps)) for index in range(len(steps))]
        watched = {
            address: buffer
            for index, step in enumerate(steps)
            for address, buffer in step[0].writes.items()
            if not buffer.slot_stride
            and any(address in reads[j] and steps[j][0].period % block_size for j in later[index])
        }
        is_forward = not any(reads[i] & writes[j] for i in range(len(steps)) for j in later[i])
        fits = (
            sum(each.size for each in watched.values()) * min(block_size, SLOTS)
            <= MOST_NUMBERS_COPIED
        )
        self.span = block_size if is_forward and fits and max(shares, default=1) == 1 else 1
        self.copies = {
            address: Buffer(x.size, False, x.tensor.repeat(SLOTS, 1), x.size)
            for address, x in watched.items()
            if self.span > 1
        }
        depths, phases = [0] * len(steps), defaultdict(list)
        for i in reversed(range(len(steps))):  # each as late as it can be, beside the actor
            conflicts = [
                j for j in later[i] if writes[i] & (reads[j] | writes[j]) or reads[i] & writes[j]
            ]
            readers = [routine for j in later[i] for routine in steps[j]]
            tasks = self.tasks(steps[i], shares[i], readers)
            depths[i] = (
                max((depths[j] for j in conflicts), default=0) + 1 + max(key[0] for key in tasks)
            )
            for (phase, *_), task in reversed(tasks.items()):
                phases[depths[i] - phase].insert(0, task)
        if last:
            self.programs.append(program := Program(last.parts[0], 1))
            phases[0] = [[each._replace(every=last.period) for each in program.phases[0][0]]]
        ordered = [phases[depth] for depth in sorted(phases, reverse=True)]
        tasks = list(itertools.chain(*ordered))
        starts = (np.cumsum([0, *map(len, each)], dtype=np.int64) for each in (tasks, ordered))
        self.tables = np.array(list(itertools.chain(*tasks)), np.int64), *starts
        self.arguments = *(each.ctypes.data for each in self.tables), len(ordered), self.span
        self.work = sum(x.work / x.period for step in steps for x in step) * (
            len(tasks) > len(ordered)
        )
        team.reserve(max(each.size for each in self.programs))

    def tasks(
        self, step: Sequence[Routine], shares: int, readers: Sequence[Routine]
    ) -> dict[tuple[int, ...], list[Call]]:
        """By phase, and then by part, share and turn."""
        tasks = defaultdict(list)
        for routine in step:
            moved = {
                x: self.copies[at]
                for at, x in routine.reads.items()
                if at in self.copies and at not in routine.writes
            }
            # With no weights to change, threads can take the updates in turn.
            is_pure = all(each.slot_stride for each in routine.writes.values())
            turns, period = (
                self.team.size if is_pure and self.span > routine.period else 1,
                routine.period,
            )
            for number, part in enumerate(routine.parts):
                self.programs.append(program := Program(part, routine.batch_size, shares, moved))
                for phase, turn in itertools.product(range(len(program.phases)), range(turns)):
                    due = {"every": period * turns, "offset": routine.offset + turn * period}
                    for share, calls in enumerate(program.phases[phase]):
                        tasks[phase, number, share, turn] += [
                            each._replace(**due) for each in calls
                        ]
                for reader in readers if routine is step[-1] else ():
                    if copying := self.copying(part, reader):
                        self.programs.append(program := Program(copying, 1))
                        tasks[0, number, 0, 0] += [
                            each._replace(every=reader.period, offset=reader.offset)
                            for each in program.phases[0][0]
                        ]
        return tasks

    def copying(self, part: list[Instruction], reader: Routine) -> list[Instruction]:
        """Copies those of the weights that the part trains, and the reader reads."""
        read = [
            (x.buffer.tensor.data_ptr(), *x.extent(line.count))
            for line in itertools.chain(*reader.parts)
            for x in line.operands
            if x.buffer.tensor is not None
        ]
        copying, one = [], Operand(Buffer(1, tensor=torch.ones(1)))
        for line in part:
            if (
                line.code == codes.ADAM
                and (address := line.out.buffer.tensor.data_ptr()) in self.copies
            ):
                low, high = line.out.extent(line.count)
                if any(at == address and a < high and low < b for at, a, b in read):
                    out = line.out._replace(buffer=self.copies[address])
                    copying.append(
                        Instruction(codes.LERP, line.count, out, (line.out, line.out, one))
                    )
        return copying

    def run(self, done: int, slot: int, updates: int, is_check: bool = False) -> None:
        for adam in itertools.chain(*self.adams):
            adam.prepare(done)
        counters, team = np.zeros(len(self.tables[1]), np.int64), self.team

        def take_part(thread: int) -> None:
            # A dead unit's moments decay into denormal numbers, which many CPUs are very slow on.
            was_flushing = SMALLEST * 0.5 == 0
            torch.set_flush_denormal(True)
            try:
                team.work(
                    *self.arguments,
                    done,
                    slot,
                    updates,
                    is_check,
                    counters.ctypes.data,
                    thread,
                    team.scratch[thread].data_ptr(),
                )
            finally:
                torch.set_flush_denormal(was_flushing)

        # A helper that comes late finds nothing left, so nobody waits for it.
        is_long = self.work * min(updates, self.span) >= LEAST_THREADED_BLOCK
        helpers = [
            team.pool.submit(take_part, thread) for thread in range(1, team.size if is_long else 1)
        ]
        take_part(0)
        for helper in helpers:
            helper.cancel()
        for adam, *_ in () if is_check else self.adams:
            adam.count(done, updates)
