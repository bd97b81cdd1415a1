"""How kernels are compiled, and how the compiled code is cached."""

import contextlib
import functools
import hashlib
import inspect
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, get_args

import numba
from numba import types
from numba.core.registry import cpu_target
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable)

# Dividing by zero gives infinity, as in torch. No kernel allocates, so none needs Numba's runtime.
OPTIONS = {"error_model": "numpy", "_nrt": False}
NUMBERS = {int: types.int64, float: types.float64, bool: types.boolean}


def kernel(function: Function) -> Function:
    """Make a function callable from compiled code."""
    register_jitable(**OPTIONS)(function)
    return function


def inlined(function: Function) -> Function:
    """A kernel that is compiled into each caller, so that constant arguments cost nothing."""
    register_jitable(forceinline=True, **OPTIONS)(function)
    return function


@functools.cache
def compiled(function: Callable) -> Callable:
    """Compiles `function`, typed by its annotations, to machine code that releases the GIL."""
    parameters = inspect.signature(function).parameters.values()
    kinds = [parameter.annotation for parameter in parameters]
    signature = tuple(NUMBERS.get(kind) or get_args(kind)[1] for kind in kinds)
    # Numba names its cache files after the function, and watches only that function's own file.
    function.__qualname__ = f"{function.__name__}_{fingerprint(function)}"
    build = functools.partial(numba.njit, function, nogil=True, no_cfunc_wrapper=True, **OPTIONS)
    # RuntimeError is Numba's word for having no folder to write to.
    with contextlib.suppress(RuntimeError, OSError):
        dispatcher = build(cache=True)
        try:
            return entry_point(dispatcher, signature)
        except (pickle.UnpicklingError, EOFError):
            dispatcher.recompile()  # Empties the damaged cache.
            return entry_point(dispatcher, signature)
    return entry_point(build(), signature)


def entry_point(dispatcher: Any, signature: tuple) -> Callable:
    """The compiled function itself: the dispatcher would infer each argument's type each call."""
    dispatcher.compile(signature)
    # The code is unloaded with its dispatcher, so this holds on to both.
    call = functools.partial(dispatcher.get_overload(signature))
    vars(call)["dispatcher"] = dispatcher
    return call


def fingerprint(function: Callable) -> str:
    """A digest of all that the machine code depends on."""
    machine = cpu_target.target_context.codegen().magic_tuple()
    digest = hashlib.sha256(repr((machine, numba.__version__)).encode())
    for source in sorted({*Path(__file__).parent.glob("*.py"), Path(inspect.getfile(function))}):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:16]
