"""From a recording's instructions to programs: pruned, ordered, given memory, and encoded."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ddpg_lightning.engine.graph import Buffer, Instruction, Operand
from ddpg_lightning.engine.kernels import codes
from ddpg_lightning.engine.kernels.interpreter import FIELDS, SPARE_ROWS
from ddpg_lightning.engine.kernels.simd import WIDTH

FLOAT_BYTES = 4
ROW_BYTES = FLOAT_BYTES * WIDTH
Instructions = Sequence[Instruction]


class Call(NamedTuple):
    """Some instructions, for each panel of some samples, where update % every == offset."""

    lines: int  # an address
    length: int
    first: int
    stop: int
    rows: int  # from the start of the scratch memory, in bytes
    panel_stride: int
    scratch: int = 0  # 0 is the thread's own
    every: int = 1
    offset: int = 0


def aligned(size: int) -> Tensor:
    """Zeroed bytes, which start on a cache line as all of torch's do."""
    return torch.zeros(size, dtype=torch.uint8)


def pruned(instructions: Instructions, results: Instructions) -> list[Instruction]:
    """The results, and as much of the other instructions as they need."""
    needed: dict[Buffer, tuple[int, int]] = {}
    kept, wanted = [], set(map(id, results))
    for line in reversed(instructions):
        if id(line) not in wanted:
            (low, high), out = needed.get(line.out.buffer, (0, 0)), line.out
            starts = out.offset + out.step * np.arange(line.count)
            used = np.flatnonzero((starts < high) & (starts + out.extent(1)[1] - out.offset > low))
            if not len(used):
                continue
            out, *operands = (
                x._replace(offset=x.offset + int(used[0]) * x.step) for x in (out, *line.operands)
            )
            line = line._replace(count=len(used), out=out, operands=tuple(operands))
        kept.append(line)
        for x in line.operands:
            low, high = x.extent(line.count)
            before = needed.get(x.buffer, (low, high))
            needed[x.buffer] = min(low, before[0]), max(high, before[1])
    return kept[::-1]


def independent_parts(instructions: Instructions, may_split: bool) -> list[list[Instruction]]:
    """Parts that read none of one another's parameters, as the critics of an ensemble do."""
    trained = [(x.out.buffer, *x.out.extent(x.count)) for x in instructions if x.code == codes.ADAM]
    owners = {buffer for buffer, _, _ in trained}
    reads: dict[Buffer, frozenset[int]] = defaultdict(frozenset)  # numbers among `trained`
    groups: list[tuple[frozenset[int], list[Instruction]]] = []
    for line in instructions:
        found = frozenset().union(*(reads[x.buffer] for x in line.operands))
        for x in line.out, *line.operands:
            if x.buffer in owners:
                low, high = x.extent(line.count)
                found |= {
                    i
                    for i, (y, a, b) in enumerate(trained)
                    if y is x.buffer and a < high and low < b
                }
        if line.out.buffer.tensor is None:
            reads[line.out.buffer] |= found
        else:
            joined = [
                each for each in groups if each[0] & found or not (may_split and found and each[0])
            ]
            groups = [each for each in groups if all(each is not other for other in joined)]
            groups.append(
                (
                    found.union(*(each[0] for each in joined)),
                    [line, *itertools.chain(*(each[1] for each in joined))],
                )
            )
    return [pruned(instructions, results) for _, results in groups]


def stages(instructions: Instructions) -> list[list[Instruction]]:
    """The odd stages run for each panel. Between them, all panels meet. Adam comes last."""
    ready: dict[Buffer, int] = defaultdict(int)
    found: dict[int, list[Instruction]] = defaultdict(list)
    for line in instructions:
        if line.code != codes.ADAM:
            on_panels = line.out.buffer.is_rows or line.code in (
                codes.BATCH_SUM,
                codes.WEIGHT_GRADIENT,
                codes.STORE,
            )
            stage = max((ready[x.buffer] for x in line.operands), default=0)
            stage += stage % 2 != on_panels
            found[stage].append(line)
            ready[line.out.buffer] = max(
                ready[line.out.buffer], stage + (on_panels and not line.out.buffer.is_rows)
            )
    last = max([2, *ready.values()])
    found[last + last % 2] += [line for line in instructions if line.code == codes.ADAM]
    return [found[stage] for stage in range(max(found) + 1)]


