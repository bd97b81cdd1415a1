"""One instance of an environment, behind flat observations and a check of all that it returns."""

import copy
import math
import traceback
from collections.abc import Iterator
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from ddpg_lightning.config.schema import EnvConfig
from ddpg_lightning.envs.actions import action_adapter
from ddpg_lightning.envs.making import OLD_API_REMEDY, EnvMaker
from ddpg_lightning.envs.metrics import MetricLog
from ddpg_lightning.envs.observations import ObservationAdapter
from ddpg_lightning.envs.tap import Tap
from ddpg_lightning.errors import InputError, RunError, UserCodeError

DEFAULT_TIME_LIMIT = 10_000


class Outcome(NamedTuple):
    observation: np.ndarray
    reward: float
    terminated: bool
    truncated: bool


class Simulator:
    raw_observation: Any  # the latest, as the environment gave it

    def __init__(
        self,
        config: EnvConfig,
        render_mode: str | None = None,
        for_controller: bool = False,
        is_tapped: bool = False,
        around: "Simulator | None" = None,
    ) -> None:
        """`around` lends its instance, where only one may exist; that one closes it."""
        self.config, self.for_controller, self.is_tapped = config, for_controller, is_tapped
        self.make = EnvMaker(config, render_mode)
        self.lender = around
        self.metrics = MetricLog(config.metrics)
        self.build()
        self.episode_name = ""
        self.steps = 0
        self.is_used = False
        try:
            self.observations = ObservationAdapter(self.space("observation_space"))
            self.actions = action_adapter(self.space("action_space"))
        except InputError:
            self.close()
            raise

        specs = [spec for spec in (self.make.spec, self.plant.spec) if spec is not None]
        thresholds = [spec.reward_threshold for spec in specs if spec.reward_threshold is not None]
        self.threshold = float(thresholds[0]) if thresholds else None
        # `auto` is still there only while the probe that settles it is played.
        self.set_limit = None if config.max_episode_steps == "auto" else config.max_episode_steps
        limits = [self.set_limit, *(spec.max_episode_steps for spec in specs)]
        limits += [wrapper._max_episode_steps for wrapper in time_limits_around(self.env)]
        self.has_time_limit = any(limits)
        self.time_limit = int(next(filter(None, limits), DEFAULT_TIME_LIMIT))
        # A used Box2D world does not always repeat an episode from its seed; a new one does.
        self.rebuilds = is_box2d(self.env) if config.rebuild is None else config.rebuild

    def build(self) -> None:
        self.plant: gymnasium.Env = self.lender.plant if self.lender else self.make()
        self.env: Any = Tap(self.plant) if self.is_tapped else self.plant
        self.tap: Any = self.env
        try:
            self.env = self.make.wrap(self.env, self.for_controller)
        except BaseException:
            self.close()
            raise

    def space(self, name: str) -> gymnasium.Space:
        space = getattr(self.env, name, None)
        if not isinstance(space, gymnasium.Space):
            raise InputError(f"{self.config.id} must set its {name} to a gymnasium.spaces space")
        return space

    def try_one_step(self) -> None:
        """Find a wrong API before a run starts."""
        self.reset(0, "the check before training")
        self.step(self.actions.best(np.zeros(self.actions.size)))

    def reset(self, seed: int, episode_name: str) -> np.ndarray:
        """`episode_name` places an error, as in "training episode 3"."""
        owner = self.lender or self
        if owner.rebuilds and owner.is_used:
            owner.close()
            owner.build()
        owner.is_used = True
        if self.plant is not owner.plant:
            self.build()
        if self.set_limit:
            for wrapper in time_limits_around(self.env):
                wrapper._max_episode_steps = self.time_limit
        self.episode_name, self.steps = episode_name, 0
        self.metrics.clear()
        options = self.config.reset_options
        try:
            result = self.env.reset(
                seed=seed, **({"options": copy.deepcopy(options)} if options else {})
            )
        except Exception as error:
            raise self.raised(error) from error
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
            raise InputError(
                f"{self.config.id} has the old gym API: its reset() does not return "
                f"(observation, info). {OLD_API_REMEDY}"
            )
        return self.flatten(result[0])

    def step(self, action: Any) -> Outcome:
        self.steps += 1
        try:
            result = self.env.step(action)
        except Exception as error:
            if not is_old_step_in_a_wrapper(error):
                raise self.raised(error) from error
            result = None
        if not isinstance(result, tuple | list) or len(result) != 5:
            raise InputError(
                f"{self.config.id} has the old gym API: its step() does not return five values. "
                f"{OLD_API_REMEDY}"
            )
        observation, reward, terminated, truncated, info = result
        if self.config.metrics:
            try:
                self.metrics.add(info)
            except ValueError as error:
                raise RunError(f"the environment's {error}, {self.place()}") from None
        return Outcome(
            self.flatten(observation),
            self.checked_reward(reward),
            bool(terminated),
            bool(truncated) or self.steps >= self.time_limit,
        )

    def flatten(self, observation: Any) -> np.ndarray:
        self.raw_observation = observation
        try:
            flat = self.observations.flatten(observation)
            self.observations.check_finite(flat)
        except ValueError as error:
            raise RunError(f"the environment's {error}, {self.place()}") from None
        return flat

    def checked_reward(self, reward: Any) -> float:
        try:
            number = float(reward if isinstance(reward, float) else np.asarray(reward).item())
        except (TypeError, ValueError):
            raise RunError(
                f"the environment's reward is not one number but {reward!r:.60}, {self.place()}"
            ) from None
        if not math.isfinite(number):
            value = "NaN" if math.isnan(number) else "infinite"
            raise RunError(f"the environment's reward is {value}, {self.place()}")
        return number

    def raised(self, error: Exception) -> Exception:
        if isinstance(error, InputError | RunError):  # a wrapper of ours has explained it
            return error.__class__(f"{error}, {self.place()}")
        return UserCodeError(f"the environment raised {error!r}, {self.place()}")

    def place(self) -> str:
        moment = f"step {self.steps:,}" if self.steps else "the reset"
        return f"at {moment} of {self.episode_name}"

    def close(self) -> None:
        if not self.lender:
            self.env.close()


def time_limits_around(env: Any) -> Iterator[gymnasium.wrappers.TimeLimit]:
    """The TimeLimit wrappers that the user's own factory put on."""
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, gymnasium.wrappers.TimeLimit):
            yield env
        env = env.env


def is_old_step_in_a_wrapper(error: Exception) -> bool:
    """Gymnasium's wrappers unpack five values, so they fail on four before we can count them."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    in_gymnasium = frame.f_globals.get("__name__", "").startswith("gymnasium.")
    return in_gymnasium and "expected 5, got 4" in str(error)


def is_box2d(env: gymnasium.Env) -> bool:
    classes = type(env.unwrapped).__mro__
    return any(each.__module__.startswith("gymnasium.envs.box2d") for each in classes)
