"""Plays an instance of an environment, behind flat observations and a check of all it returns."""

import contextlib
import copy
import functools
import logging
import math
import traceback
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from ddpg_lightning.config.draws import overlaid
from ddpg_lightning.config.schema import EnvConfig
from ddpg_lightning.envs import silence
from ddpg_lightning.envs.disturbing import awaits_first_action
from ddpg_lightning.envs.endings import true_ending
from ddpg_lightning.envs.global_state import seed_generators
from ddpg_lightning.envs.instance import Instance, with_remedy
from ddpg_lightning.envs.journal import Heading, place_of, with_seed
from ddpg_lightning.envs.making import OLD_API_REMEDY
from ddpg_lightning.envs.metrics import MeasuredStep
from ddpg_lightning.envs.randomizing import drawn
from ddpg_lightning.envs.spaces.actions import ChoiceActions, refuse_narrowed
from ddpg_lightning.envs.spaces.masks import WITHOUT_MASKS, ActionMask, flags_of
from ddpg_lightning.envs.spaces.observations import MASK, ObservationAdapter
from ddpg_lightning.errors import InputError, RunError, SimulatorError

log = logging.getLogger(__name__)

# Where no time limit is declared. A year in steps of a minute ends well within it.
LONGEST_EPISODE = 1_000_000


class Outcome(NamedTuple):
    observation: np.ndarray
    reward: float
    terminated: bool
    ends: bool  # terminated or truncated


GuardedStep = Callable[[np.ndarray, Any], tuple[Any, bool]]
"""From a flat observation and an action: the action to apply, and whether that intervenes."""


class Guards(Protocol):
    """What stands between a simulator and whoever plays it."""

    @property
    def rules(self) -> Any: ...

    @property
    def for_controller(self) -> bool: ...

    def begin(self, simulator: "Simulator", seed: int) -> GuardedStep: ...


