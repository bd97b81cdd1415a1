"""Notes the Python values that a function can read, since a recording would freeze them."""

import contextlib
import dis
import gc
import inspect
import itertools
import logging
import operator
import pickle
import random
import signal
import sys
import traceback
import types
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from ddpg_lightning.engine.graph import Unrecordable
from ddpg_lightning.engine.tracing import is_library
from ddpg_lightning.garbage import collection_paused

MISSING = object()
PLAIN = int, float, str, bytes, types.NoneType
BINARY = np.ndarray, random.Random, np.random.RandomState, np.random.Generator
COLLECTIONS = list, tuple, set, frozenset, deque
# Most of what these hold changes and is never read, so only the names in the code are followed.
LARGE = types.ModuleType, type, logging.Logger, torch.optim.Optimizer
LARGE_PACKAGES = "ddpg_lightning", "pytorch_lightning"
MODULE_PARTS = "_modules", "_parameters", "_buffers", "_forward_hooks", "_forward_pre_hooks"
NO_SLOTS = "__dict__", "__vectorcalloffset__", "__dictoffset__", "__weaklistoffset__"
MOST_OBJECTS = 50_000


def is_large(value: Any) -> bool:
    is_of_package = type(value).__module__.partition(".")[0] in LARGE_PACKAGES
    return is_of_package or isinstance(value, LARGE) or hasattr(type(value), "training_step")


def is_fixed(module: str) -> bool:
    """Whether a module's globals and classes can be taken to stay as they are."""
    return module.partition(".")[0] in (*LARGE_PACKAGES, "torch", "builtins")


def global_generators() -> bytes:
    return pickle.dumps((random.getstate(), np.random.get_state()))  # noqa: NPY002


def members(value: Any) -> dict[Any, Any]:
    """What an object holds, by name where it has one."""
    if isinstance(value, BINARY):
        return {0: pickle.dumps(value)}
    if isinstance(value, types.FunctionType):
        cells = zip(value.__code__.co_freevars, value.__closure__ or (), strict=True)
        return {**dict(cells), **vars(value), 0: value.__defaults__, 1: value.__kwdefaults__}
    if isinstance(value, types.CellType | types.BuiltinMethodType):
        return dict(enumerate(gc.get_referents(value)))
    found: dict[Any, Any] = dict(enumerate(value)) if isinstance(value, COLLECTIONS) else {}
    found |= value if isinstance(value, dict) else getattr(value, "__dict__", {})
    for kind in type(value).__mro__:
        slots = (name for name, x in vars(kind).items() if inspect.ismemberdescriptor(x))
        found |= {name: getattr(value, name, MISSING) for name in slots if name not in NO_SLOTS}
    if isinstance(value, torch.nn.Module) and value._forward_pre_hooks:  # which compute weights
        return {name: x for name, x in found.items() if not isinstance(x, torch.Tensor)}
    return found


def is_same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and isinstance(a, PLAIN) and a == b)


def is_handling_signal(frame: types.FrameType) -> bool:
    handlers = (signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM))
    codes = [getattr(each, "__code__", None) for each in handlers]
    return any(each.f_code in codes for each, _ in traceback.walk_stack(frame))


