"""Notes the Python values that a function reads, since a recording would freeze them."""

import contextlib
import copy
import dis
import itertools
import pickle
import random
import signal
import sys
import traceback
from collections import deque
from collections.abc import Iterator
from types import CodeType, FrameType, FunctionType
from typing import Any, NamedTuple

import numpy as np
import torch

from ddpg_lightning.engine.graph import Unrecordable
from ddpg_lightning.engine.tracing import Trace, is_library, storage
from ddpg_lightning.garbage import collection_paused

MISSING = object()
CONTAINERS = (list, dict, set, deque, np.ndarray)
GENERATORS = (random.Random, np.random.RandomState, np.random.Generator)


def contents(value: Any) -> Any:
    """What can change while the value stays the same object, or None."""
    value = getattr(value, "__self__", value) if callable(value) else value
    if isinstance(value, dict):
        return [(key, id(item), contents(item)) for key, item in value.items()]
    if isinstance(value, list | set | deque):
        return [
            (item if isinstance(item, int | float) else id(item), contents(item)) for item in value
        ]
    if isinstance(value, (np.ndarray, *GENERATORS)):
        return pickle.dumps(value)
    return repr(value) if isinstance(value, itertools.count) else None


def is_handling_signal(frame: FrameType) -> bool:
    handlers = (signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM))
    codes = [getattr(each, "__code__", None) for each in handlers]
    return any(each.f_code in codes for each, _ in traceback.walk_stack(frame))


def look_up(owner: Any, name: str) -> Any:
    return owner.get(name, MISSING) if type(owner) is dict else getattr(owner, name, MISSING)


class Variable(NamedTuple):
    owner: Any  # a namespace, a class or a closure's cell
    name: str
    value: Any
    contents: Any
    backup: Any
    label: str  # its name in the code

    def has_changed(self) -> bool:
        now = look_up(self.owner, self.name)
        if now is self.value:
            return self.contents is not None and contents(now) != self.contents
        return not (
            type(now) is type(self.value)
            and isinstance(now, int | float | str)
            and now == self.value
        )

    def restore(self) -> None:
        owner, name, value = self[:3]
        if type(owner) is not dict:
            setattr(owner, name, value)
        elif value is MISSING:
            del owner[name]
        else:
            owner[name] = value
        if isinstance(value, np.ndarray):
            value[...] = self.backup
        elif isinstance(value, list | dict | set | deque):
            value.clear()
            (value.extend if isinstance(value, list | deque) else value.update)(self.backup)


class Watch:
    """Follows the names in each function that is called, from its `self`, closure and globals."""

    def __init__(self) -> None:
        self.variables: dict[tuple[int, str], Variable] = {}
        self.visited: dict[tuple[int, CodeType], Any] = {}

    @contextlib.contextmanager
    def following(self, trace: Trace) -> Iterator[None]:
        before, self.trace = sys.gettrace(), trace
        with trace.following(), collection_paused():  # finalisers are no part of the function
            sys.settrace(self.on_call)
            try:
                yield
            finally:
                sys.settrace(before)
                del self.trace  # which holds every tensor that was made

    def on_call(self, frame: FrameType, event: str, argument: Any) -> None:
        code = frame.f_code
        is_own = not self.trace.active and (code.co_name == "forward" or not is_library(code))
        if is_own and not is_handling_signal(frame):
            self.visit(frame.f_globals, code)
            for name in {"self", *code.co_freevars} & frame.f_locals.keys():
                self.visit(frame.f_locals[name], code)

    def visit(self, value: Any, code: CodeType) -> None:
        if (id(value), code) in self.visited or value is torch or isinstance(value, torch.Tensor):
            return
        self.visited[id(value), code] = value
        names = code.co_names
        if isinstance(value, FunctionType):
            for cell, label in zip(
                value.__closure__ or (), value.__code__.co_freevars, strict=True
            ):
                self.note(cell, "cell_contents", code, label)
        own = value if type(value) is dict else getattr(value, "__dict__", {})
        kind = value if isinstance(value, type) else type(value)
        is_module = isinstance(value, torch.nn.Module)
        of_module = [own[each] for each in ("_modules", "_parameters", "_buffers") if is_module]
        for space, name in itertools.product([own, *of_module], names):
            if name in space and type(space) is dict:
                self.note(space, name, code, name)
        for name in names:  # a class's value, which an instance may come to hide
            if isinstance(getattr(kind, name, None), (int, float, *CONTAINERS)):
                self.note(kind, name, code, name)
                if type(own) is dict:
                    self.note(own, name, code, name)

    def note(self, owner: Any, name: str, code: CodeType, label: str) -> None:
        value = look_up(owner, name)
        if isinstance(value, torch.Tensor) and storage(value) in self.trace.made:
            return  # a hook has just computed it
        if (id(owner), name) not in self.variables:
            backup = copy.copy(value) if isinstance(value, CONTAINERS) else None
            self.variables[id(owner), name] = Variable(
                owner, name, value, contents(value), backup, label
            )
        self.visit(value, code)

    def narrow_to(self, again: "Watch") -> None:
        """Forget what a second call did not read, which is what each call makes for itself."""
        self.variables = {key: x for key, x in self.variables.items() if key in again.variables}

    def change(self, verb: str) -> Unrecordable | None:
        """Names a variable that has changed, and a line that sets it or else one that reads it."""
        if not (changed := next(filter(Variable.has_changed, self.variables.values()), None)):
            return None
        uses = [
            (not step.opname.startswith("STORE"), f"{code.co_filename}:{step.positions.lineno}")
            for code in dict.fromkeys(code for _, code in self.visited)
            for step in dis.get_instructions(code)
            if step.positions and step.argval == changed.label
        ]
        line = min(uses, key=lambda use: use[0])[1] if uses else ""
        return Unrecordable(f"{verb} the Python value '{changed.label}'", line)

    def undo(self) -> None:
        """So that a counter does not count the calls that only recorded or checked."""
        for variable in self.variables.values():
            if variable.has_changed():
                variable.restore()
