"""The products of `products.py`, with their operands rounded to bfloat16 and their sums in float32.

One instruction multiplies a pair of terms, so the terms of a sum are packed two to a float's place.
Each call packs what it reads: that costs little, and leaves no second copy of the weights to keep.
"""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ddpg_lightning.agent.backends.fused.compiling import inlined, kernel
from ddpg_lightning.agent.backends.fused.products import multiply, transpose
from ddpg_lightning.agent.backends.fused.simd import (
    FEATURES,
    FLOAT,
    INDEX,
    LANES,
    VECTOR,
    WIDTH,
    Floats,
    Rows,
    as_floats,
    call,
    floats,
    repeat,
    rows,
    shuffle,
    tile,
)

# Some of Intel's cores have these instructions too, but no gain has been shown there.
IS_QUICKER = "+avx512bf16" in FEATURES and binding.get_host_cpu_name().startswith("znver")
LEAST_WIDTH = 32  # thinner layers gain nothing, and they hold the raw inputs and the outputs
PAIRS = 96  # packed at a time, to stay in the first cache
HALF = WIDTH // 2
REGISTER = ir.VectorType(FLOAT, LANES)


def suits(inputs: int, outputs: int) -> bool:
    return min(inputs, outputs) >= LEAST_WIDTH and outputs % LANES == 0


@intrinsic
def on_stack(typing: Any) -> Any:
    """Room for PAIRS rows, until the kernel returns."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once(builder, VECTOR, size=PAIRS)

    return rows(), lower


def rounding(name: str, sources: int) -> Any:
    """Lowers a call that reads LANES floats from each source, and stores them interleaved."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        *starts, out = arguments
        read = [builder.load(builder.bitcast(at, REGISTER.as_pointer()), align=4) for at in starts]
        kind = ir.VectorType(ir.IntType(16), sources * LANES)
        halves = call(builder, f"llvm.x86.avx512bf16.{name}.512", kind, *reversed(read))
        order = [lane + source * LANES for lane in range(LANES) for source in range(sources)]
        place = builder.bitcast(out, kind.as_pointer())
        builder.store(shuffle(builder, halves, halves, order), place, align=4)
        return context.get_dummy_value()

    return lower


@intrinsic
def pair_neighbours(typing: Any, source: Any, out: Any) -> Any:
    return types.none(floats, floats), rounding("cvtneps2bf16", 1)


@intrinsic
def pair_across(typing: Any, first: Any, second: Any, out: Any) -> Any:
    return types.none(floats, floats, floats), rounding("cvtne2ps2bf16", 2)


def add_pair_products(builder: Any, a: Any, b: Any, c: Any) -> Any:
    registers = []
    for start in range(0, WIDTH, LANES):
        lanes = list(range(start, start + LANES))
        *pairs, sums = (shuffle(builder, each, each, lanes) for each in (a, b, c))
        pairs = [builder.bitcast(each, ir.VectorType(INDEX, LANES)) for each in pairs]
        registers.append(call(builder, "llvm.x86.avx512bf16.dpbf16ps.512", REGISTER, sums, *pairs))
    while len(registers) > 1:
        joined = list(range(2 * registers[0].type.count))
        halves = zip(registers[::2], registers[1::2], strict=True)
        registers = [shuffle(builder, *each, joined) for each in halves]
    return registers[0]


four_rows, one_row = tile(4, add_pair_products), tile(1, add_pair_products)


@inlined
def multiply_pairs(
    a: Floats,
    row_step: int,
    step: int,
    b: Rows,
    length: int,
    out: Floats,
    out_step: int,
    count: int,
    adds: bool,
) -> None:
    """As `multiply`, where each item of a and b is a pair of terms."""
    for row in range(0, count - 3, 4):
        four_rows(
            a + row * row_step, row_step, step, b, length, out + row * out_step, out_step, adds
        )
    for row in range(count - count % 4, count):
        one_row(a + row * row_step, row_step, step, b, length, out + row * out_step, out_step, adds)


@kernel
def pair_rows(source: Rows, pairs: int, out: Rows) -> None:
    for pair in range(pairs):
        first, place = as_floats(source + 2 * pair), as_floats(out + pair)
        for lane in range(0, WIDTH, LANES):
            pair_across(first + lane, first + (WIDTH + lane), place + lane)


@inlined
def pair_run(source: Floats, pairs: int, out: Floats) -> None:
    for pair in range(0, pairs, LANES // 2):
        pair_neighbours(source + 2 * pair, out + pair)


@kernel
def linear(weights: Floats, inputs: int, outputs: int, x: Rows, z: Rows) -> None:
    a, b, even, out = as_floats(on_stack()), on_stack(), inputs - inputs % 2, as_floats(z)
    # The bias, and an odd input, stay in float32.
    rest = weights + even * outputs
    multiply(rest, 1, outputs, x + even, inputs + 1 - even, out, WIDTH, outputs, False)
    for first in range(0, even, 2 * PAIRS):
        pairs = min(PAIRS, (even - first) // 2)
        pair_rows(x + first, pairs, b)
        for o in range(0, outputs, LANES):
            for pair in range(pairs):
                row = weights + ((first + 2 * pair) * outputs + o)
                pair_across(row, row + outputs, a + pair * LANES)
            multiply_pairs(a, 1, LANES, b, pairs, out + o * WIDTH, WIDTH, LANES, True)


@kernel
def input_gradient(weights: Floats, inputs: int, outputs: int, dz: Rows, dx: Rows) -> None:
    a, b = as_floats(on_stack()), on_stack()
    for first in range(0, outputs, 2 * PAIRS):
        pairs = min(PAIRS, (outputs - first) // 2)
        pair_rows(dz + first, pairs, b)
        for i in range(0, inputs, LANES):
            count = min(LANES, inputs - i)
            for row in range(count):
                pair_run(weights + ((i + row) * outputs + first), pairs, a + row * PAIRS)
            multiply_pairs(a, PAIRS, 1, b, pairs, as_floats(dx + i), WIDTH, count, first > 0)


@kernel
def add_weight_gradient(
    gradient: Floats, inputs: int, outputs: int, x: Rows, dz: Rows, square: Rows
) -> None:
    a, paired = as_floats(on_stack()), as_floats(square + HALF)
    for first in range(0, inputs + 1, 2 * PAIRS):
        count = min(2 * PAIRS, inputs + 1 - first)
        pair_run(as_floats(x + first), count * HALF, a)
        for start in range(0, outputs, WIDTH):
            for padding in range(outputs, start + WIDTH):
                dz[padding] = repeat(0)
            pair_run(as_floats(dz + start), WIDTH * HALF, paired)
            transpose(paired, HALF, WIDTH, HALF, as_floats(square), WIDTH)
            place = gradient + (first * outputs + start)
            multiply_pairs(a, HALF, 1, square, HALF, place, outputs, count, True)
