"""Runs a step once, with its backward pass, and turns torch's operators into instructions."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch.utils._pytree import tree_map_only

from ddpg_lightning.engine import primitives
from ddpg_lightning.engine.graph import SAMPLE_BITS, Buffer, Graph, Ids, Unrecordable
from ddpg_lightning.engine.kernels import codes
from ddpg_lightning.engine.objective import Batch
from ddpg_lightning.engine.operators import MOVES, RULES, VIEWS, Elementwise
from ddpg_lightning.engine.tracing import Trace, storage


def whole(tensor: Tensor) -> Tensor:
    """All of its storage, flat."""
    size = tensor.untyped_storage().nbytes() // tensor.element_size()
    return tensor.detach().as_strided((size,), (1,), 0)


def laid_like(flat: np.ndarray, tensor: Tensor, offset: int) -> np.ndarray:
    strides = [flat.itemsize * each for each in tensor.stride()]
    return np.lib.stride_tricks.as_strided(flat[offset:], tensor.shape, strides)


class Recording(Trace):
    """Turns a trace into instructions. Each replay rereads outside tensors, such as weights."""

    def __init__(self, inputs: Batch, key: int, update: int, in_bf16: bool) -> None:
        super().__init__(inputs, key, update)
        self.inputs = {storage(tensor): tensor for tensor in inputs.values()}
        self.graph, self.in_bf16 = Graph(len(next(iter(inputs.values())))), in_bf16
        self.shadows: dict[int, Ids] = {}  # the ids in each storage, so that its views share them
        self.read: list[Tensor] = []
        self.norms: dict[int, Ids] = {}

    def ids(self, x: Any) -> Ids:
        """A view that can be written to."""
        if not isinstance(x, Tensor):
            return self.graph.constant(x)
        if (key := storage(x)) not in self.shadows:
            self.shadows[key] = self.first_ids(x)
        first = self.inputs[key].storage_offset() if key in self.inputs else 0
        return laid_like(self.shadows[key], x, int(x.storage_offset() - first))

    def first_ids(self, x: Tensor) -> Ids:
        graph, given = self.graph, self.inputs.get(storage(x))
        if storage(x) in self.constants:
            return graph.constant(whole(x).numpy())
        assert storage(x) not in self.made
        if x.dtype is not torch.float32:
            if given is not None:
                raise Unrecordable(f"reads a part of the batch that is {x.dtype}")
            self.read.append(x)
            return graph.constant(whole(x).numpy())
        if given is None:
            self.read.append(x)
            return graph.add(Buffer(len(whole(x)), tensor=whole(x))) << SAMPLE_BITS
        ids = graph.add(Buffer(given.numel(), False, whole(x), given.numel())) << SAMPLE_BITS
        if given.shape[:1] == (graph.batch_size,):
            view = laid_like(ids, given, 0)
            view[...] = graph.ids(graph.rows(view.reshape(len(view), -1))).reshape(view.shape)
        return ids

    def assign(self, tensor: Tensor, ids: Ids) -> None:
        if tensor.is_floating_point() and tensor.dtype is not torch.float32:
            raise Unrecordable(f"computes in {tensor.dtype}")
        self.shadows.setdefault(storage(tensor), np.zeros(len(whole(tensor)), np.int64))
        self.ids(tensor)[...] = ids

    def draw(self, shape: Sequence[int]) -> Tensor:
        drawn = super().draw(shape)
        floats = self.graph.emit(codes.DRAW, (1, drawn.numel()), False, number=self.key)
        self.shadows[storage(drawn)] = floats << SAMPLE_BITS
        return drawn

    def run(self, operator: Any, name: str, args: Any, kwargs: Any, is_constant: bool) -> Any:
        # As autograd does, but for the calls of our rules. Batch norm's would hide that it is pure.
        if operator._can_decompose() and name != "native_batch_norm":
            with self:
                return operator.decompose(*args, **kwargs)
        is_view = operator.is_view or name in VIEWS or torch.Tag.inplace_view in operator.tags
        if is_view or is_constant:
            result = operator(*args, **kwargs)
            if not is_view and isinstance(result, Tensor):
                self.shadows.pop(storage(result), None)
            return result.zero_() if "empty" in name else result
        functional = operator
        if name.endswith("_"):  # in place
            self.ids(args[0])
            name = name[:-1]
            functional = getattr(getattr(torch.ops.aten, name), operator._overloadname, operator)
        values = self.lowered(functional, name, args, kwargs)
        results = operator(*args, **kwargs)
        are_several = isinstance(results, tuple | list)
        for result, value in (
            zip(results, values, strict=True) if are_several else [(results, values)]
        ):
            if result is not None and result.numel():
                ids = self.ids(value) if isinstance(value, Tensor) else value
                ids = ids.reshape(result.shape) if ids.size == result.numel() else ids
                # A sum of truths is a truth.
                if name == "add" and result.dtype is torch.bool:
                    ids = self.elementwise(codes.IF_LESS, 0, ids, 1, 0)
                self.assign(result, ids.copy())
        return results

    def lowered(self, operator: Any, name: str, args: Any, kwargs: Any) -> Any:
        """The result's ids, or a tensor that has them."""
        is_move = name in MOVES or (name == "constant_pad_nd" and not any(args[2:]))
        if is_move and self.is_constant(args[1:]):
            moved = tree_map_only(Tensor, lambda x: torch.from_numpy(self.ids(x).copy()), args[0])
            return operator(moved, *args[1:], **kwargs).numpy()
        own = getattr(self, f"on_{name}", None)
        if own and (ids := own(*args, **kwargs)) is not None:
            return ids
        if self.active.count(operator) <= 2 or name in RULES:
            rules = (
                RULES.get(name),
                decomposition_table.get(operator),
                vars(operator).get("impl_aten"),
            )
            for rule in filter(None, rules):
                with self:
                    value = rule(*args, **kwargs)
                if isinstance(value, Elementwise):
                    return self.elementwise(value.code, *value.operands)
                if value is not NotImplemented:
                    return value
        raise Unrecordable(f"uses an operator that has no kernel ({self.active[0].overloadpacket})")

    def elementwise(self, code: int, *operands: Any) -> Ids:
        ids = (x if isinstance(x, np.ndarray) else self.ids(x) for x in operands)
        return primitives.elementwise(self.graph, code, *ids)

    def reduced(self, code: int, x: Tensor, dims: Any) -> Ids:
        dims = sorted(dim % x.ndim for dim in dims) if dims and x.ndim else list(range(x.ndim))
        ids = np.moveaxis(self.ids(x), dims, range(-len(dims), 0))
        terms = math.prod(x.shape[dim] for dim in dims)
        return primitives.reduce(self.graph, code, ids.reshape(-1, terms))

    # Operators that `primitives` has. Each gives None to leave its case to the rules.

    def on_sum(self, x: Tensor, dims: Any = None, keepdim: bool = False, **_: Any) -> Ids:
        return self.reduced(codes.SUM, x, dims)

    def on_amax(self, x: Tensor, dims: Any = None, keepdim: bool = False) -> Ids:
        return self.reduced(codes.LARGEST, x, dims)

    def on_addmm(
        self, bias: Any, a: Tensor, b: Tensor, beta: Any = 1, alpha: Any = 1
    ) -> Ids | None:
        if (beta, alpha) != (1, 1):
            return None
        shifts = np.broadcast_to(self.ids(bias), (*a.shape[:-1], b.shape[-1]))
        x, y, z = (
            each.reshape(-1, *each.shape[-2:]) for each in (self.ids(a), self.ids(b), shifts)
        )
        return primitives.matrix_products(self.graph, x, y, z, self.in_bf16)

    def on_mm(self, a: Tensor, b: Tensor) -> Ids | None:
        return self.on_addmm(0, a, b)

    on_baddbmm, on_bmm = on_addmm, on_mm

    def on_native_layer_norm(
        self, x: Tensor, shape: Any, gain: Any, shift: Any, epsilon: float
    ) -> Any:
        graph, lines = self.graph, self.ids(x).reshape(-1, math.prod(shape))
        floor = graph.operand(graph.floats(graph.constant(epsilon))[None])
        if (out := primitives.normalise(graph, lines, floor)) is None:
            return None
        self.norms[int(out[0, -1])] = out
        factors = 1 if gain is None else gain, 0 if shift is None else shift
        sums = primitives.reduce(graph, codes.SUM, lines)
        mean = self.elementwise(codes.MULTIPLY_ADD, sums, 1 / lines.shape[1], 0)
        return (
            self.elementwise(codes.MULTIPLY_ADD, out[:, :-1].reshape(x.shape), *factors),
            mean,
            out[:, -1],
        )

    def on_native_layer_norm_backward(self, gradient: Tensor, *arguments: Any) -> Any:
        *_, scale, gain, _, wanted = arguments
        if (normed := self.norms.get(int(self.ids(scale).flat[0]))) is None:
            return None
        graph, incoming = self.graph, self.ids(gradient).reshape(len(normed), -1)
        gains = 1 if gain is None else self.ids(gain).ravel()
        scaled, along = (
            self.elementwise(codes.MULTIPLY_ADD, incoming, x, 0) for x in (gains, normed[:, :-1])
        )
        learned = (
            primitives.reduce(graph, codes.SUM, each.T) if is_wanted else None
            for each, is_wanted in zip((along, incoming), wanted[1:], strict=True)
        )
        return primitives.normalise_backward(graph, scaled, normed), *learned

    def on_index_put(self, x: Tensor, indices: Any, values: Tensor, adds: bool = False) -> Any:
        if not self.is_constant([indices]):
            return None
        positions = torch.ops.aten.index(torch.arange(x.numel()).view(x.shape), indices).numpy()
        out, given = self.ids(x).flatten(), np.broadcast_to(self.ids(values), positions.shape)
        if len(np.unique(positions)) < positions.size:
            return None
        out[positions] = primitives.add(self.graph, out[positions], given) if adds else given
        return out
