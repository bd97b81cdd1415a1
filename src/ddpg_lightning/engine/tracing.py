"""Follows the operators that a function calls, and gives it random numbers that can be repeated."""

import contextlib
import functools
import inspect
import itertools
import math
import sysconfig
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from types import CodeType
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Distribution
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from ddpg_lightning.engine.graph import Unrecordable
from ddpg_lightning.engine.kernels.functions import uniform
from ddpg_lightning.engine.objective import Batch

LIBRARIES = tuple(str(Path(inspect.getfile(each)).parent) for each in (torch, np, Unrecordable))
TO_PYTHON = {"numpy", "__array__", "tolist", "item", "__bool__", "__float__", "__int__", "__repr__"}
READS_INTO_PYTHON = "reads a tensor's value into Python"
CHANGES_A_TENSOR = "changes a tensor that outlives the update"
# Their results have only the shape of their arguments.
SHAPED_LIKE = {"empty_like", "zeros_like", "ones_like", "full_like", "lift_fresh"}

Draw = Callable[[], Tensor]


def normal(draw: Draw, mean: Any = 0.0, std: Any = 1.0, *_: Any) -> Tensor:
    """Box and Muller's transform."""
    return mean + std * (-2 * draw().log()).sqrt() * (2 * math.pi * draw()).sin()


def integers(draw: Draw, *bounds: int) -> Tensor:
    low, high = (0, *bounds)[-2:]
    return (low + (high - low) * draw()).floor()


def dropout(draw: Draw, x: Tensor, share: float, _: bool) -> tuple[Tensor, Tensor]:
    return x * (is_kept := draw() >= share) / (1 - share), is_kept


# From uniform numbers of the result's shape, and the operator's arguments.
RANDOM: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["rand", "rand_like"], lambda draw, _: draw()),
    **dict.fromkeys(["randn", "randn_like"], lambda draw, _: normal(draw)),
    "randint_like": lambda draw, _, *bounds: integers(draw, *bounds),
    "randint": lambda draw, *arguments: integers(draw, *arguments[:-1]),
    "randperm": lambda draw, _: draw().argsort(),
    "normal": normal,
    "normal_": lambda draw, _, *moments: normal(draw, *moments),
    "uniform_": lambda draw, _, low=0.0, high=1.0: low + (high - low) * draw(),
    "exponential_": lambda draw, _, rate=1.0: -draw().log() / rate,
    "bernoulli": lambda draw, x, chance=None: draw() < (x if chance is None else chance),
    "bernoulli_": lambda draw, _, chance=0.5: draw() < chance,
    "native_dropout": dropout,
}


@functools.cache
def is_library(code: CodeType) -> bool:
    file = code.co_filename
    is_standard = file.startswith((sysconfig.get_path("stdlib"), "<frozen"))
    return file.startswith(LIBRARIES) or (is_standard and "-packages" not in file)


def current_line() -> str:
    """The innermost line that is neither torch's nor the engine's."""
    frame = inspect.currentframe()
    while frame and frame.f_back and is_library(frame.f_code):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}" if frame else ""


def storage(tensor: Tensor) -> int:
    return tensor.untyped_storage()._cdata


def leaves(values: Iterable[Any]) -> list[Any]:
    """An operator's arguments or results, with their lists opened."""
    return [x for each in values for x in (each if isinstance(each, list | tuple) else [each])]


def tensors_in(values: Iterable[Any]) -> list[Tensor]:
    return [each for each in leaves(values) if isinstance(each, Tensor)]


