"""Arranges the programs of a whole block as phases, each of tasks that can run at once."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ddpg_lightning.engine.adam import Adam
from ddpg_lightning.engine.eager import SLOTS
from ddpg_lightning.engine.graph import Buffer, Instruction
from ddpg_lightning.engine.kernels import codes
from ddpg_lightning.engine.passes import Instructions
from ddpg_lightning.engine.program import ONE, Program, Task
from ddpg_lightning.engine.threads import Team

# Work is counted in multiplications. A share of less than the first loses more in moving weights
# between cores than it gains, and a block of less than the second in meeting the other thread.
LEAST_SHARE, LEAST_THREADED_BLOCK = 24_000_000, 20_000_000
MOST_NUMBERS_COPIED = 2**23


class Routine(NamedTuple):
    """One function of a step, as independent parts. It runs where update % every == offset."""

    parts: list[list[Instruction]]
    batch_size: int
    every: int
    offset: int
    adam: Adam | None

    def lines(self) -> Iterator[Instruction]:
        return itertools.chain(*self.parts)

    def work(self) -> int:
        products = (x for x in self.lines() if x.code in (codes.LINEAR, codes.WEIGHT_GRADIENT))
        return self.batch_size * sum(x.count * x.operands[1].length for x in products)


class Step:
    """The routines of one step, and the memory that they touch, by address."""

    def __init__(self, routines: Sequence[Routine], most_shares: int) -> None:
        self.routines, first = routines, routines[0]
        lines = [line for each in routines for line in each.lines()]
        self.reads = {x.buffer.address for line in lines for x in line.operands} - {0}
        self.writes = {x.out.buffer.address for x in lines} - {0}
        self.weights = {x.out.buffer.address: x.out.buffer for x in lines if x.code == codes.ADAM}
        self.shares = max(1, min(most_shares, first.work() // LEAST_SHARE) // len(first.parts))

    def comes_before(self, later: "Step") -> bool:
        return bool(self.writes & (later.reads | later.writes) or self.reads & later.writes)


class Plan:
    """The result is as if the steps ran in turn, update by update, with `moves` after each block.

    Within a block the critics never read the actor. So each can make all of its updates alone,
    which keeps it in the cache and lets threads share the work. It leaves a copy of its weights for
    each of the actor's turns. The same goes for any steps that read only earlier ones.
    """

    def __init__(
        self,
        routines: Sequence[Sequence[Routine]],
        team: Team,
        block_size: int = 1,
        moves: Instructions = (),
    ) -> None:
        self.team, self.programs = team, list[Program]()
        self.adams = [[x.adam for x in each if x.adam] for each in routines if each[0].adam]
        self.work = sum(x.work() / x.every for each in routines for x in each)
        steps = [Step(each, team.most_shares) for each in routines]
        self.span, self.copies = self.span_and_copies(steps, block_size)

        # Counted from the end, so that each step comes as late as it can: beside the lone actor.
        phases: dict[int, list[Task]] = defaultdict(list)
        depths: dict[Step, int] = {}
        for step in reversed(steps):
            own = self.phases_of(step, [x for later in depths for x in later.routines])
            after = (depth for later, depth in depths.items() if step.comes_before(later))
            depths[step] = max(after, default=0) + len(own)
            for index, tasks in enumerate(own):
                phases[depths[step] - index] += tasks
        if moves:
            phases[0] = [self.task(Program(moves), block_size, 0)]
        ordered = [phases[depth] for depth in sorted(phases, reverse=True)]
        tasks = list(itertools.chain(*ordered))
        starts = (np.cumsum([0, *map(len, each)], dtype=np.int64) for each in (tasks, ordered))
        self.tables = np.array(list(itertools.chain(*tasks)), np.int64), *starts
        self.has_parallel_tasks = len(tasks) > len(ordered)
        team.reserve(max(each.size for each in self.programs))

    def span_and_copies(self, steps: list[Step], block_size: int) -> tuple[int, dict[int, Buffer]]:
        """How many updates a task may make in a row, and room for the copies that this takes."""
        pairs = list(itertools.combinations(steps, 2))
        read_midway = {
            address: weights
            for step, later in pairs
            for address, weights in step.weights.items()
            if address in later.reads and later.routines[0].every % block_size
        }
        copied = min(block_size, SLOTS) * sum(each.size for each in read_midway.values())
        reads_back = any(step.reads & later.writes for step, later in pairs)
        if reads_back or copied > MOST_NUMBERS_COPIED or any(each.shares > 1 for each in steps):
            return 1, {}
        return block_size, {address: each.for_slots(SLOTS) for address, each in read_midway.items()}

    def phases_of(self, step: Step, readers: list[Routine]) -> list[list[Task]]:
        phases: dict[int, dict[tuple[int, ...], Task]] = defaultdict(lambda: defaultdict(list))
        for routine in step.routines:
            read = {x.buffer for line in routine.lines() for x in line.operands}
            moved = {
                x: self.copies[x.address]
                for x in read
                if x.address in self.copies.keys() - step.writes
            }
            # With no weights to change, the threads can take the updates in turn.
            turns = 1 if step.weights or self.span <= routine.every else self.team.size
            for number, part in enumerate(routine.parts):
                program = Program(part, routine.batch_size, step.shares, moved)
                for phase, turn in itertools.product(range(len(program.phases)), range(turns)):
                    due = routine.every * turns, routine.offset + turn * routine.every
                    for share in range(len(program.phases[phase])):
                        phases[phase][number, share, turn] += self.task(program, *due, phase, share)
        for (number, part), reader in itertools.product(enumerate(step.routines[0].parts), readers):
            if copying := self.copying(part, reader):
                phases[0][number, 0, 0] += self.task(Program(copying), reader.every, reader.offset)
        return [list(tasks.values()) for tasks in phases.values()]

    def task(
        self, program: Program, every: int, offset: int, phase: int = 0, share: int = 0
    ) -> Task:
        self.programs.append(program)
        calls = program.phases[phase][share]
        return [each._replace(every=every, offset=offset) for each in calls if each.length]

    def copying(self, part: Instructions, reader: Routine) -> list[Instruction]:
        """Copies those of the weights that the part trains and the reader reads."""
        return [
            Instruction(codes.LERP, x.count, x.out._replace(buffer=copy), (x.out, x.out, ONE))
            for x in part
            if (copy := self.copies.get(x.out.buffer.address))
            and any(line.touches_output_of(x) for line in reader.lines())
        ]

    def run(self, done: int, slot: int, updates: int, is_check: bool = False) -> None:
        for adam in itertools.chain(*self.adams):
            adam.prepare(done)
        is_long = self.work * min(updates, self.span) >= LEAST_THREADED_BLOCK
        numbers = len(self.tables[2]) - 1, self.span, done, slot, updates, is_check
        self.team.run(self.tables, *numbers, wakes_helpers=is_long and self.has_parallel_tasks)
        for adam, *_ in () if is_check else self.adams:
            adam.count(done, updates)
