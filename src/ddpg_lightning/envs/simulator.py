"""One instance of an environment, behind flat observations and a check of all that it returns."""

import contextlib
import copy
import functools
import logging
import math
import operator
import traceback
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from ddpg_lightning.config.bounds import SUCCESS
from ddpg_lightning.config.draws import overlaid
from ddpg_lightning.config.fitted import REAL_ONLY
from ddpg_lightning.config.schema import EnvConfig
from ddpg_lightning.envs import layers, silence
from ddpg_lightning.envs.disturbing import awaits_first_action, disturbed
from ddpg_lightning.envs.endings import true_ending
from ddpg_lightning.envs.global_state import WorkingFolder, seed_generators
from ddpg_lightning.envs.goals import goal_owner
from ddpg_lightning.envs.journal import Heading, Journal, place_of, with_seed
from ddpg_lightning.envs.making import OLD_API_REMEDY, EnvMaker
from ddpg_lightning.envs.metrics import MeasuredStep, MetricLog
from ddpg_lightning.envs.randomizing import drawn
from ddpg_lightning.envs.residual import Residual
from ddpg_lightning.envs.see_through import Observer, VisibleTimeLimit
from ddpg_lightning.envs.spaces.actions import (
    ActionAdapter,
    ChoiceActions,
    action_adapter,
    action_labels,
    refuse_narrowed,
)
from ddpg_lightning.envs.spaces.masks import WITHOUT_MASKS, ActionMask, flags_of
from ddpg_lightning.envs.spaces.observations import MASK, ObservationAdapter
from ddpg_lightning.envs.wrapping import is_usable
from ddpg_lightning.errors import (
    InputError,
    RunError,
    SimulatorError,
    UserCodeError,
    closed_on_error,
)

log = logging.getLogger(__name__)

# Where no time limit is declared. A year in steps of a minute ends well within it.
LONGEST_EPISODE = 1_000_000
ONE_INSTANCE_REMEDY = (
    "Evaluation and any baseline have instances of their own. If this simulator allows only one, "
    "set env.single_instance=true."
)


class Outcome(NamedTuple):
    observation: np.ndarray
    reward: float
    terminated: bool
    ends: bool  # terminated or truncated


class Description(NamedTuple):
    """What the rest of a run needs to know of its simulators, which may be in other processes."""

    observations: ObservationAdapter
    actions: ActionAdapter
    threshold: float | None
    time_limit: int | None
    factory_wrappers: tuple[str, ...]
    wrappers_change_actions: bool
    plant_spaces: tuple[Any, Any] | None  # of observations and actions, under any `env.wrappers`
    is_residual: bool
    metrics: list[str]
    mask: ActionMask | None = None


GuardedStep = Callable[[np.ndarray, Any], tuple[Any, bool]]
"""From a flat observation and an action: the action to apply, and whether that intervenes."""


class Guards(Protocol):
    """What stands between a simulator and whoever plays it."""

    @property
    def rules(self) -> Any: ...

    @property
    def for_controller(self) -> bool: ...

    def begin(self, simulator: "Simulator", seed: int) -> GuardedStep: ...


# By the id of its environment, so that a factory which gives one instance twice is noticed.
open_simulators: "weakref.WeakValueDictionary[int, Simulator]" = weakref.WeakValueDictionary()