class Trace(TorchDispatchMode):
    """Logs a function's operators in `calls`, and refuses changes to outside tensors."""

    _should_skip_dynamo = classmethod(lambda cls: False)  # or it makes a slow import

    def __init__(self, inputs: Batch, key: int, update: int) -> None:
        super().__init__()
        self.batch, self.key, self.update = inputs, key, update
        self.calls: list[tuple[Any, str]] = []  # each with its line
        self.names: dict[int, Any] = {storage(tensor): name for name, tensor in inputs.items()}
        self.made: dict[int, Tensor] = {}  # kept, so that no two get the same storage
        self.numbers = itertools.count()
        self.constants: set[int] = set()
        self.active: list[Any] = []  # the operators under way
        self.refusal: Unrecordable | None = None

    @contextlib.contextmanager
    def following(self) -> Iterator[None]:
        # Validation reads tensors into Python. Fused attention and LSTMs hide their parts.
        mkldnn: Any = torch.backends.mkldnn
        before = Distribution._validate_args, mkldnn.enabled
        Distribution._validate_args, mkldnn.enabled = False, False
        try:
            with sdpa_kernel(SDPBackend.MATH), Unseen(self), self:
                yield
        finally:
            Distribution._validate_args, mkldnn.enabled = before

    def refuse(self, reason: str) -> None:
        """Raises Unrecordable, and remembers it in case the function catches it."""
        self.refusal = self.refusal or Unrecordable(reason, current_line())
        raise self.refusal

    def is_constant(self, values: Iterable[Any]) -> bool:
        return self.constants.issuperset(map(storage, tensors_in(values)))

    def __torch_dispatch__(self, operator: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = operator.overloadpacket.__name__, kwargs or {}
        values = leaves([*args, *kwargs.values()])
        given = set() if name == "lift_fresh" else set(map(storage, tensors_in(values)))
        if not self.active:
            described = args[0].tolist() if name == "lift_fresh" else [*map(self.describe, values)]
            self.calls.append(((operator, described), current_line()))
        is_random = torch.Tag.nondeterministic_seeded in operator.tags
        is_like = name in SHAPED_LIKE or name.startswith("new_")
        is_constant = not is_random and (is_like or given <= self.constants)
        writes = operator._schema.is_mutable and torch.Tag.inplace_view not in operator.tags
        keeps_statistics = name == "native_batch_norm" and args[5] and args[3] is not None
        if keeps_statistics or (writes and (name[-1] != "_" or storage(args[0]) not in self.made)):
            self.refuse(CHANGES_A_TENSOR)
        if torch.Tag.data_dependent_output in operator.tags and not is_constant:
            self.refuse(READS_INTO_PYTHON)
        if is_random and (name not in RANDOM or kwargs.get("generator") is not None):
            self.refuse(f"draws random numbers in a way that has no kernel ({name})")
        self.active.append(operator)
        try:
            run = self.random if is_random else self.run
            result = run(operator, name, args, kwargs, is_constant)
        except Unrecordable as refusal:
            self.refuse(refusal.reason)
        finally:
            self.active.pop()
        for each in tensors_in([result]):
            if writes or storage(each) not in given:
                self.note(each, is_constant)
        return result

    def run(self, operator: Any, name: str, args: Any, kwargs: Any, is_constant: bool) -> Any:
        return operator(*args, **kwargs)

    def note(self, tensor: Tensor, is_constant: bool) -> None:
        self.made[storage(tensor)] = tensor
        (self.constants.add if is_constant else self.constants.discard)(storage(tensor))

    def describe(self, x: Any) -> Any:
        """Identifies an argument: a tensor made here by its number, any other by its storage."""
        if not isinstance(x, Tensor):
            return repr(x)
        key = storage(x)
        if key not in self.names:
            self.names[key] = next(self.numbers) if key in self.made else key
        name = self.names[key]
        return name, x.shape, 0 if isinstance(name, str) else x.storage_offset()

    def random(self, operator: Any, name: str, args: Any, kwargs: Any, is_constant: bool) -> Any:
        with torch.random.fork_rng(devices=[]):
            like = args[0] if name.endswith("_") else tensors_in([operator(*args, **kwargs)])[0]
        with self:
            result = RANDOM[name](lambda: self.draw(like.shape), *args)
            if name.endswith("_"):
                return like.copy_(result)
            return result if isinstance(result, tuple) else result.to(like.dtype)

    def draw(self, shape: Sequence[int]) -> Tensor:
        """The numbers that the instruction DRAW gives, with the next key."""
        self.key += 1
        key, update = np.array([[self.key], [self.update]], np.uint64)
        numbers = uniform(key, update, np.arange(math.prod(shape), dtype=np.uint64))
        self.note(drawn := torch.from_numpy(numbers.reshape(shape)), is_constant=False)
        return drawn


class CheckingTrace(Trace):
    """A trace that only notes refusals and keeps torch's random draws, so its update can count."""

    random = Trace.run

    def refuse(self, reason: str) -> None:
        self.refusal = self.refusal or Unrecordable(reason, current_line())


class Unseen(TorchFunctionMode):
    """Refuses the reads and writes that call no operator."""

    def __init__(self, trace: Trace) -> None:
        super().__init__()
        self.trace = trace

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        trace, name = self.trace, getattr(function, "__name__", "")
        if name in TO_PYTHON and not trace.active and not trace.is_constant(args[:1]):
            trace.refuse(READS_INTO_PYTHON)
        if name == "__set__" and storage(args[0]) not in trace.made:
            trace.refuse(CHANGES_A_TENSOR)
        return function(*args, **(kwargs or {}))
