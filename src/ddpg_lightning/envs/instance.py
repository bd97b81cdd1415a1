"""Builds one instance of an environment inside its wrappers, and again when that is needed."""

import copy
import logging
import operator
import weakref
from typing import Any, NamedTuple

import gymnasium
from gymnasium.envs.registration import EnvSpec

from ddpg_lightning.config.bounds import SUCCESS
from ddpg_lightning.config.fitted import REAL_ONLY
from ddpg_lightning.config.schema import EnvConfig
from ddpg_lightning.envs import layers, silence
from ddpg_lightning.envs.disturbing import disturbed
from ddpg_lightning.envs.global_state import WorkingFolder
from ddpg_lightning.envs.goals import goal_owner
from ddpg_lightning.envs.journal import Journal
from ddpg_lightning.envs.making import EnvMaker
from ddpg_lightning.envs.metrics import MetricLog
from ddpg_lightning.envs.residual import Residual
from ddpg_lightning.envs.see_through import Observer, VisibleTimeLimit
from ddpg_lightning.envs.spaces.actions import (
    ActionAdapter,
    action_adapter,
    action_labels,
)
from ddpg_lightning.envs.spaces.masks import ActionMask
from ddpg_lightning.envs.spaces.observations import ObservationAdapter
from ddpg_lightning.envs.wrapping import is_usable
from ddpg_lightning.errors import (
    InputError,
    SimulatorError,
    UserCodeError,
    closed_on_error,
)

log = logging.getLogger(__name__)

ONE_INSTANCE_REMEDY = (
    "Evaluation and any baseline have instances of their own. If this simulator allows only one, "
    "set env.single_instance=true."
)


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


# By the id of its environment, so that a factory which gives one instance twice is noticed.
open_instances: "weakref.WeakValueDictionary[int, Instance]" = weakref.WeakValueDictionary()


class Instance:
    journal: Journal | None = None  # in a worker

    def __init__(
        self,
        config: EnvConfig,
        render_mode: str | None,
        for_controller: bool,
        is_traced: bool,
        around: "Instance | None",
    ) -> None:
        """`around` lends its environment, and stays the one that closes it."""
        if config.real:
            raise InputError(REAL_ONLY)
        self.config, self.for_controller, self.is_traced = config, for_controller, is_traced
        self.make = EnvMaker(config, render_mode)
        self.lender: Instance | None = around and (around.lender or around)
        self.folder: WorkingFolder = self.lender.folder if self.lender else WorkingFolder()
        self.metrics = MetricLog(config.metrics)
        self.episodes, self.is_broken = 0, False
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
        # A used Box2D world does not always repeat an episode from its seed; a new one does.
        self.rebuilds = is_box2d(self.env) if config.rebuild is None else config.rebuild

    def build(self) -> None:
        """Builds `plant`, the user's environment, and `env`, the same inside its wrappers."""
        self.plant: gymnasium.Env = self.lender.plant if self.lender else self.new_plant()
        self.env: Any = self.plant
        layers.accept_options(self.plant)
        self.view: Observer | None = None
        self.step_log: layers.StepSpy | None = None
        if (self.config.wrappers or self.config.disturb) and self.metrics.reads_actions:
            self.step_log = vars(self.plant)["step"] = layers.StepSpy(self.plant.step)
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
        if open_instances.setdefault(id(plant.unwrapped), self) is not self:
            raise InputError(
                f"{self.config.id} gives the same instance each time, but evaluation needs its "
                "own. Build a new one at each call, or set env.single_instance=true."
            )
        if not self.journal:
            silence.Watchdog.watch(open_instances)
        return plant

    def specs(self) -> list[EnvSpec]:
        return [spec for spec in (self.make.spec, self.plant.spec) if spec is not None]

    def limit_of(self, env: gymnasium.Env) -> int | None:
        limits = [self.set_limit, *(spec.max_episode_steps for spec in self.specs())]
        limits += [wrapper._max_episode_steps for wrapper in layers.time_limits_around(env)]
        return next((int(limit) for limit in limits if limit), None)

    def description(self) -> Description:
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
        """Returns the wrappers that the user's own code applied, innermost first."""
        return tuple(type(each).__name__ for each in layers.acting_wrappers(self.plant)[::-1])

    def space(self, name: str) -> gymnasium.Space:
        space = getattr(self.env, name, None)
        if not isinstance(space, gymnasium.Space):
            raise InputError(f"{self.config.id} must set its {name} to a gymnasium.spaces space")
        return space

    def renew(self, draws: dict[str, Any], name: str) -> None:
        """Makes it ready for the episode `name`, with these draws of `env.randomize`."""
        owner = self.lender or self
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

    def twins(self) -> list["Instance"]:
        """The other open instances that were asked for just as this one was."""
        task = operator.attrgetter("id", "kwargs", "reset_options", "randomize")
        others = (each for each in open_instances.values() if each not in (self, self.lender))
        return [each for each in others if task(each.config) == task(self.config)]

    def close(self) -> None:
        if not self.lender and id(self.plant.unwrapped) in open_instances:
            del open_instances[id(self.plant.unwrapped)]
            try:
                with self.folder:
                    self.env.close()
            except Exception as error:  # which must not keep a run from saving
                log.warning("Closing %s raised %r.", self.config.id, error)


def with_remedy(error: Exception, may_be_a_clash: bool) -> Exception:
    """Adds advice on `env.single_instance` to an error that two instances may have caused."""
    if may_be_a_clash:
        error.args = (f"{error}. {ONE_INSTANCE_REMEDY}",)
    return error


def is_box2d(env: gymnasium.Env) -> bool:
    classes = type(env.unwrapped).__mro__
    return any(each.__module__.startswith("gymnasium.envs.box2d") for each in classes)
