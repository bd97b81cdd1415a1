"""Executes one instruction of a program. It is compiled once, for all programs."""

import math
from typing import Any, NamedTuple

from numpy import float32, uint64

from ddpg_lightning.engine.kernels import bf16, codes, products
from ddpg_lightning.engine.kernels.compiling import inlined, kernel
from ddpg_lightning.engine.kernels.functions import erf, exp, log, sin, tanh, uniform
from ddpg_lightning.engine.kernels.products import Product, transpose
from ddpg_lightning.engine.kernels.simd import (
    LANES,
    WIDTH,
    Doubles,
    Floats,
    Integers,
    Vector,
    as_doubles,
    as_floats,
    as_rows,
    floor,
    if_at_most,
    if_less,
    lane_numbers,
    multiply_add,
    repeat,
    sqrt,
    total,
)

# An instruction is its code, its count and one more number, and then its output and operands.
HEADER, OPERAND_FIELDS, OPERANDS = 3, 6, 5
FIELDS = HEADER + OPERANDS * OPERAND_FIELDS
SPARE_ROWS = 2 * WIDTH  # at the start of the scratch memory
# Elsewhere no instruction asks for bf16, and its kernels would not compile.
rounded_linear = bf16.linear if bf16.IS_QUICKER else products.multiply
rounded_gradient: Any = bf16.weight_gradient if bf16.IS_QUICKER else products.weight_gradient


class Context(NamedTuple):
    """What changes from one execution of an instruction to the next."""

    scratch: int  # an address, as is the next
    rows: int
    slot: int  # of the minibatch, among the inputs and outputs
    update: int
    first: int  # the panel's first sample
    samples: int
    adds: bool  # to the sums of an earlier panel
    is_check: bool  # then products are in float32, and Adam only copies the gradient out


class View(NamedTuple):
    """Item [j, k] lies j · step + k · inner floats on. It is a row, or one float for all lanes."""

    start: Floats
    step: int
    length: int
    inner: int
    is_rows: bool


@inlined
def view(line: Integers, index: int, at: Context) -> View:
    field = line + (HEADER + index * OPERAND_FIELDS)
    kind = field[0]
    base = at.rows if kind == codes.ROWS else at.scratch if kind == codes.SCRATCH else 0
    start = as_floats(base + field[1] + at.slot * field[2])
    return View(start, field[3], field[4], field[5], kind == codes.ROWS)


@inlined
def read(x: View, offset: int) -> Vector:
    return as_rows(x.start + offset)[0] if x.is_rows else repeat(x.start[offset])


@kernel
def execute(line: Integers, at: Context) -> None:
    code, count, number, spare = line[0], line[1], line[2], as_floats(at.scratch)
    out, a, b, c = view(line, 0, at), view(line, 1, at), view(line, 2, at), view(line, 3, at)
    if code <= codes.LAST_ELEMENTWISE:
        if out.is_rows:
            map_rows(code, count, out, a, b, c, view(line, 4, at))
        else:
            map_floats(code, count, out, a, b, c, view(line, 4, at), spare)
    elif code == codes.LINEAR:  # a is the weights, and c the bias
        terms = a.start, a.step, a.inner, as_rows(b.start), a.length
        product = Product(*terms, out.start, WIDTH, c.start, c.step, False)
        if number and not at.is_check:
            rounded_linear(product, count)
        else:
            products.multiply(product, count)
    elif code == codes.WEIGHT_GRADIENT:  # c is 0
        terms = a.start, WIDTH, 1, as_rows(spare), at.samples
        product = Product(*terms, out.start, out.step, c.start, 0, at.adds)
        if number and at.samples == WIDTH and not at.is_check:
            rounded_gradient(product, count, as_rows(b.start), b.length)
        else:
            products.weight_gradient(product, count, as_rows(b.start), b.length)
    elif code == codes.BATCH_SUM:
        for j in range(count):
            term = read(a, j * a.step) * read(b, j * b.step)
            if at.samples < WIDTH:
                term = if_less(lane_numbers(), at.samples, term, 0)
            earlier = out.start[j * out.step] if at.adds else float32(0)
            out.start[j * out.step] = earlier + total(term)
    elif code in (codes.SUM, codes.LARGEST):
        reduce(code, out, a, b)
    elif code == codes.NORM:
        normalise(out, a, b.start[0])
    elif code == codes.NORM_BACKWARD:
        normalise_backward(out, a, b, c)
    elif code == codes.LOAD:
        load(count, out.start, a, at)
    elif code == codes.STORE:
        for j in range(count):
            start = out.start + (j * out.step + at.first * out.inner)
            if out.inner == 1 and at.samples == WIDTH:
                as_rows(start)[0] = read(a, j * a.step)
            else:
                for sample in range(at.samples):
                    start[sample * out.inner] = a.start[j * a.step + sample * a.is_rows]
    elif code == codes.DRAW:
        for index in range(out.length):
            out.start[index] = uniform(uint64(number), uint64(at.update), uint64(index))
    elif at.is_check:
        for index in range(count):
            view(line, 4, at).start[index] = a.start[index]
    else:
        adam(as_doubles(number), at.update, count, out.start, a.start, b.start, c.start)


