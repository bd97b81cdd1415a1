"""Turns arithmetic on tensors into instructions.

A tensor is stood for by an array of the same shape that holds each element's *id*: where it lies,
and which sample it belongs to, if any. So views, joins and broadcasts cost no instruction, and the
batch axis is followed through all of them. The elements of all samples share one row of a panel.
Which of the two forms a value takes only decides the speed: each is converted where it is needed.
"""

import bisect
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ddpg_lightning.engine.kernels import codes

# An id is a location and then the sample, counted from 1. A location is a buffer and an offset.
SAMPLE_BITS, OFFSET_BITS = 17, 27
SAMPLE_MASK, OFFSET_MASK = 2**SAMPLE_BITS - 1, 2**OFFSET_BITS - 1
MOST_INSTRUCTIONS = 50_000
MOST_RUNS_APART = 32  # buffers of their own keep the members of an ensemble independent

Ids = np.ndarray


class Unrecordable(Exception):
    """Says what some code does that a program cannot, and in which line."""

    def __init__(self, reason: str, line: str = "") -> None:
        self.reason, self.line = reason, line


@dataclass(eq=False)
class Buffer:
    size: int
    is_rows: bool = False
    tensor: Tensor | None = None  # it starts where this does. With none, it is scratch memory
    slot_stride: int = 0  # to the same buffer of the next minibatch

    @property
    def address(self) -> int:
        return 0 if self.tensor is None else self.tensor.data_ptr()

    def for_slots(self, slots: int) -> "Buffer":
        """Returns a buffer with room for a copy of this one for each minibatch."""
        return Buffer(self.size, False, torch.empty(slots, self.size), self.size)


class Operand(NamedTuple):
    """Item [j, k] lies at offset + j · step + k · inner, for j below the instruction's count."""

    buffer: Buffer
    offset: int = 0
    step: int = 0
    length: int = 1
    inner: int = 0

    def extent(self, count: int) -> tuple[int, int]:
        return self.offset, self.offset + (count - 1) * self.step + (
            self.length - 1
        ) * self.inner + 1


class Instruction(NamedTuple):
    code: int
    count: int  # type: ignore[assignment]
    out: Operand
    operands: tuple[Operand, ...]
    number: int = 0

    @property
    def views(self) -> tuple[Operand, ...]:
        return self.out, *self.operands

    def touches_output_of(self, other: "Instruction") -> bool:
        """Returns whether it reads or writes the other's output, which has a fixed address."""
        (low, high), address = other.out.extent(other.count), other.out.buffer.address
        extents = (x.extent(self.count) for x in self.views if x.buffer.address == address)
        return any(start < high and low < stop for start, stop in extents)


def runs(*locations: np.ndarray) -> Iterator[tuple[int, int]]:
    """Cuts equally long arrays into stretches over which each goes forward by a fixed step."""
    if (size := len(locations[0])) == 1:
        yield 0, 1
        return
    both, start = np.array(locations), 0
    steps, buffers = both[:, 1:] - both[:, :-1], both >> OFFSET_BITS
    is_jump = ((steps < 0) | (buffers[:, 1:] != buffers[:, :-1])).any(axis=0)
    changes = [*((steps[:, 1:] != steps[:, :-1]).any(axis=0).nonzero()[0] + 1).tolist(), size - 1]
    while start < size:
        is_single = start == size - 1 or is_jump[start]
        stop = 1 + (start if is_single else changes[bisect.bisect(changes, start)])
        yield start, stop
        start = stop


def is_regular(locations: np.ndarray) -> bool:
    """Whether a matrix of locations can be one operand."""
    first, last = locations[0, 0], locations[-1, -1]
    down, along = locations[:, 0] - first, locations[0] - first
    return (
        first >> OFFSET_BITS == last >> OFFSET_BITS
        and all(next(runs(first + each))[1] == len(each) for each in (down, along))
        and bool((locations == first + down[:, None] + along).all())
    )


