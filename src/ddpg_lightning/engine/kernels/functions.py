"""Elementary functions of a Vector, to about float32's precision, and random numbers."""

import math
from typing import Any

from numpy import float32, uint64

from ddpg_lightning.engine.kernels.compiling import inlined
from ddpg_lightning.engine.kernels.simd import (
    Vector,
    absolute,
    biased_exponent,
    floor,
    if_at_most,
    if_less,
    multiply_add,
    power_of_two,
    repeat,
)

ROUNDS_TO_WHOLE, LN_2 = 1.5 * 2**23, math.log(2)
PI_HEAD = float(float32(math.pi))
EXP_SERIES = tuple(1 / math.factorial(n) for n in range(6, -1, -1))
SIN_SERIES = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(6, -1, -1))
ERF_SERIES = (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592)


@inlined
def polynomial(x: Vector, coefficients: Any) -> Vector:
    """Evaluates a polynomial by Horner's rule. The highest power's coefficient comes first."""
    value = repeat(coefficients[0])
    for coefficient in coefficients[1:]:
        value = multiply_add(value, x, coefficient)
    return value


@inlined
def exp(x: Vector) -> Vector:
    """2ⁿ eʳ, with |r| ≤ ln 2 / 2. At the bounds, 2ⁿ becomes 0 and infinity."""
    x = if_less(x, -88, -88, if_less(89, x, 89, x))
    shifted = multiply_add(x, 1 / LN_2, ROUNDS_TO_WHOLE)
    r = multiply_add(shifted - ROUNDS_TO_WHOLE, -LN_2, x)
    return polynomial(r, EXP_SERIES) * power_of_two(shifted)


@inlined
def log(x: Vector) -> Vector:
    """n ln 2 + 2 atanh((m − 1) / (m + 1)), where x = 2ⁿ m and m is near 1."""
    n = biased_exponent(x * math.sqrt(2)) - 127
    m = x * power_of_two(ROUNDS_TO_WHOLE - n)
    s = (m - 1) / (m + 1)
    value = multiply_add(n, LN_2, s * polynomial(s * s, (2 / 9, 2 / 7, 2 / 5, 2 / 3, 2.0)))
    value = if_less(1e38, x, if_less(x, math.inf, 88, x), value)
    return if_less(x, 0, math.nan, if_at_most(x, 0, -math.inf, value))


@inlined
def tanh(x: Vector) -> Vector:
    near_zero = x * polynomial(x * x, (62 / 2835, -17 / 315, 2 / 15, -1 / 3, 1.0))
    return if_less(absolute(x), 0.25, near_zero, 1 - 2 / (exp(2 * x) + 1))


@inlined
def erf(x: Vector) -> Vector:
    """Abramowitz and Stegun's formula 7.1.26."""
    t = 1 / multiply_add(absolute(x), 0.3275911, 1)
    size = 1 - t * polynomial(t, ERF_SERIES) * exp(0 - x * x)
    return if_less(x, 0, 0 - size, size)


@inlined
def sin(x: Vector, phase: Vector) -> Vector:
    """sin(x + π · phase)"""
    turns = floor(multiply_add(x, 1 / math.pi, phase + 0.5))
    r = multiply_add(phase - turns, math.pi - PI_HEAD, multiply_add(phase - turns, PI_HEAD, x))
    return (1 - 2 * turns + 4 * floor(turns / 2)) * r * polynomial(r * r, SIN_SERIES)


@inlined
def mixed(key: Any, counter: Any) -> Any:
    """SplitMix64's output (Steele, Lea and Flood 2014), for uint64 numbers or NumPy arrays."""
    x = key + counter * uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> uint64(27))) * uint64(0x94D049BB133111EB)
    return x ^ (x >> uint64(31))


@inlined
def uniform(key: Any, update: Any, index: Any) -> Any:
    """A number strictly between 0 and 1, which depends on its arguments alone."""
    return (
        float32(mixed(mixed(mixed(key, key), update), index) >> uint64(41)) + float32(0.5)
    ) * float32(2**-23)
