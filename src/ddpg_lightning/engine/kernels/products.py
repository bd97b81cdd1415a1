"""The matrix products of a linear layer, on one panel.

A panel is WIDTH samples, stored a feature to a row, so that one Vector holds one feature of them
all. A weight is then always a number times a Vector: the parameters are read where they lie, with
no packing, whatever the layer's shape.
"""

from collections.abc import Callable
from typing import NamedTuple

from ddpg_lightning.engine.kernels import simd
from ddpg_lightning.engine.kernels.compiling import kernel
from ddpg_lightning.engine.kernels.simd import LANES, TILE_ROWS, WIDTH, Floats, Rows, as_floats


class Product(NamedTuple):
    """out[r] = bias[r] + Σ_k a[r · row_step + k · step] b[k], or += that. Steps are in floats."""

    a: Floats
    row_step: int
    step: int
    b: Rows
    length: int
    out: Floats
    out_step: int
    bias: Floats
    bias_step: int
    adds: bool


def tiling(add_product: Callable) -> Callable[[Product, int], None]:
    """A kernel that computes a product's first `count` rows, in tiles."""
    full_tile, four_rows, one_row = (simd.tile(rows, add_product) for rows in (TILE_ROWS, 4, 1))

    @kernel
    def multiply(product: Product, count: int) -> None:
        row = 0
        while row < count:
            left = count - row
            if left >= TILE_ROWS and not 8 <= left <= 9:  # two fours beat a six and single rows
                full_tile(product, row)
                row += TILE_ROWS
            elif left >= 4:
                four_rows(product, row)
                row += 4
            else:
                one_row(product, row)
                row += 1

    return multiply


multiply = tiling(simd.add_product)


@kernel
def weight_gradient(product: Product, count: int, b: Rows, columns: int) -> None:
    """out[r, c] = Σ_samples a[r] b[c]. The product's own b is room for transposing this b."""
    a, _, _, square, samples, out, out_step, zero, _, adds = product
    # Lanes past a row's end put zeros on the next, so the last columns go first.
    for start in range((columns - 1) // WIDTH * WIDTH, -1, -WIDTH):
        source = b + start
        if columns - start < WIDTH:
            source = square + WIDTH
            for j in range(WIDTH):
                source[j] = b[start + j] if start + j < columns else simd.repeat(0)
        transpose(as_floats(source), WIDTH, WIDTH, WIDTH, as_floats(square), WIDTH)
        multiply(Product(a, WIDTH, 1, square, samples, out + start, out_step, zero, 0, adds), count)


@kernel
def transpose(
    source: Floats, source_step: int, rows: int, columns: int, destination: Floats, step: int
) -> None:
    """Transposes a matrix of at least LANES × LANES, in squares of which the last may overlap."""
    for top in range(0, rows, LANES):
        for left in range(0, columns, LANES):
            row, column = min(top, rows - LANES), min(left, columns - LANES)
            corner = destination + (column * step + row)
            simd.transpose_square(source + (row * source_step + column), source_step, corner, step)