class Graph:
    def __init__(self, batch_size: int) -> None:
        self.batch_size, self.samples = batch_size, np.arange(1, batch_size + 1)[:, None]
        self.constants = np.array([0, 1], np.float32)  # buffer 0, so that the id 0 is the number 0
        self.buffers = [Buffer(0)]
        self.numbers = {self.buffers[0]: 0}
        self.zero, self.one = Operand(self.buffers[0]), Operand(self.buffers[0], 1)
        self.instructions: list[Instruction] = []
        self.emitted: dict[object, np.ndarray] = {}  # so that nothing is computed twice
        self.products: dict[Buffer, Instruction] = {}

    # Locations.

    def add(self, buffer: Buffer) -> np.ndarray:
        """Gives the locations of a new buffer."""
        if buffer.size > OFFSET_MASK or len(self.instructions) > MOST_INSTRUCTIONS:
            raise Unrecordable("makes the recording too large")
        self.numbers[buffer] = len(self.buffers)
        self.buffers.append(buffer)
        return (self.numbers[buffer] << OFFSET_BITS) + np.arange(buffer.size)

    def constant(self, values: np.ndarray | float) -> Ids:
        shape, flat = np.shape(values), np.asarray(values, np.float32).ravel()
        if flat.size and (flat == flat[0]).all():
            flat = flat[:1]
        known = np.flatnonzero(self.constants == flat[0]).tolist() if flat.size == 1 else []
        first = known[0] if len(known) else len(self.constants)
        self.constants = np.append(self.constants, flat[len(known) :]).astype(np.float32)
        return np.resize(first + np.arange(flat.size), shape) << SAMPLE_BITS

    def operand(self, locations: np.ndarray) -> Operand:
        """Returns the operand for a run of locations, or for a regular matrix of them."""
        grid = locations.reshape(len(locations), -1)
        first, (count, length) = int(grid[0, 0]), grid.shape
        step, inner = int(grid[min(1, count - 1), 0]), int(grid[0, min(1, length - 1)])
        buffer = self.buffers[first >> OFFSET_BITS]
        return Operand(buffer, first & OFFSET_MASK, step - first, length, inner - first)

    def are_rows(self, locations: np.ndarray) -> np.ndarray:
        return np.array(
            [self.buffers[each].is_rows for each in (locations >> OFFSET_BITS).tolist()]
        )

    def ids(self, locations: np.ndarray) -> Ids:
        """[M] → [N, M]"""
        return (locations << SAMPLE_BITS) + self.samples * self.are_rows(locations)

    # Instructions.

    def emit(
        self, code: int, shape: tuple[int, int], is_rows: bool, *operands: Operand, number: int = 0
    ) -> np.ndarray:
        """Gives the locations of the result, which is [count, length] and contiguous."""
        if (key := (code, shape, is_rows, operands, number)) not in self.emitted:
            self.emitted[key] = self.add(Buffer(shape[0] * shape[1], is_rows))
            out = self.operand(self.emitted[key].reshape(shape))
            self.instructions.append(line := Instruction(code, shape[0], out, operands, number))
            if code == codes.MULTIPLY_ADD:
                self.products[out.buffer] = line
        return self.emitted[key]

    def terms(self, x: Operand) -> list[Operand]:
        """a, b and c with x = a · b + c, for an instruction that can compute that as it reads."""
        if (product := self.products.get(x.buffer)) is None:
            return [x, self.one._replace(length=x.length), self.zero._replace(length=x.length)]
        return [
            Operand(
                y.buffer, y.offset + x.offset * y.step, x.step * y.step, x.length, x.inner * y.step
            )
            for y in product.operands
        ]

    def factors(self, x: Operand) -> list[Operand]:
        """Returns a and b with x = a · b, for an instruction that can multiply as it reads."""
        *factors, c = self.terms(x)
        is_product = c._replace(length=1) == self.zero
        return factors if is_product else [x, self.one._replace(length=x.length)]

    def map(self, code: int, is_rows: bool, *locations: np.ndarray) -> np.ndarray:
        """An elementwise instruction for each run of its operands' locations."""
        stretches = list(runs(*locations))
        if len(stretches) > MOST_RUNS_APART:
            return self.write(code, self.add(Buffer(len(locations[0]), is_rows)), *locations)
        results = []
        for start, stop in stretches:
            operands = [self.operand(each[start:stop]) for each in locations]
            if code in (codes.RELU, codes.ELU):
                operands = self.terms(operands[0])
            elif code == codes.MULTIPLY_ADD and operands[1] == self.one:
                a, _, c = operands
                if self.zero in (a, c):
                    results.append(locations[0 if c == self.zero else 2][start:stop])
                    continue
                operands = (
                    [*self.factors(c), a] if self.factors(a)[0] == a else [*self.factors(a), c]
                )
            results.append(self.emit(code, (stop - start, 1), is_rows, *operands))
        return np.concatenate(results)

    def write(self, code: int, out: np.ndarray, *locations: np.ndarray) -> np.ndarray:
        for start, stop in runs(out, *locations):
            target, *operands = (self.operand(each[start:stop]) for each in (out, *locations))
            self.instructions.append(Instruction(code, stop - start, target, tuple(operands)))
        return out

    def copy(self, out: np.ndarray, source: np.ndarray) -> np.ndarray:
        return self.write(codes.MULTIPLY_ADD, out, source, np.ones_like(out), np.zeros_like(out))

    def contiguous(self, locations: np.ndarray, is_rows: bool) -> np.ndarray:
        """Returns contiguous locations with the same values, copying them only if needed."""
        flat = locations.ravel()
        if (np.diff(flat) == 1).all() and self.are_rows(flat[:1])[0] == is_rows:
            return locations
        if (key := (is_rows, flat.tobytes())) not in self.emitted:
            self.emitted[key] = out = self.add(Buffer(flat.size, is_rows))
            across = out.reshape(locations.shape).ravel("F"), locations.ravel("F")
            self.copy(*min((out, flat), across, key=lambda pair: len(list(runs(*pair)))))
        return self.emitted[key].reshape(locations.shape)

    def regular(self, locations: np.ndarray, is_rows: bool) -> np.ndarray:
        return locations if is_regular(locations) else self.contiguous(locations, is_rows)

    # Between the two forms.

    def by_sample(self, *ids: Ids) -> np.ndarray | None:
        """Groups flat positions by sample. Returns None unless all samples have equally many."""
        samples = np.maximum.reduce([each.ravel() & SAMPLE_MASK for each in ids])
        counts = np.bincount(samples, minlength=self.batch_size + 1)
        if not counts[1] or (counts[1:] != counts[1]).any():
            return None
        order = samples.astype(np.min_scalar_type(self.batch_size)).argsort(kind="stable")
        return order[counts[0] :].reshape(self.batch_size, -1)

    def rows(self, ids: Ids) -> np.ndarray:
        """[N, M] → [M] locations, each of a row or of a number that all samples share."""
        locations, is_row = ids[0] >> SAMPLE_BITS, ids[0] & SAMPLE_MASK > 0
        is_fit = (ids == (locations << SAMPLE_BITS) + self.samples * is_row).all(axis=0)
        if not is_fit.all():
            source = self.regular(self.floats(ids[:, ~is_fit]).T, False)
            locations[~is_fit] = self.emit(codes.LOAD, (len(source), 1), True, self.operand(source))
        return locations

    def floats(self, ids: Ids) -> np.ndarray:
        """Returns locations in shared memory. Storing rows there makes all panels synchronise."""
        locations, samples = np.array(ids >> SAMPLE_BITS), ids & SAMPLE_MASK
        for number in np.unique(locations[samples > 0] >> OFFSET_BITS):
            buffer, is_own = self.buffers[number], locations >> OFFSET_BITS == number
            shape, source = (buffer.size, self.batch_size), Operand(buffer, 0, 1)
            stored = self.emit(codes.STORE, shape, False, source).reshape(shape)
            locations[is_own] = stored[locations[is_own] & OFFSET_MASK, samples[is_own] - 1]
        return locations

    def store(self, out: np.ndarray, ids: Ids) -> None:
        """Write a result to the locations `out`, of the same shape."""
        if not (ids & SAMPLE_MASK).any() or ids.shape[:1] != (self.batch_size,):
            self.copy(out.ravel(), self.floats(ids).ravel())
            return
        out, rows = out.reshape(len(out), -1).T, self.rows(ids.reshape(len(ids), -1))
        for start, stop in runs(out[:, 0], rows):
            target, source = self.operand(out[start:stop]), self.operand(rows[start:stop])
            self.instructions.append(Instruction(codes.STORE, stop - start, target, (source,)))
