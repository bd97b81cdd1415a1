"""Looks through the stack of wrappers around an environment, ours and the user's alike."""

import copy
import dataclasses
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium
from gymnasium import wrappers

from ddpg_lightning.envs.endings import true_ending
from ddpg_lightning.envs.see_through import SeeThrough
from ddpg_lightning.errors import InputError

# These change no observation, action or reward.
TRANSPARENT = (
    *(SeeThrough, wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker),
    *(wrappers.RecordEpisodeStatistics, wrappers.RecordVideo, wrappers.Autoreset),
)


def wrappers_around(env: Any) -> Iterator[Any]:
    """Yields the wrappers, outermost first."""
    while isinstance(env, gymnasium.Wrapper):
        yield env
        env = env.env


def wrappers_within(env: Any) -> list[Any]:
    """Returns the wrappers, with those of any environment that this one holds as an attribute."""
    held = [each for each in vars(env.unwrapped).values() if isinstance(each, gymnasium.Wrapper)]
    return [wrapper for each in (env, *held) for wrapper in wrappers_around(each)]


def acting_wrappers(env: Any) -> list[Any]:
    return [each for each in wrappers_around(env) if not isinstance(each, TRANSPARENT)]


def time_limits_around(env: Any) -> list[Any]:
    return [each for each in wrappers_around(env) if isinstance(each, wrappers.TimeLimit)]


@dataclasses.dataclass
class TrueEnding:
    """A `step` that returns the true last observation. Unlike a closure, it can be copied."""

    step: Callable[[Any], Any]

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return true_ending(self.step(*arguments, **keywords))


@dataclasses.dataclass
class StepSpy:
    """A `step` that keeps its last action and observation. A wrapper would be visible to others."""

    step: Callable[[Any], Any]
    action: Any = None
    observation: Any = None

    def __call__(self, action: Any) -> Any:
        self.action = copy.deepcopy(action)
        result = self.step(action)
        self.observation = copy.deepcopy(true_ending(result)[0])
        return result


def show_true_endings(env: Any) -> None:
    """Makes each wrapper see the true last observation, which none looks for in `info`."""
    for wrapper in acting_wrappers(env):
        if not isinstance(wrapper.env.step, TrueEnding):
            wrapper.env.step = TrueEnding(wrapper.env.step)


@dataclasses.dataclass
class WithoutOptions:
    """Adapts a `reset` that takes no options, since Gymnasium's wrappers always pass them."""

    reset: Callable[..., Any]
    owner: str

    def __call__(self, *, seed: int | None = None, options: Any = None) -> Any:
        if options:
            raise InputError(f"reset options were given, but {self.owner}.reset() takes none")
        return self.reset(seed=seed)


def accept_options(env: Any) -> None:
    """Let each layer's `reset` be called with `options=None`."""
    for layer in (*wrappers_around(env), env.unwrapped):
        try:
            inspect.signature(layer.reset).bind(seed=0, options=None)
        except TypeError:
            vars(layer)["reset"] = WithoutOptions(layer.reset, type(layer).__name__)
        except ValueError:  # compiled code may have no signature
            pass


def refuse_normalising(env: Any) -> None:
    for wrapper in wrappers_within(env):
        is_running = getattr(wrapper, "update_running_mean", True)
        if isinstance(wrapper, wrappers.NormalizeReward) or (
            isinstance(wrapper, wrappers.NormalizeObservation) and is_running
        ):
            raise running_statistics(wrapper)


def running_statistics(wrapper: Any) -> InputError:
    return InputError(
        f"the wrapper {type(wrapper).__name__} keeps running statistics, which no saved policy "
        "would hold and no score could be compared under. Take it out of env.wrappers or of your "
        "factory. scaling.observations and scaling.reward_size do that job, and are on by default."
    )
