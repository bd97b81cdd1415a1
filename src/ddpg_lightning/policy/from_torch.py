"""Traces the user's own actor into the steps of a policy, with torch.fx."""

import copy
import operator
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, fx, nn

from ddpg_lightning.errors import InputError

FLOAT32_EPSILON = float(np.finfo(np.float32).eps)
# By the name of a torch function or method, from its arguments after the input: the kind of
# operation, and the values of its arrays. Modules are traced down to these.
FUNCTIONS: dict[str, Callable[..., tuple]] = {
    **{
        name: lambda inplace=False, kind=name: (kind,)
        for name in ("relu", "silu", "mish", "sigmoid", "hardswish", "tanh")
    },
    "leaky_relu": lambda negative_slope=0.01, inplace=False: ("leaky_relu", negative_slope),
    "elu": lambda alpha=1.0, inplace=False: ("elu", alpha),
    "gelu": lambda approximate="none": ("gelu_tanh" if approximate == "tanh" else "gelu",),
    # Past the usual threshold, torch's shortcut is below float32's rounding.
    "softplus": lambda beta=1.0, threshold=20: ("softplus", beta) if threshold >= 20 else (),
    "linear": lambda weight, bias=None: ("linear", weight, bias or 0),
    "layer_norm": lambda normalized_shape, weight=None, bias=None, eps=1e-5: (
        ("layer_norm", weight or 1, bias or 0, eps)
    ),
    "rms_norm": lambda normalized_shape, weight=None, eps=None: (
        ("rms_norm", weight or 1, FLOAT32_EPSILON if eps is None else eps)
    ),
    "neg": lambda: ("scale", -1, 0),
}
INVERSES = {"sub": operator.neg, "truediv": lambda x: 1 / x, "div": lambda x: 1 / x}
ARRAYS_OF_WIDTH = {"layer_norm": 2, "rms_norm": 1, "scale": 2}  # any other array is one number


class Weight(NamedTuple):
    """Where one of an operation's arrays comes from."""

    value: Any  # the name of a parameter or buffer, a node computed from those, or a constant
    shape: tuple[int, ...]


class Traced(NamedTuple):
    kind: str
    weights: tuple[Weight, ...] = ()
    source: int | None = None


class Tracer(fx.Tracer):
    proxy_buffer_attributes = True

    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        """Keeps some modules whole. A Linear is one, so that its weight may be normalised."""
        is_linear = type(module).forward is nn.Linear.forward
        return is_linear or isinstance(module, nn.modules.batchnorm._NormBase | nn.RNNCellBase)


