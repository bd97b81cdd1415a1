"""Torch's operators, as instructions or as simpler operators. Torch's own table has the rest."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ddpg_lightning.engine.graph import Unrecordable
from ddpg_lightning.engine.kernels import codes
from ddpg_lightning.engine.kernels.codes import IF_AT_MOST, IF_LESS, MULTIPLY_ADD


class Elementwise(NamedTuple):
    code: int
    operands: tuple[Any, ...]


def line(code: int, *operands: Any) -> Elementwise:
    return Elementwise(code, operands)


def scaled(x: Any, factor: float) -> Any:
    return x if factor == 1 else x * factor


def divide(a: Tensor, b: Any, rounding_mode: str | None = None) -> Any:
    if rounding_mode:
        return (a / b).floor() if rounding_mode == "floor" else (a / b).trunc()
    is_number = not isinstance(b, Tensor) and b != 0
    return line(MULTIPLY_ADD, a, 1 / b, 0) if is_number else line(codes.DIVIDE, a, b)


def power(x: Any, exponent: Any) -> Any:
    if not isinstance(x, Tensor) and x > 0:
        return (exponent * math.log(x)).exp()
    if isinstance(exponent, Tensor):
        raise Unrecordable("raises to the power of a tensor")
    if exponent < 0:
        return x.pow(-exponent).reciprocal()
    if exponent != int(exponent):
        return x.sqrt() if exponent == 0.5 else (exponent * x.log()).exp()
    if exponent <= 1:
        return line(MULTIPLY_ADD, x if exponent else 1, 1, 0)
    return x.pow(exponent - 1) * x


def clamp(x: Tensor, min: Any = None, max: Any = None) -> Any:
    if isinstance(min, Tensor) or isinstance(max, Tensor):
        x = x if min is None else torch.maximum(x, min)
        return x if max is None else torch.minimum(x, max)
    if max is None:
        return line(IF_LESS, x, min, min, x)
    x = x if min is None else x.clamp(min=min)
    return line(IF_LESS, max, x, max, x)


def converted(x: Tensor, dtype: torch.dtype | None = None, **_: Any) -> Any:
    if dtype is torch.bool:
        return x != 0
    return x.trunc() if dtype and x.is_floating_point() and not dtype.is_floating_point else x


def log1p(x: Tensor) -> Tensor:
    """log(1 + x), corrected for the rounding of 1 + x."""
    near = 1 + x
    return near.log() - torch.where(x.abs() < 0.5, (near - 1 - x) / near, 0)


def asinh(x: Tensor) -> Tensor:
    near = log1p(x.abs() + x * x / (1 + (1 + x * x).sqrt()))
    return x.sign() * torch.where(x.abs() > 1e9, x.abs().log() + math.log(2), near)


def elu_backward(g: Tensor, alpha: Any, scale: Any, inner: Any, is_result: bool, x: Tensor) -> Any:
    if (alpha, scale, inner) != (1, 1, 1):
        return NotImplemented
    return line(codes.ELU_BACKWARD, g, x if is_result else torch.ops.aten.elu(x))


def softmax(x: Tensor, dim: int, _: bool) -> Tensor:
    powers = (x - x.amax(dim, keepdim=True)).exp()
    return powers * powers.sum(dim, keepdim=True).reciprocal()


def variance(x: Tensor, dim: Any = None, *older: int, **options: Any) -> Any:
    if older:  # prims.var has its correction here
        options["correction"] = older[0]
    squares = (x - x.mean(dim, keepdim=True)).square().sum(dim, options.get("keepdim", False))
    correction = options.get("correction")
    return squares / (x.numel() // squares.numel() - (1 if correction is None else correction))


def extreme(sign: int, x: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """`max`, or with a sign of −1 `min`."""
    if dim is None:
        return sign * (sign * x).amax()
    values, size = sign * (sign * x).amax(dim, keepdim=True), x.shape[dim]
    indices = torch.where((x == values).movedim(dim, -1), torch.arange(size), size).amin(-1)
    return (values, indices.unsqueeze(dim)) if keepdim else (values.squeeze(dim), indices)


def one_hot(index: Tensor, dim: int, size: int) -> Tensor:
    return index.movedim(dim, -1).unsqueeze(-1) == torch.arange(size)


def gather(x: Tensor, dim: int, index: Tensor, **_: Any) -> Tensor:
    chosen = torch.where(one_hot(index, dim, x.shape[dim]), x.movedim(dim, -1).unsqueeze(-2), 0)
    return chosen.sum(-1).movedim(-1, dim)


def scatter(adds: bool, x: Tensor, dim: int, index: Tensor, source: Any) -> Tensor:
    source = torch.as_tensor(source, dtype=x.dtype).expand(index.shape).movedim(dim, -1)
    out = x.movedim(dim, -1)
    for turn, is_hit in enumerate(one_hot(index, dim, x.shape[dim]).unbind(-2)):
        out = torch.where(is_hit, source[..., turn, None] + (out if adds else 0), out)
    return out.movedim(-1, dim)


def index_select(x: Tensor, dim: int, index: Tensor) -> Tensor:
    moved = x.movedim(dim, -1)
    return moved.gather(-1, index.expand(*moved.shape[:-1], -1)).movedim(-1, dim)


def index(x: Tensor, indices: list[Tensor | None]) -> Any:
    *skipped, last = indices
    if any(each is not None for each in skipped) or last is None or last.dtype is torch.bool:
        return NotImplemented
    dim, flat = len(skipped), last.flatten()
    chosen = index_select(x, dim, torch.where(flat < 0, flat + x.shape[dim], flat))
    return chosen.reshape(*x.shape[:dim], *last.shape, *x.shape[dim + 1 :])


def sort(x: Tensor, dim: int = -1, descending: bool = False, **_: Any) -> tuple[Tensor, Tensor]:
    """Sorts by counting, for each element, those that come before it."""
    keys, numbers = (-x if descending else x).movedim(dim, -1), torch.arange(x.shape[dim])
    a, b = keys.unsqueeze(-1), keys.unsqueeze(-2)
    ranks = torch.where(numbers < numbers[:, None], b <= a, b < a).sum(-1)
    indices = torch.where(ranks.unsqueeze(-2) == numbers[:, None], numbers, 0).sum(-1)
    return x.gather(dim, indices.movedim(-1, dim)), indices.movedim(-1, dim)


def batch_norm(x: Tensor, gain: Any, shift: Any, mean: Any, variance: Any, *options: Any) -> Any:
    is_training, _, epsilon = options
    if is_training:
        return NotImplemented
    y = (x.movedim(1, -1) - mean) * (variance + epsilon).rsqrt()
    return (y if gain is None else y * gain + shift).movedim(-1, 1), None, None


def cumulative_sum(x: Tensor, dim: int, **_: Any) -> Tensor:
    return (x.movedim(dim, -1) @ torch.ones(x.shape[dim], x.shape[dim]).triu()).movedim(-1, dim)


def weight_norm(v: Tensor, g: Tensor, dim: int = 0) -> tuple[Tensor, Tensor]:
    norms = v.square().sum([d for d in range(v.ndim) if d != dim], keepdim=True).sqrt()
    return v * (g / norms), norms


def weight_norm_backward(gradient: Tensor, v: Tensor, g: Tensor, norms: Tensor, dim: int) -> Any:
    along = (gradient * v).sum([d for d in range(v.ndim) if d != dim], keepdim=True) / norms
    return g / norms * (gradient - v * (along / norms)), along


def mean(x: Tensor, dim: list[int] | None = None, keepdim: bool = False, **_: Any) -> Tensor:
    total = x.sum(dim, keepdim=keepdim)
    return total / (x.numel() // total.numel())


UNARY = {
    "exp": codes.EXP, "log": codes.LOG, "sqrt": codes.SQRT, "floor": codes.FLOOR,
    "tanh": codes.TANH, "sigmoid": codes.SIGMOID, "erf": codes.ERF,
}  # fmt: skip
# Each gives an instruction, or its result by other operators, or NotImplemented. True is 1.
RULES: dict[str, Callable[..., Any]] = {
    **{name: functools.partial(line, code) for name, code in UNARY.items()},
    **dict.fromkeys(["mul", "bitwise_and"], lambda a, b: line(MULTIPLY_ADD, a, b, 0)),
    **dict.fromkeys(["maximum", "bitwise_or"], lambda a, b: line(codes.MAXIMUM, a, b)),
    **dict.fromkeys(["bitwise_not", "logical_not"], lambda x: x == 0),
    "add": lambda a, b, alpha=1: line(MULTIPLY_ADD, b, alpha, a),
    "sub": lambda a, b, alpha=1: line(MULTIPLY_ADD, b, -alpha, a),
    "rsub": lambda a, b, alpha=1: line(MULTIPLY_ADD, a, -alpha, b),
    "neg": lambda x: line(MULTIPLY_ADD, x, -1, 0),
    "addcmul": lambda c, a, b, value=1: line(MULTIPLY_ADD, a, scaled(b, value), c),
    "div": divide,
    "reciprocal": lambda x: line(codes.DIVIDE, 1, x),
    "rsqrt": lambda x: x.sqrt().reciprocal(),
    "pow": power,
    "lt": lambda a, b: line(IF_LESS, a, b, 1, 0),
    "gt": lambda a, b: line(IF_LESS, b, a, 1, 0),
    "le": lambda a, b: line(IF_AT_MOST, a, b, 1, 0),
    "ge": lambda a, b: line(IF_AT_MOST, b, a, 1, 0),
    "eq": lambda a, b: line(IF_AT_MOST, a, b, a >= b, 0),
    "ne": lambda a, b: line(MULTIPLY_ADD, a == b, -1, 1),
    "logical_and": lambda a, b: (a != 0) & (b != 0),
    "logical_or": lambda a, b: (a != 0) | (b != 0),
    "where": lambda condition, a, b: line(IF_LESS, 0, condition, a, b),
    "masked_fill": lambda x, mask, value: line(IF_LESS, 0, mask, value, x),
    "minimum": lambda a, b: -torch.maximum(-a, -b),
    "clamp": clamp,
    "relu": lambda x: line(codes.RELU, x, 1, 0),
    "threshold_backward": lambda g, x, threshold: line(IF_AT_MOST, x, threshold, 0, g),
    "elu": lambda x, *scales: line(codes.ELU, x, 1, 0) if set(scales) <= {1} else NotImplemented,
    "hardswish": lambda x: line(codes.HARDSWISH, x),
    "hardswish_backward": lambda g, x: line(codes.HARDSWISH_BACKWARD, g, x),
    "elu_backward": elu_backward,
    "abs": lambda x: line(IF_LESS, x, 0, -x, x),
    **dict.fromkeys(["sign", "sgn"], lambda x: line(IF_LESS, x, 0, -1, x > 0)),
    "ceil": lambda x: -(-x).floor(),
    "trunc": lambda x: x.sign() * x.abs().floor(),
    "round": lambda x: line(MULTIPLY_ADD, x + 1.5 * 2**23, 1, -1.5 * 2**23),
    "sin": lambda x: line(codes.SIN, x, 0),
    "cos": lambda x: line(codes.SIN, x, 0.5),
    "log1p": log1p,
    "expm1": lambda x: (x / 2).tanh() * (x.exp() + 1),
    "cosh": lambda x: (x.exp() + (-x).exp()) / 2,
    "sinh": lambda x: x.tanh() * x.cosh(),
    "asinh": asinh,
    "atanh": lambda x: (log1p(x) - log1p(-x)) / 2,
    "isnan": lambda x: x != x,
    "isinf": lambda x: x.abs() == math.inf,
    **dict.fromkeys(["_to_copy", "convert_element_type"], converted),
    "clone": lambda x, **_: x,
    "copy": lambda x, source, *_: source.to(x.dtype),
    "fill": lambda _, value: line(MULTIPLY_ADD, value, 1, 0),
    "zero": lambda _: line(MULTIPLY_ADD, 0, 1, 0),
    "_softmax": softmax,
    "mean": mean,
    "var": variance,
    "var_mean": lambda x, dim, **how: (x.var(dim, **how), x.mean(dim, how.get("keepdim", False))),
    "std": lambda *args, **options: torch.var(*args, **options).sqrt(),
    "amin": lambda x, *args: -torch.ops.aten.amax(-x, *args),
    "max": functools.partial(extreme, 1),
    "min": functools.partial(extreme, -1),
    "argmax": lambda x, dim, keepdim=False: x.max(dim, keepdim)[1],
    "argmin": lambda x, dim, keepdim=False: x.min(dim, keepdim)[1],
    "gather": gather,
    "scatter": functools.partial(scatter, False),
    "scatter_add": functools.partial(scatter, True),
    "index": index,
    "index_select": index_select,
    "sort": sort,
    "topk": lambda x, k, dim=-1, largest=True, *_: [
        y.narrow(dim, 0, k) for y in sort(x, dim, largest)
    ],
    "native_batch_norm": batch_norm,
    "cumsum": cumulative_sum,
    "mv": lambda matrix, vector: (matrix * vector).sum(-1),
    "dot": lambda a, b: (a * b).sum(),
    "_weight_norm_interface": weight_norm,
    "_weight_norm_interface_backward": weight_norm_backward,
}
# These only move their first argument's elements, so they run on its ids as they are.
MOVES = {
    "cat", "stack", "repeat", "flip", "roll", "tril", "triu", "index", "index_select",
    "slice_backward", "select_backward",
}  # fmt: skip
VIEWS = {"_unsafe_view", "unsafe_split", "unsafe_split_with_sizes", "unsafe_chunk"}
