"""The few operations that have instructions, on tensors' ids. Torch's are broken down to these."""

import math

import numpy as np

from ddpg_lightning.engine.graph import SAMPLE_BITS, SAMPLE_MASK, Graph, Ids, Operand, runs
from ddpg_lightning.engine.kernels import codes
from ddpg_lightning.engine.kernels.simd import WIDTH

LEAST_BF16_WIDTH = 32  # thinner layers gain nothing, and they hold the raw inputs and the outputs
ONE = np.array(1 << SAMPLE_BITS)


def distinct(ids: Ids) -> Ids:
    """Returns the ids without the repeats that broadcasting made."""
    for axis, size in enumerate(ids.shape):
        first = ids.take([0], axis) if size > 1 else ids
        if size > 1 and ids.flat[0] == ids.take([1], axis).flat[0] and (ids == first).all():
            ids = first
    return ids


def elementwise(graph: Graph, code: int, *operands: Ids) -> Ids:
    reduced = [distinct(each) for each in operands]
    shape = np.broadcast_shapes(*(each.shape for each in reduced))
    flats = [np.broadcast_to(x, shape).ravel() if x.size > 1 else x.ravel() for x in reduced]
    out = np.full(math.prod(shape), -1)  # first the elements that belong to a sample
    if (order := graph.by_sample(*(x for x in flats if len(x) == len(out)))) is not None:
        rows = (
            graph.rows(x[order]) if len(x) == len(out) else graph.floats(x).repeat(order.shape[1])
            for x in flats
        )
        out[order] = graph.ids(graph.map(code, True, *rows))
    if (is_left := out < 0).any():
        floats = (graph.floats(np.broadcast_to(x, out.shape)[is_left]) for x in flats)
        out[is_left] = graph.map(code, False, *floats) << SAMPLE_BITS
    return np.broadcast_to(out.reshape(shape), np.broadcast_shapes(*(x.shape for x in operands)))


def add(graph: Graph, a: Ids, b: Ids) -> Ids:
    return elementwise(graph, codes.MULTIPLY_ADD, a, ONE, b)


def lines_by_sample(graph: Graph, x: Ids) -> np.ndarray | None:
    """Groups a matrix's lines by sample, [N, groups]. Returns None if a line mixes samples."""
    samples = x & SAMPLE_MASK
    own = samples.max(axis=1)
    return graph.by_sample(own) if ((samples == own[:, None]) | (samples == 0)).all() else None


def reduce(graph: Graph, code: int, x: Ids) -> Ids:
    """The SUM or the LARGEST of each line: [outputs, terms] → [outputs]."""
    if x.shape[1] == 1:
        return x[:, 0]
    order = lines_by_sample(graph, x)
    if order is not None and order.size == len(x):
        rows = graph.rows(x[order].reshape(len(order), -1)).reshape(-1, x.shape[1])
        out = np.empty(len(x), np.int64)
        out[order] = graph.ids(reduce_locations(graph, code, rows, True))
        return out
    order = graph.by_sample(*x) if code == codes.SUM else None
    if order is not None and order.size == x.shape[1]:
        rows = graph.rows(x[:, order].swapaxes(0, 1).reshape(len(order), -1))
        grid = rows.reshape(len(x), -1)
        lines = grid.T if grid.shape[1] < len(grid) else grid
        sums = batch_sums(graph, lines.ravel()).reshape(lines.shape)
        floats = sums if lines is grid else sums.T
    else:
        floats = graph.floats(x)
    return reduce_locations(graph, code, floats, False) << SAMPLE_BITS


def reduce_locations(graph: Graph, code: int, x: np.ndarray, is_rows: bool) -> np.ndarray:
    """Reduces term by term or output by output, whichever takes fewer instructions."""
    (outputs, terms), ones = x.shape, np.ones_like(x[:, 0])
    if (terms - 1) * len(list(runs(x[:, 0]))) <= outputs * len(list(runs(x[0]))):
        held = x[:, 0]
        for term in x.T[1:]:
            operands = (held, ones, term) if code == codes.SUM else (held, term)
            folding = codes.MULTIPLY_ADD if code == codes.SUM else codes.MAXIMUM
            held = graph.map(folding, is_rows, *operands)
        return held
    lines = [graph.operand(graph.regular(line[None], is_rows)) for line in x]
    pairs = [graph.factors(each) if code == codes.SUM else (each,) for each in lines]
    return np.concatenate([graph.emit(code, (1, 1), is_rows, *each) for each in pairs])


def batch_sums(graph: Graph, rows: np.ndarray) -> np.ndarray:
    sums = []
    for start, stop in runs(rows):
        factors = graph.factors(graph.operand(rows[start:stop]))
        sums.append(graph.emit(codes.BATCH_SUM, (stop - start, 1), False, *factors))
    return np.concatenate(sums)


def matrix_products(graph: Graph, a: Ids, b: Ids, bias: Ids, in_bf16: bool) -> Ids:
    """A batched matrix product: one for each ensemble member or, as in attention, each sample."""
    orders = (lines_by_sample(graph, each.reshape(len(each), -1)) for each in (a, b))
    if len(a) > 1 and any(each is not None for each in orders):
        return by_terms(graph, a, b, bias)
    members = zip(a, b, bias, strict=True)
    return np.stack([matrix_product(graph, x, y, z, in_bf16) for x, y, z in members])