def allocate_rows(instructions: Instructions) -> dict[Buffer, int]:
    """Each buffer's first row. Rows are used again as soon as possible, to stay in the cache."""
    last_use = {
        x.buffer: at for at, line in enumerate(instructions) for x in (line.out, *line.operands)
    }
    starts: dict[Buffer, int] = {}
    live: list[Buffer] = []
    for at, line in enumerate(instructions):
        out = line.out.buffer
        if out.is_rows and out not in starts:
            start = 0
            for other in sorted(live, key=starts.__getitem__):
                if start + out.size < starts[other]:
                    break
                start = starts[other] + other.size + 1  # the spare row is for NORM in place
            for old in (
                x.buffer for x in line.operands if x.buffer in live and last_use[x.buffer] == at
            ):
                is_aligned = all(x[1:3] == line.out[1:3] for x in line.operands if x.buffer is old)
                is_elementwise = (
                    line.code <= codes.LAST_ELEMENTWISE or line.code == codes.NORM_BACKWARD
                )
                if (
                    is_aligned
                    and old.size == out.size - (line.code == codes.NORM)
                    and (is_elementwise or line.code == codes.NORM)
                    and all(x.inner == line.out.inner for x in line.operands if x.buffer is old)
                ):
                    start = starts[old]
            starts[out] = start
            live.append(out)
        live = [each for each in live if last_use[each] > at]
    return starts


class Program:
    """With several shares, each sums over its own panels, and the first then adds up the rest."""

    def __init__(
        self,
        instructions: Instructions,
        batch_size: int,
        shares: int = 1,
        moved: Mapping[Buffer, Buffer] = {},
    ) -> None:
        staged = stages(instructions)
        self.moved, self.kept = moved, [instructions]
        self.rows = allocate_rows(list(itertools.chain(*staged)))
        # The products' stores run up to a Vector past a buffer's end.
        scratch = [
            x.out.buffer
            for x in instructions
            if not x.out.buffer.is_rows and x.out.buffer.tensor is None
        ]
        sizes = {each: (each.size + WIDTH + 15) // 16 * 16 * FLOAT_BYTES for each in scratch}
        panel_bytes = ROW_BYTES * max(
            (start + each.size for each, start in self.rows.items()), default=0
        )
        panels, has_one_pass = -(-batch_size // WIDTH), len(staged) <= 3
        rows_end = SPARE_ROWS * ROW_BYTES + panel_bytes * (1 if has_one_pass else panels)
        *starts, self.size = itertools.accumulate(sizes.values(), initial=rows_end)
        self.floats = dict(zip(sizes, starts, strict=True))
        where = SPARE_ROWS * ROW_BYTES, 0 if has_one_pass else panel_bytes

        def call(lines: Instructions, first: int = 0, stop: int = 1) -> Call:
            return Call(self.encode(lines), len(lines), first, stop, *where)

        # Phases, each a list of tasks, each a list of calls.
        self.phases = [
            [
                [
                    call(each, 0, batch_size if odd % 2 else 1)
                    for odd, each in enumerate(staged)
                    if each
                ]
            ]
        ]
        sums = dict.fromkeys(x.out.buffer for x in staged[1] if x.out.buffer in sizes)
        stores = any(x.code == codes.STORE and x.out.buffer in sums for x in staged[1])
        if (shares := min(shares, panels)) > 1 and has_one_pass and not stores:
            self.memory = aligned(shares * self.size)
            bounds = [
                min(batch_size, panels * share // shares * WIDTH) for share in range(shares + 1)
            ]
            one = Operand(Buffer(1, tensor=torch.ones(1)))
            gather = [
                Instruction(
                    codes.MULTIPLY_ADD,
                    x.size,
                    Operand(x, 0, 1),
                    (Operand(x, share * self.size // FLOAT_BYTES, 1), one, Operand(x, 0, 1)),
                )
                for x in sums
                for share in range(1, shares)
            ]
            tasks = [
                [call(staged[0]), call(staged[1], *each)] for each in itertools.pairwise(bounds)
            ]
            self.phases = [
                [
                    [
                        each._replace(scratch=self.memory.data_ptr() + share * self.size)
                        for each in task
                    ]
                    for share, task in enumerate(phase)
                ]
                for phase in (tasks, [[call([*gather, *staged[2]])]])
            ]

    def encode(self, instructions: Instructions) -> int:
        table = np.zeros((len(instructions), FIELDS), np.int64)
        for row, line in zip(table, instructions, strict=True):
            # An operand that is left out reads the start of the scratch memory, and is not used.
            unused = [codes.SCRATCH, 0, 0, 0, 1, 0] * (4 - len(line.operands))
            operands = itertools.chain(*map(self.fields, (line.out, *line.operands)))
            row[:] = line.code, line.count, line.number, *operands, *unused
        self.kept += [instructions, table]  # type: ignore[list-item]
        return table.ctypes.data

    def fields(self, x: Operand) -> tuple[int, ...]:
        buffer = self.moved.get(x.buffer, x.buffer)
        unit, slot_stride = WIDTH if buffer.is_rows else 1, FLOAT_BYTES * buffer.slot_stride
        if buffer.tensor is not None:
            kind, start = codes.FIXED, buffer.tensor.data_ptr()
        elif buffer.is_rows:
            kind, start = codes.ROWS, ROW_BYTES * self.rows[buffer]
        else:
            kind, start = codes.SCRATCH, self.floats[buffer]
        return (
            kind,
            start + FLOAT_BYTES * unit * x.offset,
            slot_stride,
            unit * x.step,
            x.length,
            unit * x.inner,
        )
