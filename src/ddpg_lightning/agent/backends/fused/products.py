"""The three matrix products of a linear layer, on one panel.

A panel is WIDTH samples, stored a feature to a row, so that one Vector holds one feature of them
all. A weight is then always a number times a Vector: the parameters are read where they lie, with
no packing, whatever the layer's shape. W is [inputs + 1, outputs], its last row the bias, and x
ends in a row of ones.
"""

from ddpg_lightning.agent.backends.fused.compiling import inlined, kernel
from ddpg_lightning.agent.backends.fused.simd import (
    LANES,
    TILE_ROWS,
    WIDTH,
    Floats,
    Rows,
    as_floats,
    repeat,
    tile,
    total,
    transpose_square,
)

full_tile, four_rows, one_row = tile(TILE_ROWS), tile(4), tile(1)


@inlined
def multiply(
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
    """out[r] = Σ_k a[r, k] b[k], or += that, where a[r, k] lies at r · row_step + k · step."""
    row = 0
    while row < count:
        left, source, place = count - row, a + row * row_step, out + row * out_step
        if left >= TILE_ROWS and not 8 <= left <= 9:  # two fours beat a six and single rows
            full_tile(source, row_step, step, b, length, place, out_step, adds)
            row += TILE_ROWS
        elif left >= 4:
            four_rows(source, row_step, step, b, length, place, out_step, adds)
            row += 4
        else:
            one_row(source, row_step, step, b, length, place, out_step, adds)
            row += 1


@kernel
def linear(weights: Floats, inputs: int, outputs: int, x: Rows, z: Rows) -> None:
    """z_o = Σ_i W_io x_i"""
    multiply(weights, 1, outputs, x, inputs + 1, as_floats(z), WIDTH, outputs, False)


@kernel
def input_gradient(weights: Floats, inputs: int, outputs: int, dz: Rows, dx: Rows) -> None:
    """∂L/∂x_i = Σ_o W_io ∂L/∂z_o"""
    multiply(weights, outputs, 1, dz, outputs, as_floats(dx), WIDTH, inputs, False)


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
            transpose(as_floats(dz + start), WIDTH, WIDTH, WIDTH, as_floats(square), WIDTH)
            # Lanes past a row's end add zero to what follows.
            multiply(
                as_floats(x), WIDTH, 1, square, WIDTH, gradient + start, outputs, inputs + 1, True
            )


@kernel
def transpose(
    source: Floats, source_step: int, rows: int, columns: int, destination: Floats, step: int
) -> None:
    """Of LANES rows and columns or more. The last square of each overlaps the one before."""
    for top in range(0, rows, LANES):
        for left in range(0, columns, LANES):
            row, column = min(top, rows - LANES), min(left, columns - LANES)
            place = destination + (column * step + row)
            transpose_square(source + (row * source_step + column), source_step, place, step)
