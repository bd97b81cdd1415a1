"""The dataset: an epoch is one episode, and its batches are the blocks of updates that fall due."""

import contextlib
import itertools
import os
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils.data import IterableDataset

from ddpg_lightning.config.bounds import Bound
from ddpg_lightning.config.plugins import named
from ddpg_lightning.config.schema import (
    DualReplayConfig,
    EnvConfig,
    NoiseConfig,
    PolicyConfig,
    ScalingConfig,
    UpdatesConfig,
)
from ddpg_lightning.envs.checks import error_sizes, open_training
from ddpg_lightning.envs.global_state import seed_generators
from ddpg_lightning.envs.metrics import reduction_of
from ddpg_lightning.envs.pool.pool import pool_for
from ddpg_lightning.envs.recording import Recording
from ddpg_lightning.envs.streams import random_stream
from ddpg_lightning.errors import (
    InputError,
    Interrupted,
    SimulatorError,
    UserCodeError,
    closed_on_error,
)
from ddpg_lightning.evaluation.players import ControllerPlayer
from ddpg_lightning.experience import saving
from ddpg_lightning.experience.clock import Clock, Stopwatch
from ddpg_lightning.experience.collector import OVERRUN_STEPS, Collector, Turn
from ddpg_lightning.experience.costs import Cost
from ddpg_lightning.experience.dual_replay import SecondBuffer
from ddpg_lightning.experience.episode import Episode
from ddpg_lightning.experience.failures import Failures
from ddpg_lightning.experience.guide import ControllerGuide, Guide
from ddpg_lightning.experience.hindsight import hindsight_for
from ddpg_lightning.experience.learner import Learner
from ddpg_lightning.experience.other_goals import GOALS, REWARD, OtherGoals
from ddpg_lightning.experience.priorities import Priorities
from ddpg_lightning.experience.recipe import RunStatistics, Settings, recipe
from ddpg_lightning.experience.replay import Layout, Replay
from ddpg_lightning.experience.replay_statistics import measure
from ddpg_lightning.experience.sampler import Sampler
from ddpg_lightning.experience.scaling import Scaling
from ddpg_lightning.experience.schedule import Schedule
from ddpg_lightning.experience.teachers import player_to_imitate, teacher_of
from ddpg_lightning.experience.transitions import Block
from ddpg_lightning.experience.worker_collector import WorkerCollector
from ddpg_lightning.policy.memory import INTEGRAL_STEPS, Memory
from ddpg_lightning.policy.operations import Operation, chain
from ddpg_lightning.policy.policy import Policy, Seen

SAMPLES_KEPT = 64  # real observations in a policy, on which its exports are checked
CURVES = (
    *("gamma", "n_step", "smoothing", "actor_learning_rate", "critic_learning_rate"),
    *("saturation_penalty", "actor_tau", "noise_scale", "uniform_share"),
)
EVENTFUL_WEIGHT = 10  # in the scaling, which must suit what is drawn
SHORT_BLOCK, DRAWN_TOGETHER = 16, 64  # updates
TICK_SECONDS = 0.25
# Of the episode under way, outside the replay. Working on them takes a few times as much.
NUMBERS_HELD = 2_000_000