class Watch:
    """All that can be reached from a function, and from the globals of the code that it runs."""

    def __init__(self, function: Any) -> None:
        self.reached: dict[int, tuple[Any, str]] = {}  # by id, with the name that led there
        self.contents: list[tuple[Any, str, dict[Any, Any]]] = []  # of all but the large ones
        self.variables: dict[tuple[int, str], tuple[Any, str, Any]] = {}  # in a namespace
        self.visits: set[tuple[int, types.CodeType]] = set()
        self.codes: dict[types.CodeType, None] = {}
        self.generators = global_generators()
        self.reach(function, "")

    @contextlib.contextmanager
    def following(self) -> Iterator[None]:
        before = sys.gettrace()
        with collection_paused():  # finalisers are no part of the function
            sys.settrace(self.on_call)
            try:
                yield
            finally:
                sys.settrace(before)
        objects = [each for each, _, _ in self.contents]
        self.objects = objects + [vars(x) for x in objects if hasattr(x, "__dict__")]
        self.binary = [each for each in self.contents if isinstance(each[0], BINARY)]
        self.seen: list[Any] = []
        self.look_ups = [(space.get, name, MISSING) for space, name, _ in self.variables.values()]

    def on_call(self, frame: types.FrameType, event: str, argument: Any) -> None:
        if not is_library(code := frame.f_code) and not is_handling_signal(frame):
            self.codes[code] = None
            if not is_fixed(frame.f_globals.get("__name__", "")):
                self.follow_names([frame.f_globals], code)
            for value in frame.f_locals.values():
                if id(value) in self.reached:  # so not made by this call
                    self.visit(value, code)

    def reach(self, value: Any, label: str) -> None:
        waiting = [(value, label)]
        while waiting and len(self.reached) <= MOST_OBJECTS:
            value, label = waiting.pop()
            if id(value) in self.reached or isinstance(value, (*PLAIN, torch.Tensor)):
                continue
            self.reached[id(value)] = value, label
            if not is_large(value):
                self.contents.append((value, label, held := members(value)))
                is_named = not isinstance(value, dict) or label in MODULE_PARTS
                waiting += [
                    (x, k if is_named and type(k) is str else label) for k, x in held.items()
                ]
            elif isinstance(value, torch.nn.Module) and not hasattr(type(value), "training_step"):
                waiting += [(vars(value)[name], name) for name in MODULE_PARTS]

    def visit(self, value: Any, code: types.CodeType) -> None:
        if (id(value), code) not in self.visits and value is not torch:
            self.visits.add((id(value), code))
            own = getattr(value, "__dict__", {})
            parts = [own[name] for name in MODULE_PARTS[:3] if isinstance(value, torch.nn.Module)]
            kinds = (value if isinstance(value, type) else type(value)).__mro__
            self.follow_names(
                [own, *parts, *(vars(x) for x in kinds if not is_fixed(x.__module__))], code
            )
            for name in set(code.co_names) - own.keys():  # an instance may come to hide its class's
                if isinstance(getattr(type(value), name, None), int | float):
                    self.variables[id(own), name] = own, name, MISSING

    def follow_names(self, spaces: list[Any], code: types.CodeType) -> None:
        for name in code.co_names:
            for space in (each for each in spaces if name in each):
                self.variables.setdefault((id(space), name), (space, name, value := space[name]))
                self.reach(value, name)
                if id(value) in self.reached:
                    self.visit(value, code)

    def changed_name(self) -> str | None:
        # Comparing what is seen with the last look is far quicker, and nearly always enough.
        seen = [*itertools.starmap(operator.call, self.look_ups), *gc.get_referents(*self.objects)]
        is_quiet = len(seen) == len(self.seen) and all(map(operator.is_, seen, self.seen))
        self.seen = seen
        for space, name, value in () if is_quiet else self.variables.values():
            if not is_same(space.get(name, MISSING), value):
                return name
        for value, label, held in self.binary if is_quiet else self.contents:
            now = members(value)
            for key in (*held, *now):
                if not is_same(held.get(key, MISSING), now.get(key, MISSING)):
                    return key if type(key) is str and not isinstance(value, dict) else label
        return None

    def change(self, verb: str) -> Unrecordable | None:
        name = self.changed_name()
        return None if name is None else Unrecordable(f"{verb} '{name}'", self.line_of(name))

    def obstacle(self) -> Unrecordable | None:
        """Why the call that was followed cannot stand for later ones, if it cannot."""
        if len(self.reached) > MOST_OBJECTS:
            return Unrecordable("holds more Python values than can be watched")
        for value, label in self.reached.values():
            if isinstance(value, Iterator) and (line := self.line_of(label)):
                return Unrecordable(f"reads the iterator '{label}'", line)
        if self.generators != global_generators():
            return Unrecordable("draws from Python's or NumPy's generator", self.line_of("random"))
        return self.change("changes the Python value")

    def line_of(self, name: str) -> str:
        """Returns a line that sets the name, or else reads it, preferring the user's code."""
        uses = [
            (
                (LARGE_PACKAGES[0] in code.co_filename, "STORE" not in step.opname),
                f"{code.co_filename}:{step.positions.lineno}",
            )
            for code in self.codes
            for step in dis.get_instructions(code)
            if step.positions and step.argval == name and "STORE_FAST" not in step.opname
        ]
        return min(uses, key=lambda use: use[0])[1] if uses else ""
