"""One instance of an environment, behind flat observations and a check of all that it returns."""

import copy
import math
import traceback
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from ddpg_lightning.config.schema import EnvConfig
from ddpg_lightning.envs.making import OLD_API_REMEDY, EnvMaker
from ddpg_lightning.envs.metrics import MetricLog, refuse_unseen
from ddpg_lightning.envs.spaces.actions import action_adapter
from ddpg_lightning.envs.spaces.observations import ObservationAdapter
from ddpg_lightning.envs.tap import Clock, Tap
from ddpg_lightning.errors import InputError, RunError, UserCodeError

DEFAULT_TIME_LIMIT = 10_000


class Outcome(NamedTuple):
    observation: np.ndarray
    reward: float
    terminated: bool
    truncated: bool


# By the id of its environment, so that a factory which gives one instance twice is noticed.
open_simulators: "weakref.WeakValueDictionary[int, Simulator]" = weakref.WeakValueDictionary()


class Simulator:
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
        self.episode_name = ""
        self.steps = 0
        self.is_used = False
        # `auto` is still there only while the probe that settles it is played.
        self.set_limit = None if config.max_episode_steps == "auto" else config.max_episode_steps
        self.build()
        try:
            self.observations = ObservationAdapter(self.space("observation_space"))
            self.actions = action_adapter(self.space("action_space"))
        except InputError:
            self.close()
            raise

        thresholds = [spec.reward_threshold for spec in self.specs()]
        self.threshold = next((float(each) for each in thresholds if each is not None), None)
        limit = self.limit_of(self.env)
        self.has_time_limit, self.time_limit = limit is not None, limit or DEFAULT_TIME_LIMIT
        # A used Box2D world does not always repeat an episode from its seed; a new one does.
        self.rebuilds = is_box2d(self.env) if config.rebuild is None else config.rebuild

    def build(self) -> None:
        """`plant` is the user's environment, and `env` the same inside its wrappers."""
        self.plant: gymnasium.Env = self.lender.plant if self.lender else self.make()
        if (
            not self.lender
            and open_simulators.setdefault(id(self.plant.unwrapped), self) is not self
        ):
            raise InputError(
                f"{self.config.id} gives the same instance each time, but evaluation needs its "
                "own. Build a new one at each call, or set env.single_instance=true."
            )
        self.env: Any = self.plant
        self.view: Tap | None = None
        if self.is_tapped:
            self.env = self.tap = Tap(self.env)
        if self.config.wrappers and (limit := self.limit_of(self.plant)):
            self.env = Clock(self.env, limit)
        try:
            if self.for_controller:
                self.env, self.view = self.make.wrap.for_controller(self.env)
            else:
                self.env = self.make.wrap(self.env)
        except BaseException:
            self.close()
            raise

    def specs(self) -> list[EnvSpec]:
        return [spec for spec in (self.make.spec, self.plant.spec) if spec is not None]

    def limit_of(self, env: gymnasium.Env) -> int | None:
        limits = [self.set_limit, *(spec.max_episode_steps for spec in self.specs())]
        limits += [wrapper._max_episode_steps for wrapper in time_limits_around(env)]
        return next((int(limit) for limit in limits if limit), None)

    def controllers_observation(self) -> Any:
        """The latest, as the environment gave it."""
        return self.view.seen if self.view else self.raw_observation

    def space(self, name: str) -> gymnasium.Space:
        space = getattr(self.env, name, None)
        if not isinstance(space, gymnasium.Space):
            raise InputError(f"{self.config.id} must set its {name} to a gymnasium.spaces space")
        return space

    def try_one_step(self) -> None:
        """Find a wrong API before a run starts. It plays on only to look for a metric's key."""
        self.reset(0, "the check before training")
        outcome = self.step(self.actions.best(np.zeros(self.actions.size)))
        rng, keys = np.random.default_rng(0), self.config.metrics.keys()
        while keys - self.metrics.keys_seen and not (outcome.terminated or outcome.truncated):
            outcome = self.step(self.actions.best(rng.uniform(-1, 1, self.actions.size)))
        refuse_unseen(keys, [self.metrics])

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
            for wrapper in time_limits_around(self.plant):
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
            open_simulators.pop(id(self.plant.unwrapped), None)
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
