"""The products of `products.py`, with their operands rounded to bfloat16 and their sums in float32.

One instruction multiplies a pair of terms, so the terms of a sum are packed two to a float's place.
Each call packs what it reads: that costs little, and leaves no second copy of the weights to keep.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ddpg_lightning.engine.kernels.compiling import inlined, kernel
from ddpg_lightning.engine.kernels.products import Product, multiply, tiling, transpose
from ddpg_lightning.engine.kernels.simd import (
    CPU_NAME,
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
    rows,
    shuffle,
)

# Some of Intel's cores have these instructions too, but no gain has been shown there.
IS_QUICKER = "+avx512bf16" in FEATURES and CPU_NAME.startswith("znver")
PAIRS = 96  # packed at a time, to stay in the first cache
HALF = WIDTH // 2
REGISTER = ir.VectorType(FLOAT, LANES)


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


multiply_pairs = tiling(add_pair_products)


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
def linear(product: Product, count: int) -> None:
    """The weights are contiguous along the terms, or along the outputs."""
    a, row_step, step, x, length, out, _, bias, bias_step, _ = product
    weights, inputs, paired = as_floats(on_stack()), on_stack(), length - length % LANES
    rest = a + paired * step, row_step, step, x + paired, length - paired
    if step != 1 and count % LANES:  # those outputs stay in float32, as the last few terms do
        left, count = count % LANES, count - count % LANES
        last = out + count * WIDTH, WIDTH, bias + count * bias_step, bias_step
        multiply(Product(a + count, row_step, step, x, length, *last, False), left)
    if paired < length:
        multiply(Product(*rest, out, WIDTH, bias, bias_step, False), count)
    zero = as_floats(on_stack())
    zero[0] = 0
    for first in range(0, paired, 2 * PAIRS):
        pairs, adds = min(PAIRS, (paired - first) // 2), paired < length or first > 0
        pair_rows(x + first, pairs, inputs)
        for o in range(0, count, LANES):
            start, outputs = a + (o * row_step + first * step), min(LANES, count - o)
            if step == 1:
                for row in range(outputs):
                    pair_run(start + row * row_step, pairs, weights + row * PAIRS)
            else:
                for pair in range(pairs):
                    term = start + 2 * pair * step
                    pair_across(term, term + step, weights + pair * LANES)
            strides = (PAIRS, 1) if step == 1 else (1, LANES)
            initial = (zero, 0) if adds else (bias + o * bias_step, bias_step)
            piece = Product(
                weights, *strides, inputs, pairs, out + o * WIDTH, WIDTH, *initial, adds
            )
            multiply_pairs(piece, outputs)


@kernel
def weight_gradient(product: Product, count: int, b: Rows, columns: int) -> None:
    """For a full panel."""
    a, _, _, square, _, out, out_step, zero, _, adds = product
    packed, paired = as_floats(on_stack()), as_floats(square + HALF)
    for first in range(0, count, 2 * PAIRS):
        outputs = min(2 * PAIRS, count - first)
        pair_run(a + first * WIDTH, outputs * HALF, packed)
        for start in range((columns - 1) // WIDTH * WIDTH, -1, -WIDTH):
            filled = min(WIDTH, columns - start) * HALF
            pair_run(as_floats(b + start), filled, paired)
            for index in range(filled, WIDTH * HALF):
                paired[index] = 0
            transpose(paired, HALF, WIDTH, HALF, as_floats(square), WIDTH)
            place = out + (first * out_step + start)
            multiply_pairs(
                Product(packed, HALF, 1, square, HALF, place, out_step, zero, 0, adds), outputs
            )