class ExperienceDataset(Sampler, IterableDataset):
    """Pass it to the agent, and to `Trainer.fit` as it is, with no DataLoader."""

    def __init__(
        self,
        env: str | Callable[..., Any] | EnvConfig,
        seed: int = 0,
        *,
        gamma: float = 0.99,
        n_step: int | None = 3,
        batch_size: int = 128,
        capacity: int = 1_000_000,
        warmup_steps: int | None = 1000,
        warmup_episodes: int | None = None,
        noise: float | NoiseConfig = 0.2,
        replay: Callable[[Layout, int, np.random.Generator], Replay] = Replay,
        priority: float = 0.0,
        dual: DualReplayConfig | None = None,
        updates: UpdatesConfig | None = None,
        scaling: ScalingConfig | None = None,
        pace: PolicyConfig | None = None,
        bounds: Sequence[Bound] = (),
        hindsight: bool | str = "auto",
        imitate: Any = None,
        is_guided: bool = True,
        has_logs: bool = False,
        settings: Settings | None = None,
    ) -> None:
        """`is_guided` is off where `Residual`'s controller is not to be imitated."""
        self.seed, self.batch_size = seed, batch_size
        noise = noise if isinstance(noise, NoiseConfig) else NoiseConfig(sigma=noise)
        self.settings = (settings or Settings())._replace(
            gamma=gamma,
            n_step=n_step,
            warmup_steps=warmup_steps,
            warmup_episodes=warmup_episodes,
            correlations=noise.correlations,
            uniform_share=noise.uniform_share,
        )
        scaling = scaling or ScalingConfig(observations=True, reward_size=0.1)
        self.pace = pace or PolicyConfig()
        seed_generators(seed)
        torch.manual_seed(seed)  # for the agent that is built next
        self.env = env if isinstance(env, EnvConfig) else EnvConfig(named(env))
        player = player_to_imitate(named(imitate), self.env)
        self.pool = pool_for(self.env)
        with closed_on_error(self.pool):
            self.simulator = open_training(
                self.pool, self.env, seed, isinstance(player, ControllerPlayer)
            )
            teacher = teacher_of(player, self.simulator, is_guided)
            observations, actions = self.simulator.observations, self.simulator.actions
            self.memory = memory = Memory(self.pace, observations, actions, self.env.names)
            if self.pace.max_move and self.simulator.wrappers_change_actions:
                raise InputError(
                    "env.wrappers change the action, so policy.max_move would not limit your "
                    "environment's own. Take that wrapper out, or use require.movement.max."
                )
            if self.pace.track and not self.settings.is_pretrained:  # whose policy has the bounds
                sizes = self.pool.call(partial(error_sizes, memory.pairs))
                memory.integral_bounds = INTEGRAL_STEPS * sizes
            self.input_size, self.action_size = memory.input_size, actions.size
            dtype = np.float64 if observations.needs_float64 else np.float32
            self.hindsight = hindsight_for(
                hindsight, self.pool, memory, random_stream(seed, "hindsight")
            )
            self.guide = Guide() if has_logs else None
            if teacher:
                self.guide = ControllerGuide(warmup_steps, warmup_episodes, actions.is_continuous)
            goals = (GOALS, 3) if self.hindsight else ()
            layout = Layout(
                memory.frame_size,
                actions.size,
                dtype,
                self.pace.stack,
                len(bounds),
                goals,
                bool(self.guide),
            )
            self.replay = replay(layout, capacity, random_stream(seed, "replay"))
            collector = WorkerCollector if self.env.workers else Collector
            bounded = [bound.metric for bound in bounds]
            self.collector = collector(
                self.pool,
                self.simulator,
                seed,
                noise,
                memory,
                scaling,
                bounded,
                teacher,
                bool(self.hindsight),
            )
        self.bounds = bounds
        self.costs = [
            Cost(each, reduction_of(each.metric, self.env.metrics[each.metric])) for each in bounds
        ]
        self.priorities = Priorities(self.replay, priority) if priority else None
        self.second_buffer = None
        if dual and dual.enabled:
            self.second_buffer = SecondBuffer(
                dual, self.replay, random_stream(seed, "second buffer")
            )
        self.scaling = Scaling(scaling, self.input_size, dtype)
        self.scaling.goals = self.hindsight.places if self.hindsight else None
        self.statistics = self.task()
        self.measured_at: int | None = None  # the steps stored when the replay was last measured
        # Until the first episode, logs and restored steps are sized with the γ that was given.
        self.hyperparameters = recipe(self.settings, self.statistics)._replace(gamma=gamma)
        self.schedule = Schedule(updates or UpdatesConfig(), self.hyperparameters)
        self.steps_held = max(1, NUMBERS_HELD // (self.input_size * self.pool.size))
        self.redraw_rng = random_stream(seed, "redraw")
        self.clock = Clock()
        self.failure: BaseException | None = None  # one that left the run fit to be saved
        self.stepping = Stopwatch()
        # The agent sets this, to reach the callbacks: `on_tick` and `on_failure`.
        self.announce: Callable[..., None] = lambda hook, *arguments: None
        self.next_tick = 0.0
        self.failures = Failures(
            self.env.max_failures, lambda error: self.announce("on_failure", error)
        )
        self.recording: Recording | None = None  # of the latest whole episode
        # A budget sets these, so that one long episode cannot outlast it.
        self.is_out_of_steps: Callable[[], bool] = lambda: False
        self.is_out_of_time: Callable[[], bool] = lambda: False

    def attach(self, learner: Learner) -> None:
        """Collect with this learner's actor, and sample for it."""
        self.agent = learner

    def configure(self, **settings: Any) -> None:
        """Give the recipe the `Settings` that are arguments of the agent or of a callback."""
        self.settings = self.settings._replace(**settings)
        self.apply_rules(self.statistics)

    def task(self) -> RunStatistics:
        return RunStatistics(
            self.input_size,
            self.action_size,
            self.simulator.actions.is_continuous,
            has_hindsight=bool(self.hindsight),
            has_teacher=bool(self.collector.rules.teacher),
        )

    def measure(self) -> None:
        """Bring the replay's statistics up to date, if it has changed."""
        if self.measured_at != self.replay.steps.added:
            self.measured_at, old = self.replay.steps.added, self.statistics
            self.statistics = measure(self.task(), self.replay, self.hindsight)._replace(
                steps=old.steps, imitation_noise_scale=old.imitation_noise_scale
            )

    def apply_recipe(self) -> None:
        """As an episode begins: γ and the annealed values change only then."""
        self.measure()
        sigma = float(self.collector.explorer.config.sigma)
        self.statistics = self.statistics._replace(
            steps=self.steps,
            updates=self.agent.updates,
            imitation_noise_scale=self.guide.noise_scale(sigma) if self.guide else 1.0,
            rewards_are_costs=self.scaling.rewards_are_costs,
        )
        self.hyperparameters = recipe(self.settings, self.statistics)
        self.schedule.follow(self.hyperparameters)

    def apply_rules(self, statistics: RunStatistics) -> None:
        self.statistics = statistics
        self.hyperparameters = recipe(self.settings, statistics)._replace(gamma=self.gamma)

    def policy(self, actor: list[Operation]) -> Policy:
        """A policy of these operations on scaled inputs. Later updates leave it alone."""
        scaling, simulator, seen = self.scaling, self.simulator, None
        if scaling.count:
            own = slice(-simulator.observations.size, None)
            samples = self.sample_observations(SAMPLES_KEPT)[:, own] if len(self.replay) else None
            seen = Seen(scaling.low[own], scaling.high[own], samples)
        return Policy(
            [operation.copy() for operation in chain(scaling.operation(), actor)],
            simulator.observations,
            simulator.actions,
            self.env,
            self.pace,
            seen,
            simulator.factory_wrappers,
            self.memory.integral_bounds,
            is_trained=bool(self.agent.updates or self.settings.is_pretrained),
        )

    def curves(self) -> dict[str, float]:
        """The values in force, and the state of the optional parts."""
        values = self.hyperparameters
        curves = {f"recipe/{name}": float(getattr(values, name)) for name in CURVES}
        curves["recipe/target_is_min"] = float(values.target_rule == "min")
        curves["recipe/largest_correlation"] = max(values.correlations)
        for cost in self.costs:
            curves[f"multipliers/{cost.bound.metric}_{cost.bound.side}"] = cost.multiplier.value
        if self.guide:
            curves["actions/radius"] = self.guide.radius
        if second := self.second_buffer:
            curves["replay/second_fill"] = len(second.rows) / second.rows.capacity
            rows = second.rows_per_batch(self.batch_size, self.agent.updates)
            curves["replay/second_share"] = rows / self.batch_size
        return curves

    def close_workers(self) -> None:
        """They start again if they are needed."""
        if self.env.workers:
            self.pool.close()

    @property
    def episodes(self) -> int:
        return self.collector.episodes

    @property
    def steps(self) -> int:
        return self.collector.steps

    @property
    def teacher_acts(self) -> bool:
        return bool(self.guide and self.guide.is_leading)

    @property
    def round(self) -> list[Episode]:
        """This epoch's episodes."""
        return self.collector.round

    @property
    def episode(self) -> Episode:
        return self.round[-1]

    def numbered_round(self) -> list[tuple[int, int, Episode]]:
        """Those that have ended, with the run's episodes and steps as if each followed the last."""
        ended = [episode for episode in self.round if episode.ended]
        lengths = [episode.length for episode in ended]
        first, steps = self.episodes - len(self.round) + 1, self.steps - sum(lengths)
        totals = itertools.accumulate(lengths)
        return [(first + i, steps + total, ended[i]) for i, total in enumerate(totals)]

    def __len__(self) -> int:
        # With no length Lightning prefetches, and would draw each block before the last update.
        return 2**31 - 1

    def __iter__(self) -> Iterator[Block]:
        self.clock.start()
        self.failure, self.home = None, os.getcwd()
        collector, schedule, refreshed_at = self.collector, self.schedule, None
        collector.round = []
        if self.logged_steps and not self.episodes and self.updates_owed() > 0:
            self.apply_recipe()
            self.refresh()
            yield from self.blocks()
        while not collector.round:  # until one episode has not failed
            self.apply_recipe()
            schedule.begin_episode(self.episodes, self.steps)
            collector.begin_round(self.hyperparameters, self.agent.updates > 0, self.guide)
            while collector.open_episodes:
                pause = schedule.next_pause(self.steps)
                while collector.open_episodes and self.steps < pause:
                    self.collect(pause)
                is_due = self.steps >= pause or self.env.workers or not schedule.updates.every_steps
                if collector.round and is_due and self.updates_owed() > 0:
                    # Once an epoch, before its first block; a long episode counts as several.
                    if refreshed_at is None or self.steps - refreshed_at >= schedule.max_wait:
                        self.refresh()
                        refreshed_at = self.steps
                    yield from self.blocks()
        for episode in self.round:
            self.observe(episode)
        # One that a budget cut short on a worker has left its recording there.
        self.recording = self.episode.recording if self.episode.recording.actions else None

    def collect(self, until_step: float) -> None:
        """Play on with a fixed policy, and store those steps."""
        collector, playing = self.collector, self.collector.open_episodes
        most_steps = int(min(self.steps_held, self.schedule.max_wait))
        acts_from = 0 if self.settings.is_pretrained else self.schedule.warmup_steps
        turn = Turn(self.agent, until_step, most_steps, acts_from, self.is_over_budget, self.tick)
        try:
            with self.stepping:
                failures = collector.play(turn)
        except (InputError, UserCodeError, Interrupted) as error:
            self.failure = error
            raise
        self.store_round([episode for episode in playing if episode in self.round])
        try:
            self.failures.record(failures, "training")
        except SimulatorError as error:
            self.failure = error
            raise
        if self.failure:
            raise self.failure

    def store_round(self, played: list[Episode]) -> None:
        for episode in played:
            self.store(episode, begins=not (episode.stored and self.collector.continues_episodes))
            episode.steps_stored = episode.length
            if len(episode.inputs) - episode.observed >= self.steps_held:
                self.observe(episode)
        for number, steps, episode in self.numbered_round():
            if episode in played:
                self.schedule.begin_episode(number - 1, steps - episode.length)
                self.schedule.end_episode(steps, episode.length)
                if self.guide:
                    self.guide.end_episode(episode.total_reward, steps, episode.is_noiseless)
                for cost in self.costs if episode.is_noiseless else ():
                    cost.multiplier.update(episode.metrics.get(cost.bound.metric))
        if any(episode.is_capped for episode in played):
            self.collector.raise_cap(self.env.id)

    def store(self, episode: Episode, begins: bool) -> None:
        if inputs := episode.inputs[(first := episode.stored) :]:
            observations = np.array(inputs)[:, -len(episode.observation) :]
            actions, rewards = episode.actions[first:], episode.rewards[first:]
            ending = episode.observation, episode.terminated
            more: dict[str, Any] = (
                {"measures": np.array(episode.measures[first:])} if self.costs else {}
            )
            if advice := episode.advice[first:]:
                more["advice"] = np.pad(advice, [(0, 0), (0, 1)], constant_values=1)
            self.replay.add(observations, actions, rewards, *ending, begins=begins, **more)
            episode.stored += len(inputs)
        while episode.other_goals:
            decision, others = episode.other_goals.pop(0)
            self.store_goals(self.replay.steps.added - episode.stored + decision, others)

    def store_goals(self, first: int, others: OtherGoals) -> None:
        """Keeps the other goals of the steps from index `first` on, unless they would be false."""
        if not self.hindsight:
            return
        if not self.hindsight.guard.admits(others.paid):
            if self.hindsight.guard.has_failed:
                self.failure = self.hindsight.refusal()
                self.stop_relabelling()
            return
        eventful = self.hindsight.store(self.replay, first, others)
        if len(eventful := eventful[eventful >= self.replay.oldest]):
            self.scaling.observe_inputs(
                self.transitions(eventful).observations.astype(float), EVENTFUL_WEIGHT
            )
        self.scaling.observe_relabelled(others.goals[..., REWARD], self.gamma)

    def stop_relabelling(self) -> None:
        self.hindsight = self.scaling.goals = self.measured_at = None
        self.collector.rules = self.collector.rules._replace(has_hindsight=False)

    def observe(self, episode: Episode) -> None:
        if inputs := episode.inputs[episode.observed :]:
            rewards = episode.rewards[episode.observed :]
            self.scaling.observe(np.array(inputs), np.array(rewards))
            self.scaling.observe_returns(rewards, self.gamma, episode.terminated)
            for index, cost in enumerate(self.costs):
                values = np.array(episode.measures[episode.observed :])[:, index]
                is_last = np.arange(len(values)) == len(values) - 1
                cost.observe(values, is_last & episode.terminated, self.gamma)
            episode.forget_inputs(episode.observed)
            episode.observed += len(inputs)

    def refresh(self) -> None:
        for episode in self.round:
            self.observe(episode)
        self.scaling.refresh(
            max(self.episodes, self.replay.episodes.added if self.logged_steps else 0),
            self.sample_observations,
        )
        self.measure()
        self.apply_rules(self.statistics._replace(rewards_are_costs=self.scaling.rewards_are_costs))

    def is_over_budget(self) -> bool:
        return self.is_out_of_steps() or self.is_out_of_time()

    def tick(self) -> None:
        """A few times a second, between steps and between blocks, when the run can be saved."""
        if (now := time.monotonic()) >= self.next_tick:
            self.next_tick = now + TICK_SECONDS
            try:
                with contextlib.chdir(self.home):  # a simulator may have moved the working folder
                    self.announce("on_tick")
            except Interrupted as error:
                self.failure = error
                raise

    def updates_owed(self) -> int:
        return self.schedule.updates_earned(self.steps) - self.agent.updates

    def blocks(self) -> Iterator[Block]:
        """The updates owed, cut wherever the targets are due to move."""
        agent, overrun = self.agent, 0
        if self.second_buffer:
            self.second_buffer.admit(self.transitions, self.td_errors)
        done, earned = agent.updates, self.schedule.updates_earned(self.steps)
        span = size = self.settings.block_size
        if size < SHORT_BLOCK and not self.priorities:  # which each block changes for the next
            span *= DRAWN_TOGETHER // size
        while done < earned and overrun < OVERRUN_STEPS * self.schedule.updates.per_step:
            updates = min(earned - done, span - done % span)
            overrun += updates * self.is_out_of_time()
            self.tick()
            self.apply_rules(self.statistics._replace(updates=done - done % span + span))
            block = self.sample(updates, done)
            yield from [block] if agent.joins_blocks else block.split(size)
            done += updates

    # Not named state_dict: Lightning would save that, and then never load it.
    def snapshot(self) -> dict[str, Any]:
        return saving.snapshot(self)

    def restore(self, state: dict[str, Any]) -> None:
        saving.restore(self, state)
