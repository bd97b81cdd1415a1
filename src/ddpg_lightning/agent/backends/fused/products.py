"""The three matrix products of a linear layer, on one panel.

A panel is WIDTH samples, stored a feature to a row, so that one Vector holds one feature of them
all. A weight is then always a number times a Vector: the parameters are read where they lie, with
no packing, whatever the layer's shape. W is [inputs + 1, outputs], its last row the bias, and x
ends in a row of ones.
"""

from ddpg_lightning.agent.backends.fused.compiling import kernel
from ddpg_lightning.agent.backends.fused.simd import (
    LANES,
    WIDTH,
    Floats,
    Rows,
    Vector,
    as_floats,
    as_rows,
    multiply_add,
    repeat,
    total,
    transpose_square,
)


@kernel
def four_sums(
    a: Floats, row_step: int, step: int, b: Rows, length: int
) -> tuple[Vector, Vector, Vector, Vector]:
    """Σ_k a[r, k] b[k] for four rows r. The sums stay in registers, and share each load of b."""
    first = second = third = fourth = repeat(0)
    for k in range(length):
        column, vector = a + k * step, b[k]
        first = multiply_add(column[0], vector, first)
        second = multiply_add(column[row_step], vector, second)
        third = multiply_add(column[2 * row_step], vector, third)
        fourth = multiply_add(column[3 * row_step], vector, fourth)
    return first, second, third, fourth


@kernel
def one_sum(a: Floats, step: int, b: Rows, length: int) -> Vector:
    """Σ_k a[k] b[k]"""
    result = repeat(0)
    for k in range(length):
        result = multiply_add(a[k * step], b[k], result)
    return result


@kernel
def multiply(
    a: Floats, row_step: int, step: int, b: Rows, length: int, out: Rows, count: int
) -> None:
    """out[r] = Σ_k a[r, k] b[k], where a[r, k] lies at r · row_step + k · step."""
    tiled = count - count % 4
    for r in range(0, tiled, 4):
        sums = four_sums(a + r * row_step, row_step, step, b, length)
        out[r], out[r + 1], out[r + 2], out[r + 3] = sums
    for r in range(tiled, count):
        out[r] = one_sum(a + r * row_step, step, b, length)


@kernel
def linear(weights: Floats, inputs: int, outputs: int, x: Rows, z: Rows) -> None:
    """z_o = Σ_i W_io x_i"""
    multiply(weights, 1, outputs, x, inputs + 1, z, outputs)


@kernel
def input_gradient(weights: Floats, inputs: int, outputs: int, dz: Rows, dx: Rows) -> None:
    """∂L/∂x_i = Σ_o W_io ∂L/∂z_o"""
    multiply(weights, outputs, 1, dz, outputs, dx, inputs)


@kernel
def add_weight_gradient(
    gradient: Floats, inputs: int, outputs: int, x: Rows, dz: Rows, square: Rows
) -> None:
    """∂L/∂W_io += Σ_samples x_i ∂L/∂z_o"""
    for start in range(0, outputs, WIDTH):
        columns = min(WIDTH, outputs - start)
        if columns <= WIDTH // 8:
            for i in range(inputs + 1):
                for o in range(start, start + columns):
                    gradient[i * outputs + o] += total(x[i] * dz[o])
        else:
            # The sum runs over samples, so here a Vector must hold WIDTH outputs of one sample.
            for padding in range(start + columns, start + WIDTH):
                dz[padding] = repeat(0)
            transpose(as_floats(dz + start), as_floats(square))
            add_columns(gradient + start, outputs, as_floats(x), inputs + 1, square)


@kernel
def add_columns(gradient: Floats, stride: int, x: Floats, count: int, dz: Rows) -> None:
    """gradient[i, :WIDTH] += Σ_s x[i, s] dz[s]. Lanes past a row's end add zero to what follows."""
    tiled = count - count % 4
    for i in range(0, tiled, 4):
        first, second, third, fourth = four_sums(x + i * WIDTH, WIDTH, 1, dz, WIDTH)
        as_rows(gradient + i * stride)[0] += first
        as_rows(gradient + (i + 1) * stride)[0] += second
        as_rows(gradient + (i + 2) * stride)[0] += third
        as_rows(gradient + (i + 3) * stride)[0] += fourth
    for i in range(tiled, count):
        as_rows(gradient + i * stride)[0] += one_sum(x + i * WIDTH, 1, dz, WIDTH)


@kernel
def transpose(source: Floats, destination: Floats) -> None:
    """Transpose WIDTH × WIDTH floats."""
    for row in range(0, WIDTH, LANES):
        for column in range(0, WIDTH, LANES):
            transpose_square(source + (row * WIDTH + column), destination + (column * WIDTH + row))
