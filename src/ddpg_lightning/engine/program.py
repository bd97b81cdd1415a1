"""Instructions, given memory and encoded for the interpreter."""

import itertools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch

from ddpg_lightning.engine.graph import Buffer, Instruction, Operand
from ddpg_lightning.engine.kernels import codes
from ddpg_lightning.engine.kernels.interpreter import FIELDS, OPERANDS, SPARE_ROWS
from ddpg_lightning.engine.kernels.simd import WIDTH
from ddpg_lightning.engine.passes import Instructions, first_rows, stages

FLOAT_BYTES, CACHE_LINE_FLOATS = 4, 16
ONE = Operand(Buffer(1, tensor=torch.ones(1)))
UNUSED = codes.SCRATCH, 0, 0, 0, 1, 0  # an operand that can be read


class Call(NamedTuple):
    """Some instructions, for each panel of some samples, where update % every == offset."""

    lines: int  # an address
    length: int
    first: int
    stop: int
    panel_stride: int  # 0 where all panels use the same rows
    scratch: int = 0  # an address, or 0 for the thread's own
    every: int = 1
    offset: int = 0


Task = list[Call]


class Program:
    """Scratch memory holds spare rows, then the panels' rows, then what the samples share.

    `phases` follow one another, and each is a list of tasks that can run at once.
    """

    def __init__(
        self,
        instructions: Instructions,
        batch_size: int = 1,
        shares: int = 1,
        moved: Mapping[Buffer, Buffer] = {},
    ) -> None:
        self.instructions, self.moved, self.tables = instructions, moved, list[np.ndarray]()
        staged, panels = stages(instructions), -(-batch_size // WIDTH)
        rows = first_rows(list(itertools.chain(*staged)))
        self.starts = {each: WIDTH * (SPARE_ROWS + start) for each, start in rows.items()}
        panel_size = WIDTH * max((start + each.size for each, start in rows.items()), default=0)
        self.panel_stride = panel_size if len(staged) > 3 else 0
        self.size = WIDTH * SPARE_ROWS + panel_size + self.panel_stride * (panels - 1)
        for out in (line.out.buffer for line in instructions):
            if out.tensor is None and out not in self.starts:
                # The products' stores run up to a Vector past a buffer's end.
                self.starts[out] = self.size
                self.size += WIDTH + out.size + -out.size % CACHE_LINE_FLOATS
        sizes = itertools.cycle([1, batch_size])
        self.phases = [[[self.call(each, 0, n) for each, n in zip(staged, sizes, strict=False)]]]
        if min(shares, panels) > 1 and len(staged) == 3:
            self.share(staged, batch_size, min(shares, panels))

    def share(self, staged: list[list[Instruction]], batch_size: int, shares: int) -> None:
        """Splits the batch into shares. Each sums its own panels, and the first adds them up."""
        to_scratch = [
            x for x in staged[1] if x.out.buffer.tensor is None and not x.out.buffer.is_rows
        ]
        if any(line.code == codes.STORE for line in to_scratch):
            return
        self.memory, panels = torch.zeros(shares, self.size), -(-batch_size // WIDTH)
        bounds = (min(batch_size, panels * share // shares * WIDTH) for share in range(shares + 1))
        tasks = [
            [
                self.call(staged[0], 0, 1, memory.data_ptr()),
                self.call(staged[1], *samples, memory.data_ptr()),
            ]
            for memory, samples in zip(self.memory, itertools.pairwise(bounds), strict=True)
        ]
        additions = [
            Instruction(codes.MULTIPLY_ADD, x.buffer.size, x, (x._replace(offset=other), ONE, x))
            for x in dict.fromkeys(Operand(line.out.buffer, 0, 1) for line in to_scratch)
            for other in range(self.size, shares * self.size, self.size)
        ]
        self.phases = [tasks, [[self.call(additions + staged[2], 0, 1, self.memory.data_ptr())]]]

    def call(self, instructions: Instructions, first: int, stop: int, scratch: int = 0) -> Call:
        self.tables.append(table := np.zeros((len(instructions), FIELDS), np.int64))
        for row, line in zip(table, instructions, strict=True):
            operands = [*map(self.fields, line.views), *[UNUSED] * (OPERANDS - len(line.views))]
            row[:] = line.code, line.count, line.number, *itertools.chain(*operands)
        stride = FLOAT_BYTES * self.panel_stride
        return Call(table.ctypes.data, len(table), first, stop, stride, scratch)

    def fields(self, x: Operand) -> tuple[int, ...]:
        buffer = self.moved.get(x.buffer, x.buffer)
        unit, kind = (WIDTH, codes.ROWS) if buffer.is_rows else (1, codes.SCRATCH)
        kind = codes.FIXED if buffer.address else kind
        start = buffer.address + FLOAT_BYTES * (self.starts.get(buffer, 0) + unit * x.offset)
        return (
            kind,
            start,
            FLOAT_BYTES * buffer.slot_stride,
            unit * x.step,
            x.length,
            unit * x.inner,
        )
