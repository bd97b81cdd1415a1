"""Find and build the user's own code, named as `module:Name`."""

import copy
import importlib
import inspect
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import Any

from ddpg_lightning.errors import InputError, UserCodeError
from ddpg_lightning.text import did_you_mean, nearest

# What we pass to each part's class, before the keyword arguments under its `args`.
GIVEN = {
    "target": (),
    "loss": (),
    "actor.loss": (),
    "noise": ("action_size", "rng"),
    "replay": ("layout", "capacity", "rng"),
    "network.actor": ("observation_size", "action_size"),
    "network.critic": ("observation_size", "action_size"),
}
# A name that begins so stands for code that no other process can import, such as a lambda.
PASSED = "<python>"
# By module: the working folder that importing it moved into. Its simulators run there.
folders_entered: dict[str, str] = {}

IN_EVALUATE = {
    "env.id": ", as in evaluate --env module:callable.",
    "baseline": ". In evaluate, baseline=null leaves it out.",
}
VECTOR_REMEDY = "Name a factory of one environment, and set env.workers=N to run N of them at once."


def is_vector_env(kind: type) -> bool:
    """Returns whether it is Gymnasium's or SB3's vector environment, without importing either."""
    return any(each.__name__ in ("VectorEnv", "VecEnv") for each in kind.__mro__)


class Passed(str):
    """A name that begins with PASSED, with its code. Files get the name alone."""

    code: Callable[..., Any]

    def __deepcopy__(self, memo: Any) -> "Passed":
        return self


def named(value: Any) -> Any:
    """A class or function as the name that a config holds. Any other value stays as it is."""
    if not callable(value):
        return value
    module, name = getattr(value, "__module__", ""), getattr(value, "__name__", "factory")
    if module != "__main__" and getattr(sys.modules.get(module), name, None) is value:
        return f"{module}:{name}"
    passed = Passed(f"{PASSED}:{name.strip('<>')}")
    passed.code = value
    return passed


def import_module(name: str, key: str = "the config") -> ModuleType:
    """Import a module, looking in the working folder too. `key` is where it was named."""
    if not all(part.isidentifier() for part in name.split(".")) or name.endswith(".py"):
        dotted = name.removesuffix(".py").lstrip("./").replace("/", ".")
        raise InputError(f"{key}: '{name}' is not a module's name. Write it as in '{dotted}'.")
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    importlib.invalidate_caches()
    home = os.getcwd()
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if f"{name}.".startswith(f"{error.name}."):
            raise InputError(
                f"{key}: no module '{name}' is installed or in the working folder"
            ) from None
        if error.name == "gym":
            raise InputError(
                f"{key}: '{name}' imports the old gym. Port it to Gymnasium: import gymnasium, "
                "return (observation, info) from reset(seed=...), and five values from step()."
            ) from None
        raise InputError(
            f"{key}: '{name}' imports '{error.name}', which is not installed"
        ) from None
    except Exception as error:
        raise UserCodeError(f"{key}: importing '{name}' raised {error!r}") from error
    finally:
        if os.getcwd() != home:
            folders_entered[name] = os.getcwd()
            os.chdir(home)


def find_callable(name: str, key: str) -> Callable[..., Any]:
    if isinstance(name, Passed):
        return name.code
    if name.startswith(PASSED):
        raise InputError(
            f"{key}: {name} was passed from Python, and has no module to import. Pass it to "
            "resume() again, or name it as module:callable" + IN_EVALUATE.get(key, ".")
        )
    module_name, _, path = name.partition(":")
    found: Any = import_module(module_name, key)
    for attribute in path.split("."):
        owner, found = found, getattr(found, attribute, None)
        if found is None:
            break
    if not callable(found):
        hint = did_you_mean(nearest(attribute, set(dir(owner)) - {attribute}))
        raise InputError(f"{key}: '{module_name}' has no class or function '{path}'.{hint}")
    return found


def check_names(factory: Callable, given: tuple, arguments: Mapping[str, Any], key: str) -> None:
    """Refuse a keyword argument that the factory does not take."""
    signature = inspect.signature(factory)
    names = list(signature.parameters)[len(given) :]
    takes_any = any(each.kind is each.VAR_KEYWORD for each in signature.parameters.values())
    for name in arguments:
        if name not in names and not takes_any:
            close, taken = nearest(name, names), ", ".join(names) or "none"
            hint = did_you_mean(close and f"{key}.{close}") or f" It takes {taken}."
            raise InputError(f"unknown key '{key}.{name}'.{hint}")


def check_arguments(
    factory: Callable[..., Any], given: tuple, arguments: Mapping[str, Any], key: str
) -> None:
    """Refuse keyword arguments, set under `key`, that do not fit the factory's signature."""
    check_names(factory, given, arguments, key)
    try:
        inspect.signature(factory).bind(*given, **arguments)
    except TypeError as error:
        call = f"{getattr(factory, '__name__', factory)}({', '.join([*given, f'**{key}'])})"
        raise InputError(f"cannot build {call}: {error}") from None


def find_part(section: str, name: str, arguments: Mapping[str, Any]) -> Callable[..., Any]:
    factory = find_callable(name, f"{section}.name")
    check_arguments(factory, GIVEN[section], arguments, f"{section}.args")
    return factory


def build_part(
    section: str, settings: Any, *given: Any, methods: Sequence[str] = ("__call__",)
) -> Any:
    """Call `settings.name` with the arguments that we give, then those of `settings.args`."""
    factory = find_part(section, settings.name, settings.args)
    try:
        part = factory(*given, **copy.deepcopy(settings.args))
    except InputError:
        raise
    except Exception as error:
        raise UserCodeError(f"{section}.name: building {settings.name} raised {error!r}") from error
    for method in methods:
        if not hasattr(part, method):
            raise InputError(f"{section}.name: {settings.name} must have a {method}() method")
    return part