class ActorTrace:
    """An actor as a list of steps. A value's place is the number of the step whose input it is."""

    def __init__(self, actor: nn.Module, observation_size: int) -> None:
        try:
            self.actor = copy.deepcopy(actor).eval()
            first, *nodes = Tracer().trace(self.actor).nodes
            runner = fx.Interpreter(self.actor, garbage_collect_values=False, graph=first.graph)
            with torch.random.fork_rng(devices=[]):
                runner.run(torch.zeros(2, observation_size))
        except Exception as error:
            raise refusal(f"cannot be traced ({str(error).splitlines()[0]})") from None
        self.results = runner.env
        self.steps: list[Traced] = []
        self.widths = [observation_size]
        self.places: dict[fx.Node, int] = {first: 0}  # of each node that depends on the input
        for node in nodes:
            if self.places.keys() & node.all_input_nodes:
                try:
                    self.read(node)
                except (LookupError, TypeError, ValueError):
                    raise refusal(f"uses '{name_of(node, self.actor)}'") from None

    def read(self, node: fx.Node) -> None:
        name, arguments = name_of(node, self.actor), dict[str, Any](node.kwargs)
        x: Any
        x, *rest = node.args or [arguments.pop("input")]
        result = self.results[node]
        if name in ("output", "dropout", "clone", "chunk", "split"):
            self.recall(self.places[x])
        elif name == "Linear":
            has_bias = self.actor.get_submodule(str(node.target)).bias is not None
            bias = f"{node.target}.bias" if has_bias else 0
            self.linear(self.places[x], f"{node.target}.weight", bias, result.shape[1])
        elif name in ("cat", "concat"):
            self.recall(self.places[x[-1]])
            for part in reversed(x[:-1]):
                place = self.places[part]
                self.add(Traced("append", source=place), self.widths[place] + self.widths[-1])
        elif name == "getitem":
            self.select(x, *rest)
        elif name in ("add", "mul", *INVERSES):
            self.arithmetic(name, x, *rest, **arguments)
        else:
            kind, *values = FUNCTIONS[name](*rest, **arguments)
            if kind == "linear":
                self.linear(self.places[x], values[0], values[1], result.shape[1])
            else:
                self.elementwise(self.places[x], kind, *values)
        if isinstance(result, Tensor) and result.shape != (2, self.widths[-1]):
            raise ValueError("it works on another axis than the last")
        self.places[node] = len(self.steps)
        if arguments.get("inplace"):
            self.places[x] = len(self.steps)

    def add(self, step: Traced, width: int) -> int:
        """Returns the place of the step's output."""
        self.steps.append(step)
        self.widths.append(width)
        return len(self.steps)

    def recall(self, place: int) -> None:
        """Makes a value the current one."""
        if place != len(self.steps):
            self.add(Traced("recall", source=place), self.widths[place])

    def linear(self, place: int, weight: Any, bias: Any, width: int) -> int:
        self.recall(place)
        weights = self.weight(weight, self.widths[place], width), self.weight(bias, width)
        return self.add(Traced("linear", weights), width)

    def elementwise(self, place: int, kind: str, *values: Any) -> int:
        self.recall(place)
        width, wide = self.widths[place], ARRAYS_OF_WIDTH.get(kind, 0)
        weights = (self.weight(each, width if n < wide else 1) for n, each in enumerate(values))
        return self.add(Traced(kind, tuple(weights)), width)

    def select(self, x: fx.Node, index: Any) -> None:
        """Some columns, or a part that `chunk` or `split` gave, as a product with 0s and 1s."""
        if isinstance(parts := self.results[x], tuple):
            ends = np.cumsum([part.shape[1] for part in parts])
            index = ..., slice(ends[index] - parts[index].shape[1], ends[index])
        rows, columns = index
        if rows not in (..., slice(None)):
            raise ValueError("it picks rows")
        chosen = np.eye(self.widths[self.places[x]], dtype=np.float32)[columns]
        self.linear(self.places[x], chosen, 0, len(chosen))

    def arithmetic(self, name: str, x: Any, other: Any) -> None:
        """Adds +, −, × or ÷. The second and the last are written with a negative or an inverse."""
        first, second = self.places.get(x), self.places.get(other)
        if second is None and name in INVERSES:
            other = fx.Graph().call_function(INVERSES[name], (other,))
        elif second is not None and name == "sub":
            second = self.elementwise(second, "scale", -1, 0)
        elif name in INVERSES:
            raise ValueError("it divides by a value that depends on the observation")
        kind = "add" if name in ("add", "sub") else "multiply"
        if first is None or second is None:
            place, constant = (second, x) if first is None else (first, other)
            gain, shift = (1, constant) if kind == "add" else (constant, 0)
            self.elementwise(cast(int, place), "scale", gain, shift)
            return
        width = max(self.widths[first], self.widths[second])
        # A single gate is repeated.
        earlier, later = sorted(
            each if self.widths[each] == width else self.linear(each, 1, 0, width)
            for each in (first, second)
        )
        self.recall(later)
        self.add(Traced(kind, source=earlier), width)

    def weight(self, value: Any, *shape: int) -> Weight:
        if isinstance(value, fx.Node) and value in self.places:
            raise ValueError("its weights depend on the observation")
        is_named = isinstance(value, fx.Node) and value.op == "get_attr" and not is_literal(value)
        weight = Weight(value.target if is_named else value, shape)
        self.array(self.actor, weight)  # which raises if the shape does not fit
        return weight

    def array(self, actor: nn.Module, weight: Weight) -> np.ndarray:
        """The weight's present value in this actor. A matrix is [inputs, outputs]."""
        value = weight.value
        value = operator.attrgetter(value)(actor) if isinstance(value, str) else value
        value = self.evaluate(actor, value) if isinstance(value, fx.Node) else value
        array = np.asarray(value.numpy(force=True) if isinstance(value, Tensor) else value, "f")
        array = array.T if len(weight.shape) == 2 else array.ravel()
        return array if array.shape == weight.shape else np.broadcast_to(array, weight.shape)

    def evaluate(self, actor: nn.Module, node: Any) -> Any:
        """Computes a node that does not depend on the observation."""
        if node.op == "get_attr":
            return operator.attrgetter(node.target)(self.actor if is_literal(node) else actor)
        given = fx.node.map_arg((node.args, node.kwargs), lambda each: self.evaluate(actor, each))
        function = getattr(Tensor, node.target) if node.op == "call_method" else node.target
        return function(*given[0], **given[1])


def is_literal(node: fx.Node) -> bool:
    """Returns whether a node is a tensor made in `forward`, which fx stores on its copy."""
    return str(node.target).startswith("_tensor_constant")


def name_of(node: fx.Node, actor: nn.Module) -> str:
    if node.op == "call_module":
        module = actor.get_submodule(str(node.target))
        return "Linear" if isinstance(module, nn.Linear) else type(module).__name__
    return str(getattr(node.target, "__name__", node.target))


def refusal(reason: str) -> InputError:
    return InputError(
        f"network.actor.name: the actor {reason}, so it cannot be saved as a policy. Build it from "
        "Linear, LayerNorm, RMSNorm, Dropout, ReLU, LeakyReLU, ELU, SiLU, GELU, Mish, Softplus, "
        "Sigmoid, Hardswish, Tanh, +, -, *, and cat, chunk or slices of the last axis."
    )
