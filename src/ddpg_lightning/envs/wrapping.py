"""Puts `env.wrappers` around an environment."""

import copy
from collections.abc import Callable
from typing import Any

import gymnasium

from ddpg_lightning.envs.residual import Residual
from ddpg_lightning.errors import InputError, UserCodeError, nearest
from ddpg_lightning.own_code import check_arguments, find_callable


class Wrapping:
    """Finds the wrappers once, and then wraps instances."""

    def __init__(self, entries: list[dict[str, Any]]) -> None:
        self.entries = entries
        self.classes = [find_wrapper(entry["name"]) for entry in entries]
        for index, (entry, wrapper) in enumerate(zip(entries, self.classes, strict=True)):
            check_arguments(wrapper, ("env",), entry["args"], f"env.wrappers[{index}].args")

    def __call__(self, env: gymnasium.Env, for_controller: bool) -> gymnasium.Env:
        """A controller knows only the environment's own spaces, and takes no correction."""
        for entry, wrapper in zip(self.entries, self.classes, strict=True):
            try:
                wrapped = wrapper(env, **copy.deepcopy(entry["args"]))
            except InputError:
                raise
            except Exception as error:
                is_own = not wrapper.__module__.startswith("gymnasium.")
                problem = f"env.wrappers: building {entry['name']} raised {error!r}"
                raise (UserCodeError if is_own else InputError)(problem) from error
            if not isinstance(wrapped, gymnasium.Env):
                raise InputError(f"env.wrappers: {entry['name']} must return a gymnasium.Env")
            if not (for_controller and changes_interface(env, wrapped)):
                env = wrapped
        return env


def changes_interface(env: gymnasium.Env, wrapped: gymnasium.Env) -> bool:
    return (
        isinstance(wrapped, Residual)
        or wrapped.observation_space != env.observation_space
        or wrapped.action_space != env.action_space
    )


def find_wrapper(name: str) -> Callable[..., Any]:
    if ":" in name:
        return find_callable(name, "env.wrappers")
    if name == "Residual":
        return Residual
    known = [each for each, found in vars(gymnasium.wrappers).items() if isinstance(found, type)]
    if name not in known:
        raise InputError(
            f"env.wrappers: no wrapper '{name}'. Did you mean "
            f"'{nearest(name, ['Residual', *known])}'? For your own, write module:Name."
        )
    wrapper: Callable[..., Any] = getattr(gymnasium.wrappers, name)
    return wrapper


def modules_named(entries: list[dict[str, Any]]) -> list[str]:
    """Each `module:Name` that building these wrappers would import."""
    names = [entry["name"] for entry in entries]
    names += [each["args"].get("controller") for each in entries if each["name"] == "Residual"]
    return [name for name in names if isinstance(name, str) and ":" in name]