def matrix_product(graph: Graph, a: Ids, b: Ids, bias: Ids, in_bf16: bool) -> Ids:
    """[R, I] @ [I, C] + [R, C]"""
    for is_turned, (x, weights, shift) in enumerate([(a, b, bias), (b.T, a.T, bias.T)]):
        order = lines_by_sample(graph, x)
        # Such as a recurrent network's first state, or noise.
        if len(x) == graph.batch_size and not any((each & SAMPLE_MASK).any() for each in (a, b)):
            order = graph.samples - 1
        if order is not None and order.size == len(x) and not (weights & SAMPLE_MASK).any():
            out = linear(graph, x, order, graph.floats(weights), shift, in_bf16)
            return out.T if is_turned else out
    order = graph.by_sample(*a, *b.T)
    if order is not None and order.size == len(b):
        out = bias
        for terms in order.T:
            x, y = graph.rows(a.T[terms]), graph.rows(b[terms])
            out = add(graph, weight_gradient(graph, x, y, in_bf16) << SAMPLE_BITS, out)
        return out
    return by_terms(graph, a, b, bias)


def by_terms(graph: Graph, a: Ids, b: Ids, bias: Ids) -> Ids:
    """Any matrix product, as elementwise products and their sums."""
    pairs = a[..., None, :], b.swapaxes(-1, -2)[..., None, :, :]
    terms = elementwise(graph, codes.MULTIPLY_ADD, *pairs, 0 * ONE).reshape(bias.size, -1)
    return add(graph, reduce(graph, codes.SUM, terms).reshape(bias.shape), bias)


def linear(
    graph: Graph, x: Ids, order: np.ndarray, weights: np.ndarray, bias: Ids, in_bf16: bool
) -> Ids:
    """Each sample's lines of x, times weights that all samples share."""
    a, (inputs, outputs) = graph.operand(graph.regular(weights.T, False)), weights.shape
    is_bias = (bias == bias[0]).all() and not (bias[0] & SAMPLE_MASK).any()
    biases = graph.floats(bias[0] if is_bias else np.zeros_like(bias[0]))
    c = graph.operand(graph.regular(biases[:, None], False))
    rounds = in_bf16 and 1 in (a.step, a.inner) and min(inputs, outputs) >= LEAST_BF16_WIDTH
    out = np.empty(bias.shape, np.int64)
    for lines in order.T:
        b = graph.operand(graph.contiguous(graph.rows(x[lines]), True)[None])
        out[lines] = graph.ids(graph.emit(codes.LINEAR, (outputs, 1), True, a, b, c, number=rounds))
    return out if is_bias else add(graph, out, bias)


def weight_gradient(graph: Graph, a: np.ndarray, b: np.ndarray, in_bf16: bool) -> np.ndarray:
    """Σ_samples a[r] b[c], as [R, C] locations."""
    if len(a) <= 2 < len(b):
        return weight_gradient(graph, b, a, in_bf16).T
    x, y = graph.operand(graph.contiguous(a, True)), graph.contiguous(b, True)
    if len(b) > WIDTH // 4:
        rounds = in_bf16 and min(len(a), len(b)) >= LEAST_BF16_WIDTH
        operands = x, graph.operand(y[None]), graph.zero
        out = graph.emit(codes.WEIGHT_GRADIENT, (len(a), len(b)), False, *operands, number=rounds)
        return out.reshape(len(a), len(b))
    # Too few columns to fill a Vector.
    sums = [
        graph.emit(codes.BATCH_SUM, (len(a), 1), False, x, graph.operand(row)) for row in y[:, None]
    ]
    return graph.contiguous(np.column_stack(sums), False)


def normalise(graph: Graph, x: Ids, epsilon: Operand) -> Ids | None:
    """[R, F] → [R, F + 1]: each line standardised, and then 1/σ. None if samples mix."""
    if (order := lines_by_sample(graph, x)) is None or order.size < len(x):
        return None
    out = np.empty((len(x), x.shape[1] + 1), np.int64)
    for lines in order.T:
        z = graph.operand(graph.contiguous(graph.rows(x[lines]), True)[None])
        out[lines] = graph.ids(graph.emit(codes.NORM, (1, out.shape[1]), True, z, epsilon))
    return out


def normalise_backward(graph: Graph, gradient: Ids, normed: Ids) -> Ids:
    """The gradient through `normalise`, whose result was `normed`."""
    out, order = np.empty(gradient.shape, np.int64), graph.by_sample(normed[:, 0])
    assert order is not None
    for lines in order.T:
        incoming = graph.factors(
            graph.operand(graph.regular(graph.rows(gradient[lines])[None], True))
        )
        operands = *incoming, graph.operand(graph.rows(normed[lines])[None])
        out[lines] = graph.ids(
            graph.emit(codes.NORM_BACKWARD, (1, len(normed[0]) - 1), True, *operands)
        )
    return out