@inlined
def apply(code: int, a: Vector, b: Vector, c: Vector, d: Vector) -> Vector:
    if code == codes.MULTIPLY_ADD:
        return multiply_add(a, b, c)
    if code == codes.RELU:
        z = multiply_add(a, b, c)
        return if_less(z, 0, 0, z)
    if code == codes.ELU:
        z = multiply_add(a, b, c)
        return if_less(0, z, z, exp(z) - 1)
    if code == codes.ELU_BACKWARD:  # b is ELU's result
        return if_less(0, b, a, multiply_add(a, b, a))
    if code == codes.HARDSWISH:
        return if_less(a, -3, 0, if_less(3, a, a, a * multiply_add(a, 1 / 6, 0.5)))
    if code == codes.HARDSWISH_BACKWARD:
        return if_at_most(b, -3, 0, if_less(b, 3, a * multiply_add(b, 1 / 3, 0.5), a))
    if code == codes.IF_LESS:
        return if_less(a, b, c, d)
    if code == codes.IF_AT_MOST:
        return if_at_most(a, b, c, d)
    if code == codes.MAXIMUM:  # a NaN in either stays
        return if_less(a, b, b, if_at_most(b, a, a, a + b))
    if code == codes.LERP:
        return if_less(c, 1, multiply_add(c, b - a, a), b)
    if code in (codes.EXP, codes.SIGMOID):
        return exp(a) if code == codes.EXP else 1 / (1 + exp(0 - a))
    if code == codes.DIVIDE:
        return a / b
    if code in (codes.FLOOR, codes.SQRT):
        return floor(a) if code == codes.FLOOR else sqrt(a)
    if code in (codes.LOG, codes.TANH):
        return log(a) if code == codes.LOG else tanh(a)
    return erf(a) if code == codes.ERF else sin(a, b)


@inlined
def each_row(code: int, count: int, out: View, a: View, b: View, c: View, d: View) -> None:
    for j in range(count):
        x, y = read(a, j * a.step), read(b, j * b.step)
        z, w = read(c, j * c.step), read(d, j * d.step)
        as_rows(out.start + j * out.step)[0] = apply(code, x, y, z, w)


@kernel
def map_rows(code: int, count: int, out: View, a: View, b: View, c: View, d: View) -> None:
    """The commonest instructions get loops of their own."""
    if code == codes.MULTIPLY_ADD:
        each_row(codes.MULTIPLY_ADD, count, out, a, b, c, d)
    elif code == codes.RELU:
        each_row(codes.RELU, count, out, a, b, c, d)
    elif code == codes.IF_AT_MOST:
        each_row(codes.IF_AT_MOST, count, out, a, b, c, d)
    elif code == codes.ELU_BACKWARD:
        each_row(codes.ELU_BACKWARD, count, out, a, b, c, d)
    elif code == codes.LERP:
        each_row(codes.LERP, count, out, a, b, c, d)
    elif code == codes.ELU:
        each_row(codes.ELU, count, out, a, b, c, d)
    elif code == codes.EXP:
        each_row(codes.EXP, count, out, a, b, c, d)
    else:
        each_row(code, count, out, a, b, c, d)