class Simulator:
    journal: Journal | None = None  # in a worker
    role = "training"
    has_been_reset = False

    def __init__(
        self,
        config: EnvConfig,
        render_mode: str | None = None,
        for_controller: bool = False,
        is_traced: bool = False,
        around: "Simulator | None" = None,
        guarding: Guards | None = None,
    ) -> None:
        """`around` lends its instance, and stays the one that closes it."""
        if config.real:
            raise InputError(REAL_ONLY)
        self.guarding, for_controller = (
            guarding,
            for_controller or bool(guarding and guarding.for_controller),
        )
        self.config, self.for_controller, self.is_traced = config, for_controller, is_traced
        self.make = EnvMaker(config, render_mode)
        self.lender: Simulator | None = around and (around.lender or around)
        self.folder: WorkingFolder = self.lender.folder if self.lender else WorkingFolder()
        self.metrics = MetricLog(config.metrics)
        self.episode_name, self.seed, self.steps, self.episodes = "", 0, 0, 0
        self.is_broken = False
        self.coexists_with: set[str] = set()  # the roles that have been reset while it was open
        self.draws: dict[str, Any] = {}  # of `env.randomize`, that the instance was built with
        # `auto` is still there only while the probe that settles it is played.
        self.set_limit = None if config.max_episode_steps == "auto" else config.max_episode_steps
        self.build()
        with closed_on_error(self):
            self.observations = ObservationAdapter(self.space("observation_space"))
            self.actions = action_adapter(copy.deepcopy(self.space("action_space")))
            self.mask = (
                ActionMask.of(self.observations, self.actions) if config.action_masks else None
            )
            layers.refuse_normalising(self.env)
            own_actions = getattr(self.plant, "action_space", self.actions.space)
            self.action_labels = action_labels(own_actions, config.action_names)
            unasked = {SUCCESS: "last"} if goal_owner(self.env) is not None else {}
            self.metrics = MetricLog(config.metrics, unasked, self.action_labels)
        self.inner_actions = copy.deepcopy(getattr(self.plant.unwrapped, "action_space", None))
        thresholds = [spec.reward_threshold for spec in self.specs()]
        self.threshold = next((float(each) for each in thresholds if each is not None), None)
        self.time_limit = self.limit_of(self.env)
        self.cap = LONGEST_EPISODE  # stands in for a time limit
        self.is_capped = False  # whether that ended the latest episode
        # A used Box2D world does not always repeat an episode from its seed; a new one does.
        self.rebuilds = is_box2d(self.env) if config.rebuild is None else config.rebuild

    def build(self) -> None:
        """`plant` is the user's environment, and `env` the same inside its wrappers."""
        self.plant: gymnasium.Env = self.lender.plant if self.lender else self.new_plant()
        self.env: Any = self.plant
        layers.accept_options(self.plant)
        self.view: Observer | None = None
        self.step_log: layers.StepLog | None = None
        if (self.config.wrappers or self.config.disturb) and self.metrics.reads_actions:
            self.step_log = vars(self.plant)["step"] = layers.StepLog(self.plant.step)
        if self.is_traced:
            self.env = self.traced = Observer(self.env)
        if self.config.wrappers and (limit := self.limit_of(self.plant)):
            self.env = VisibleTimeLimit(self.env, limit)
        with closed_on_error(self):
            if self.for_controller:
                self.env, self.view = self.make.wrap.for_controller(self.env)
            else:
                self.env = self.make.wrap(self.env)
            if self.config.disturb:
                self.env = disturbed(self.env, self.plant, self.view, self.config)
        if self.is_traced and self.config.wrappers:
            self.env = Observer(self.env)
        if self.config.wrappers:
            layers.accept_options(self.env)
        layers.show_true_endings(self.env)

    def new_plant(self) -> gymnasium.Env:
        self.folder.own = self.make.folder
        try:
            with self.folder:
                plant = self.make(self.draws)
        except UserCodeError as error:
            raise with_remedy(error, not self.episodes and bool(self.twins())) from error.__cause__
        if open_simulators.setdefault(id(plant.unwrapped), self) is not self:
            raise InputError(
                f"{self.config.id} gives the same instance each time, but evaluation needs its "
                "own. Build a new one at each call, or set env.single_instance=true."
            )
        if not self.journal:
            silence.Watchdog.watch(open_simulators)
        return plant

    def specs(self) -> list[EnvSpec]:
        return [spec for spec in (self.make.spec, self.plant.spec) if spec is not None]

    def limit_of(self, env: gymnasium.Env) -> int | None:
        limits = [self.set_limit, *(spec.max_episode_steps for spec in self.specs())]
        limits += [wrapper._max_episode_steps for wrapper in layers.time_limits_around(env)]
        return next((int(limit) for limit in limits if limit), None)

    def description(self) -> "Description":
        spaces = self.observations, self.actions
        own = self.plant.action_space
        changed = (own != self.env.action_space and is_usable(own)) or bool(self.make.wrap.skipped)
        return Description(
            *spaces,
            self.threshold,
            self.time_limit,
            self.factory_wrappers(),
            changed,
            (self.plant.observation_space, own) if self.config.wrappers else None,
            any(isinstance(each, Residual) for each in layers.wrappers_around(self.env)),
            list(self.metrics.reductions),
            self.mask,
        )

    def factory_wrappers(self) -> tuple[str, ...]:
        """Those that the user's own code put on, innermost first."""
        return tuple(type(each).__name__ for each in layers.acting_wrappers(self.plant)[::-1])

    def controllers_observation(self) -> Any:
        """The latest, as the environment gave it."""
        return self.view.seen if self.view else self.raw_observation

    def space(self, name: str) -> gymnasium.Space:
        space = getattr(self.env, name, None)
        if not isinstance(space, gymnasium.Space):
            raise InputError(f"{self.config.id} must set its {name} to a gymnasium.spaces space")
        return space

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
        owner = self.lender or self
        draws, options = drawn(self.config.randomize, seed)
        if (owner.rebuilds and owner.episodes) or owner.is_broken or draws or owner.draws:
            owner.draws, owner.is_broken = draws, True  # until it is built
            owner.close()
            try:
                owner.build()
            except UserCodeError as error:
                raise SimulatorError(f"{error}, for {name}") from error.__cause__
        owner.episodes, owner.is_broken = owner.episodes + 1, False
        if self.plant is not owner.plant:
            self.build()
        if self.config.randomize:
            self.time_limit = self.limit_of(self.env)
        if self.set_limit:
            for wrapper in layers.time_limits_around(self.plant):
                wrapper._max_episode_steps = self.time_limit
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
                flat = np.concatenate([flat, self.mask_flags(ends)])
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

    def twins(self) -> list["Simulator"]:
        """The other open instances that were asked for just as this one was."""
        task = operator.attrgetter("id", "kwargs", "reset_options", "randomize")
        others = (each for each in open_simulators.values() if each not in (self, self.lender))
        return [each for each in others if task(each.config) == task(self.config)]

    def place(self) -> str:
        return place_of(self.steps, self.episode_name, self.seed)

    def close(self) -> None:
        if not self.lender and id(self.plant.unwrapped) in open_simulators:
            del open_simulators[id(self.plant.unwrapped)]
            try:
                with self.folder:
                    self.env.close()
            except Exception as error:  # which must not keep a run from saving
                log.warning("Closing %s raised %r.", self.config.id, error)


@functools.cache
def warn_once(message: str) -> None:
    log.warning(message)


def with_remedy(error: Exception, may_be_a_clash: bool) -> Exception:
    """Two instances that cannot coexist show it on being built, or on their first reset."""
    if may_be_a_clash:
        error.args = (f"{error}. {ONE_INSTANCE_REMEDY}",)
    return error


def cause_of(error: BaseException) -> BaseException | None:
    return error.__cause__ if isinstance(error, InputError | RunError) else error


def is_old_step_in_a_wrapper(error: BaseException) -> bool:
    """Gymnasium's wrappers unpack five values, so they fail on four before we can count them."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    in_gymnasium = frame.f_globals.get("__name__", "").startswith("gymnasium.")
    return in_gymnasium and "expected 5, got 4" in str(error)


def is_box2d(env: gymnasium.Env) -> bool:
    classes = type(env.unwrapped).__mro__
    return any(each.__module__.startswith("gymnasium.envs.box2d") for each in classes)
