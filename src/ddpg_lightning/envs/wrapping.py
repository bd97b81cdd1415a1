"""Puts `env.wrappers` around an environment."""

import copy
import functools
import logging
from collections.abc import Callable
from typing import Any

import gymnasium

from ddpg_lightning.config.plugins import check_arguments, find_callable
from ddpg_lightning.config.values import OWN_NAME
from ddpg_lightning.envs.residual import Residual
from ddpg_lightning.envs.see_through import Observer
from ddpg_lightning.envs.spaces.actions import CompositeActions, action_adapter
from ddpg_lightning.errors import InputError, UserCodeError
from ddpg_lightning.text import did_you_mean, nearest

log = logging.getLogger(__name__)

Entries = list[dict[str, Any]]
"""As in `env.wrappers`: each one's name and args."""
STEPS_THAT_KEEP_REWARDS = (
    gymnasium.Wrapper.step,
    gymnasium.ObservationWrapper.step,
    gymnasium.ActionWrapper.step,
)


class Wrapping:
    """Finds the wrappers once, and then wraps instances."""

    def __init__(self, entries: Entries) -> None:
        self.entries = entries
        self.skipped: set[int] = set()  # for a controller
        self.classes = [find_wrapper(entry["name"]) for entry in entries]
        for index, (entry, wrapper) in enumerate(zip(entries, self.classes, strict=True)):
            check_arguments(wrapper, ("env",), entry["args"], f"env.wrappers[{index}].args")

    @property
    def reward_wrappers(self) -> Entries:
        """Returns the wrappers in use that may change an episode's return."""
        return [
            entry
            for index, entry in enumerate(self.entries)
            if index not in self.skipped and may_change_reward(entry["name"], self.classes[index])
        ]

    def __call__(self, env: gymnasium.Env) -> gymnasium.Env:
        for index in range(len(self.entries)):
            env = self.wrap(env, index)
        return env

    def for_controller(self, env: gymnasium.Env) -> tuple[gymnasium.Env, Observer | None]:
        """A controller knows only the environment's own spaces, and takes no correction.

        So it acts past any wrapper that changes the action, and observes from under the
        first that changes the observation. All else applies to it as it does to the agent.
        """
        view = None
        for index, entry in enumerate(self.entries):
            observer = Observer(env)
            wrapped = self.wrap(observer, index)
            if isinstance(wrapped, Residual):
                continue
            if wrapped.action_space != env.action_space and is_usable(env.action_space):
                if not isinstance(wrapped, gymnasium.ActionWrapper):
                    warn_of_skipping(entry["name"])
                self.skipped.add(index)
                continue
            if wrapped.observation_space != env.observation_space:
                view = view or observer
            elif view and isinstance(wrapped, gymnasium.ObservationWrapper):
                warn_of_not_observing(entry["name"])
            env = wrapped
        return env, view

    def wrap(self, env: gymnasium.Env, index: int) -> gymnasium.Env:
        entry, wrapper = self.entries[index], self.classes[index]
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
        return wrapped


def may_change_reward(name: str, wrapper: Callable[..., Any] | None = None) -> bool:
    """Returns whether a wrapper may change an episode's return.

    A user's wrapper may, unless its class is given and inherits a `step` that cannot.
    """
    if ":" in name:
        return getattr(wrapper, "step", None) not in STEPS_THAT_KEEP_REWARDS
    return "Reward" in name or name in ("TimeLimit", "AtariPreprocessing")


def unshared_names(ours: Entries, theirs: Entries) -> list[str]:
    """The wrappers in which two lists differ: all of them, if only in order or number."""
    both = ours + theirs
    unshared = [each for each in both if not (each in ours and each in theirs)]
    return sorted({each["name"] for each in unshared or both}) if ours != theirs else []


def is_usable(action_space: gymnasium.Space) -> bool:
    """Whether a controller acts in it. Past a wrapper of a Dict or Tuple, it acts as we do."""
    try:
        return not isinstance(action_adapter(action_space), CompositeActions)
    except InputError:
        return False


@functools.cache  # once, not for each instance
def warn_of_skipping(name: str) -> None:
    log.warning(
        "The baseline plays without %s, which changes the action space. If that wrapper changes "
        "the reward too, their returns do not compare.",
        name,
    )


@functools.cache
def warn_of_not_observing(name: str) -> None:
    log.warning(
        "The baseline observes without %s, since an earlier wrapper changes the observation space. "
        "For a fair comparison, put it before that one in env.wrappers.",
        name,
    )


def find_wrapper(name: str) -> Callable[..., Any]:
    if ":" in name:
        return find_callable(name, "env.wrappers")
    if name == "Residual":
        return Residual
    known = [each for each in gymnasium.wrappers.__all__ if each[0].isupper()]
    if name not in known:
        hint = did_you_mean(nearest(name, ["Residual", *known]))
        raise InputError(
            f"env.wrappers: no wrapper '{name}'.{hint} For your own, write module:Name."
        )
    try:
        wrapper: Callable[..., Any] = getattr(gymnasium.wrappers, name)
    except (ImportError, gymnasium.error.DependencyNotInstalled) as error:
        raise InputError(f"env.wrappers: {name} needs a missing package. {error}") from None
    return wrapper


def modules_named(entries: Entries) -> list[str]:
    """Each `module:Name` that building these wrappers would import."""
    names = [entry["name"] for entry in entries]
    names += [each["args"].get("controller") for each in entries if each["name"] == "Residual"]
    return [name for name in names if OWN_NAME.fullmatch(str(name))]