@inlined
def in_rows(x: View, step: int) -> View:
    """Floats that lie 0 or 1 apart, WIDTH to a row."""
    return View(x.start, step * WIDTH, x.length // WIDTH, step * WIDTH, step == 1)


@kernel
def gathered(x: View, first: int, count: int, spare: Floats) -> View:
    if x.step == 0:
        return x
    for lane in range(count):
        spare[lane] = x.start[(first + lane) * x.step]
    return View(spare, 0, 1, 0, True)


@kernel
def map_floats(
    code: int, count: int, out: View, a: View, b: View, c: View, d: View, spare: Floats
) -> None:
    """An elementwise instruction on values that all samples share, such as weights."""
    whole = count // WIDTH if max(out.step, a.step, b.step, c.step, d.step) == 1 else 0
    operands = in_rows(a, a.step), in_rows(b, b.step), in_rows(c, c.step), in_rows(d, d.step)
    map_rows(code, whole, in_rows(out, 1), *operands)
    for first in range(whole * WIDTH, count, WIDTH):
        lanes = min(WIDTH, count - first)
        x, y = gathered(a, first, lanes, spare), gathered(b, first, lanes, spare + WIDTH)
        z = gathered(c, first, lanes, spare + 2 * WIDTH)
        w = gathered(d, first, lanes, spare + 3 * WIDTH)
        map_rows(code, 1, View(spare, 0, 1, 0, True), x, y, z, w)
        for lane in range(lanes):
            out.start[(first + lane) * out.step] = spare[lane]


@inlined
def sum_of_products(a: View, b: View, length: int) -> Vector:
    held = repeat(0)
    for k in range(length):
        held = multiply_add(read(a, k * a.inner), read(b, k * b.inner), held)
    return held


@kernel
def reduce(code: int, out: View, a: View, b: View) -> None:
    if code == codes.LARGEST:
        held = read(a, 0)
        for k in range(1, a.length):
            held = apply(codes.MAXIMUM, held, read(a, k * a.inner), held, held)
    elif out.is_rows:
        held = sum_of_products(a, b, a.length)
    else:
        whole = a.length // WIDTH if max(a.inner, b.inner) == 1 else 0
        rest = total(sum_of_products(in_rows(a, a.inner), in_rows(b, b.inner), whole))
        for k in range(whole * WIDTH, a.length):
            rest += a.start[k * a.inner] * b.start[k * b.inner]
        held = repeat(rest)
    if out.is_rows:
        as_rows(out.start)[0] = held
    else:
        out.start[0] = total(if_less(lane_numbers(), 1, held, 0))


@kernel
def normalise(out: View, a: View, epsilon: float) -> None:
    """ẑ = (z − mean z) / σ, and then 1/σ."""
    z, normed, count = as_rows(a.start), as_rows(out.start), a.length
    mean = variance = repeat(0)
    for k in range(count):
        mean += z[k]
    mean /= count
    for k in range(count):
        variance = multiply_add(z[k] - mean, z[k] - mean, variance)
    normed[count] = scale = 1 / sqrt(variance / count + epsilon)
    for k in range(count):
        normed[k] = (z[k] - mean) * scale


@kernel
def normalise_backward(out: View, a: View, b: View, c: View) -> None:
    """(g − mean g − ẑ mean(g ẑ)) / σ, where g = a · b, and c is what `normalise` gave."""
    normed, count = as_rows(c.start), a.length
    mean = along = repeat(0)
    for k in range(count):
        g = read(a, k * a.inner) * read(b, k * b.inner)
        mean, along = mean + g, multiply_add(g, normed[k], along)
    mean, along, scale = mean / -count, along / -count, normed[count]
    for k in range(count):
        centred = multiply_add(read(a, k * a.inner), read(b, k * b.inner), mean)
        as_rows(out.start)[k] = multiply_add(normed[k], along, centred) * scale


@kernel
def load(count: int, rows: Floats, a: View, at: Context) -> None:
    """Lanes with no sample keep what they held, and no sum counts them."""
    source = a.start + at.first * a.inner
    if a.inner == 1 and at.samples == WIDTH:
        for j in range(count):
            as_rows(rows)[j] = as_rows(source + j * a.step)[0]
    elif a.step == 1 and min(count, at.samples) >= LANES:
        transpose(source, a.inner, at.samples, count, rows, WIDTH)
    else:
        for j in range(count):
            for sample in range(at.samples):
                rows[j * WIDTH + sample] = source[j * a.step + sample * a.inner]


@kernel
def adam(
    settings: Doubles, update: int, count: int, w: Floats, g: Floats, m: Floats, v: Floats
) -> None:
    """One step of Adam (Kingma and Ba 2015), with weight decay in either of its forms.

    m ← β₁ m + (1 − β₁) g,   v ← β₂ v + (1 − β₂) g²
    w ← w − rate · m / (1 − β₁ᵗ) / (√(v / (1 − β₂ᵗ)) + ε)
    """
    t, beta1, beta2 = settings[0] + update // int(settings[1]), settings[3], settings[4]
    rate, unbias = float32(settings[2] / (1 - beta1**t)), float32(1 / math.sqrt(1 - beta2**t))
    epsilon, penalty, kept = float32(settings[5]), float32(settings[6]), float32(settings[7])
    for index in range(count):
        gradient = g[index] + penalty * w[index]
        m[index] = mean = float32(beta1) * m[index] + float32(1 - beta1) * gradient
        v[index] = square = float32(beta2) * v[index] + float32(1 - beta2) * gradient * gradient
        w[index] = kept * w[index] - rate * mean / (float32(math.sqrt(square)) * unbias + epsilon)