class Simulator(Instance):
    role = "training"
    has_been_reset = False

    def __init__(
        self,
        config: EnvConfig,
        render_mode: str | None = None,
        for_controller: bool = False,
        is_traced: bool = False,
        around: Instance | None = None,
        guarding: Guards | None = None,
    ) -> None:
        self.guarding = guarding
        self.episode_name, self.seed, self.steps = "", 0, 0
        self.cap = LONGEST_EPISODE  # stands in for a time limit
        self.is_capped = False  # whether that ended the latest episode
        for_controller = for_controller or bool(guarding and guarding.for_controller)
        super().__init__(config, render_mode, for_controller, is_traced, around)

    def controllers_observation(self) -> Any:
        """The latest, as the environment gave it."""
        return self.view.seen if self.view else self.raw_observation

    @contextlib.contextmanager
    def playing(self, seed: int, name: str, seeds_generators: bool = True) -> Iterator[np.ndarray]:
        """Gives an episode's first observation. Step it inside."""
        first = self.reset(seed, name, seeds_generators)
        with self.folder:
            yield first

    def reset(self, seed: int, name: str, seeds_generators: bool = True) -> np.ndarray:
        """`name` places an error, as in "training episode 3". Step it inside `self.folder`."""
        if seeds_generators:
            seed_generators(seed)
        if self.journal:
            self.journal.begin(Heading(self.role, name, seed))
        draws, options = drawn(self.config.randomize, seed)
        self.renew(draws, name)
        self.episode_name, self.seed, self.steps, self.cap = name, seed, 0, LONGEST_EPISODE
        remedy = "" if self.journal else " [env.workers=1 outlives a crash here]"
        self.call = silence.named_call(with_seed(name, seed) + remedy)
        self.metrics.clear()
        options = overlaid(self.config.reset_options, options)
        try:
            with self.folder:
                result = self.call(
                    self.env.reset,
                    seed=seed,
                    **({"options": copy.deepcopy(options)} if options else {}),
                )
        except (Exception, SystemExit) as error:
            is_untried = any(self.role not in each.coexists_with for each in self.twins())
            is_ours = isinstance(error, InputError | RunError)
            raise with_remedy(self.raised(error), is_untried and not is_ours) from cause_of(error)
        for twin in self.twins():
            twin.coexists_with.add(self.role)
            self.coexists_with |= twin.coexists_with
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
            raise InputError(
                f"{self.config.id} has the old gym API: its reset() does not return "
                f"(observation, info). {OLD_API_REMEDY}"
            )
        self.check_bounds()
        self.info = result[1]
        if self.config.action_masks and not self.has_been_reset and not self.mask:
            self.look_for_mask(result[0])
        self.has_been_reset = True
        if self.mask and np.any(self.config.disturb.get("delay")):
            raise InputError(f"env.disturb.delay would play masked actions. {WITHOUT_MASKS}")
        self.guarded = self.guarding.begin(self, seed) if self.guarding else None
        return self.flatten(result[0])

    def look_for_mask(self, observation: Any) -> None:
        """One in `info` shows only at a reset, so the flat observation may grow at the first."""
        is_keyed = isinstance(observation, dict) and MASK in observation
        if not (MASK in self.info or self.mask_method() or is_keyed):
            return
        if is_keyed or not isinstance(self.actions, ChoiceActions):
            warn_once(
                "The action mask is not applied. That needs a Discrete or MultiDiscrete action, "
                "and one flag for each of its options."
            )
        else:
            self.add_mask()

    def add_mask(self) -> None:
        self.observations = ObservationAdapter(self.observations.space, self.actions.size)
        self.mask = ActionMask.of(self.observations, self.actions)

    def mask_method(self) -> Callable[[], Any] | None:
        with contextlib.suppress(AttributeError):
            method = self.env.get_wrapper_attr("action_masks")
            return method if callable(method) else None
        return None

    def mask_flags(self, ends: bool) -> np.ndarray:
        """An episode that has ended need not give any."""
        size, method = self.actions.size, self.mask_method()
        try:
            mask = self.call(method) if method else self.info.get(MASK)
        except Exception as error:
            if not ends:
                raise self.raised(error) from cause_of(error)
            mask = None
        try:
            return np.ones(size) if ends and mask is None else flags_of(mask, (size,))
        except ValueError as error:
            raise InputError(
                f"the environment's {error}, {self.place()}. {WITHOUT_MASKS}"
            ) from None

    def action_for(self, vector: np.ndarray) -> Any:
        """The best action for a vector, of those that any mask allows now."""
        return self.actions.best(
            self.mask.masked(self.observation, vector) if self.mask else vector
        )

    def check_bounds(self) -> None:
        self.inner = self.plant.unwrapped
        self.checked_space = getattr(self.inner, "action_space", None)
        refuse_narrowed(self.actions.space, self.env.action_space, self.place())
        refuse_narrowed(self.inner_actions, self.checked_space, self.place())

    def step(self, action: Any) -> Outcome:
        is_intervention = False
        if self.guarded:
            action, is_intervention = self.guarded(self.observation, action)
        if self.mask and (allowed := self.mask.nearest(self.observation, action)) is not action:
            action = allowed
            if self.for_controller:
                warn_once("A controller chose a masked action. The nearest allowed one is played.")
        self.steps += 1
        if self.journal:
            self.journal.add(action)
        applied = (
            copy.deepcopy(action) if self.metrics.reads_actions else None
        )  # a step may alter it
        try:
            result = self.call(self.env.step, action)
        except (Exception, SystemExit) as error:
            if not is_old_step_in_a_wrapper(error):
                raise self.raised(error) from cause_of(error)
            result = None
        if not isinstance(result, tuple | list) or len(result) != 5:
            raise InputError(
                f"{self.config.id} has the old gym API: its step() does not return five values. "
                f"{OLD_API_REMEDY}"
            )
        observation, reward, terminated, truncated, info = result
        ends, is_at_limit = terminated or truncated, self.steps >= (self.time_limit or self.cap)
        self.is_capped = is_at_limit and not ends and not self.time_limit
        if ends:
            observation, *_, info = true_ending(result)
        if ends or getattr(self.inner, "action_space", None) is not self.checked_space:
            self.check_bounds()
        self.info = info
        if self.metrics.reductions:
            self.measure(
                MeasuredStep(observation, applied, info, bool(terminated), is_intervention)
            )
        flat, number = self.flatten(observation, ends or is_at_limit), self.checked_reward(reward)
        return Outcome(flat, number, bool(terminated), bool(ends) or is_at_limit)

    def measure(self, step: MeasuredStep) -> None:
        if log := self.step_log:
            step = step._replace(observation=log.observation, action=log.action)
        try:
            self.metrics.add(step, self.plant.action_space)
        except ValueError as error:
            raise self.gave(str(error)) from None
        if self.config.disturb and awaits_first_action(self.env):
            self.metrics.last_action = None  # leaving rest is no move of the controller's

    def flatten(self, observation: Any, ends: bool = False) -> np.ndarray:
        self.raw_observation = observation
        try:
            flat = self.observations.flatten(observation)
            self.observations.check_finite(flat)
        except ValueError as error:
            raise self.gave(str(error)) from None
        if self.mask:
            if self.observations.mask_size:
                flat = self.observations.with_mask(flat, self.mask_flags(ends))
            if not ends and self.mask.is_empty(flat):
                raise self.gave("action mask allows no option, though the episode goes on")
        self.observation = flat
        return flat

    def checked_reward(self, reward: Any) -> float:
        try:
            number = float(reward if isinstance(reward, float) else np.asarray(reward).item())
        except (TypeError, ValueError):
            raise self.gave(f"reward is not one number but {reward!r:.60}") from None
        if not math.isfinite(number):
            raise self.gave(f"reward is {'NaN' if math.isnan(number) else 'infinite'}")
        return number

    def gave(self, problem: str) -> SimulatorError:
        (self.lender or self).is_broken = True
        return SimulatorError(f"the environment's {problem}, {self.place()}")

    def raised(self, error: BaseException) -> Exception:
        (self.lender or self).is_broken = True
        silence.hide_named_call(error)
        if isinstance(error, InputError | RunError):  # a wrapper of ours has explained it
            kind = InputError if isinstance(error, InputError) else SimulatorError
            return kind(f"{error}, {self.place()}")
        return SimulatorError(f"the environment raised {error!r}, {self.place()}")

    def place(self) -> str:
        return place_of(self.steps, self.episode_name, self.seed)


@functools.cache
def warn_once(message: str) -> None:
    log.warning(message)


def cause_of(error: BaseException) -> BaseException | None:
    return error.__cause__ if isinstance(error, InputError | RunError) else error


def is_old_step_in_a_wrapper(error: BaseException) -> bool:
    """Gymnasium's wrappers unpack five values, so they fail on four before we can count them."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    in_gymnasium = frame.f_globals.get("__name__", "").startswith("gymnasium.")
    return in_gymnasium and "expected 5, got 4" in str(error)
