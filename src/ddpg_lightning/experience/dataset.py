"""The dataset: an epoch is one episode, and its batches are the blocks of updates that fall due.

It drives three parts: the `Collector` plays, the `Store` keeps, and the `Sampler` draws.
"""

import contextlib
import math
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
from ddpg_lightning.envs.global_state import generator_states, restore_generators, seed_generators
from ddpg_lightning.envs.metrics import reduction_of
from ddpg_lightning.envs.pool.pool import pool_for
from ddpg_lightning.envs.spaces.images import FEATURES
from ddpg_lightning.envs.streams import random_stream
from ddpg_lightning.errors import (
    InputError,
    Interrupted,
    SimulatorError,
    UserCodeError,
    closed_on_error,
)
from ddpg_lightning.evaluation.baselines import guarding_for
from ddpg_lightning.experience.acting import RewardClip, Rules
from ddpg_lightning.experience.cloning import Cloning, TeacherCloning
from ddpg_lightning.experience.collector import OVERRUN_STEPS, Collector, Turn
from ddpg_lightning.experience.costs import Cost
from ddpg_lightning.experience.dual_replay import SecondBuffer
from ddpg_lightning.experience.episode import Episode
from ddpg_lightning.experience.hindsight import hindsight_for
from ddpg_lightning.experience.learner import Learner
from ddpg_lightning.experience.opening import memory_for, open_simulators
from ddpg_lightning.experience.other_goals import GOALS
from ddpg_lightning.experience.priorities import Priorities
from ddpg_lightning.experience.recipe import Hyperparameters, Settings
from ddpg_lightning.experience.replay import Layout, Replay
from ddpg_lightning.experience.reward_zero import settle_reward_zero
from ddpg_lightning.experience.sampler import Sampler
from ddpg_lightning.experience.scaling import Scaling
from ddpg_lightning.experience.schedule import UpdateSchedule
from ddpg_lightning.experience.stopwatch import Stopwatch
from ddpg_lightning.experience.store import Store
from ddpg_lightning.experience.transitions import Block
from ddpg_lightning.experience.tuning import Tuning
from ddpg_lightning.experience.worker_collector import WorkerCollector
from ddpg_lightning.policy.operations import Operation, chain
from ddpg_lightning.policy.policy import Policy, Seen
from ddpg_lightning.storage.part_state import restored, storable

SAMPLES_KEPT = 64  # real observations in a policy, on which its exports are checked
SHORT_BLOCK, DRAWN_TOGETHER = 16, 64  # updates
TICK_SECONDS = 0.25


class ExperienceDataset(IterableDataset):
    """Pass it to the agent, and to `Trainer.fit` as it is, with no DataLoader."""

    learner: Learner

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
        policy_config: PolicyConfig | None = None,
        fallback: str | Callable[..., Any] | None = None,
        bounds: Sequence[Bound] = (),
        hindsight: bool | str = "auto",
        imitate: str | Callable[..., Any] | None = None,
        imitates_residual: bool = True,
        has_logs: bool = False,
        settings: Settings | None = None,
    ) -> None:
        env = env if isinstance(env, EnvConfig) else EnvConfig(named(env))
        noise = noise if isinstance(noise, NoiseConfig) else NoiseConfig(sigma=noise)
        scaling = scaling or ScalingConfig(observations=True, reward_size=0.1)
        settings = (settings or Settings())._replace(
            gamma=gamma,
            n_step=n_step,
            warmup_steps=warmup_steps,
            warmup_episodes=warmup_episodes,
            correlations=noise.correlations,
            uniform_share=noise.uniform_share,
        )
        guarding = guarding_for(policy_config or PolicyConfig(), env, named(fallback))
        self.fallback = guarding.fallback if guarding else None
        seed_generators(seed)
        torch.manual_seed(seed)  # for the agent that is built next
        stream = partial(random_stream, seed)
        with closed_on_error(pool := pool_for(env)):
            simulator, teacher = open_simulators(
                pool, env, seed, named(imitate), imitates_residual, guarding
            )
            memory = memory_for(policy_config, env, simulator, pool, settings.is_pretrained)
            relabeller = hindsight_for(hindsight, pool, memory, stream("hindsight"))
            actions, cloning = simulator.actions, Cloning() if has_logs else None
            if teacher:
                cloning = TeacherCloning(warmup_steps, warmup_episodes, actions.is_continuous)
            rules = Rules(memory, RewardClip.of(scaling), [each.metric for each in bounds], teacher)
            collector = WorkerCollector if env.workers else Collector
            self.collector = collector(pool, simulator, env, seed, noise, rules, cloning)
            dtype = np.float64 if simulator.observations.needs_float64 else np.float32
            goals = (GOALS, 3) if relabeller else ()
            numbers, images = memory.frame_size - memory.pixels, simulator.observations.images
            shapes = numbers, actions.size, dtype, memory.config.stack, len(bounds), goals
            steps = replay(
                Layout(*shapes, bool(cloning), memory.pixels), capacity, stream("replay")
            )
        numbers *= memory.config.stack
        self.input_size, self.action_size = numbers + FEATURES * len(images), actions.size
        self.bounds, self.batch_size, self.redraw_rng = bounds, batch_size, stream("redraw")
        self.scaling = Scaling(scaling, numbers, dtype)
        self.store = Store(
            steps,
            self.scaling,
            [Cost(each, reduction_of(each.metric, env.metrics[each.metric])) for each in bounds],
            relabeller,
            Priorities(steps, priority) if priority else None,
            SecondBuffer(dual, steps, stream("second buffer")) if dual and dual.enabled else None,
            pool.size,
        )
        self.tuning = Tuning(settings, self.collector, self.store)
        self.schedule = UpdateSchedule(updates or UpdatesConfig(), self.hyperparameters)
        self.clock, self.next_tick = Stopwatch(), 0.0
        self.max_steps = self.max_seconds = math.inf
        self.failure: BaseException | None = None  # one that left the run fit to be saved
        # The agent sets this, to reach the callbacks: `on_tick` and `on_failure`.
        self.announce: Callable[..., None] = lambda hook, *arguments: None
        self.collector.failures.annotate = lambda error: self.announce("on_failure", error)

    # What the agent and the callbacks use.

    def attach(self, learner: Learner) -> None:
        """Collects with this learner's actor, and samples for it."""
        self.learner = learner

    def configure(self, **settings: Any) -> None:
        """Gives the recipe the `Settings` that are arguments of the agent or of a callback."""
        self.tuning.configure(**settings)

    def set_budget(self, max_steps: float, max_seconds: float) -> None:
        """Keeps one long episode, or its updates, from outlasting the run's budget by much."""
        self.max_steps, self.max_seconds = max_steps, max_seconds

    def count_probe(self, steps: int, seconds: float) -> None:
        """Counts steps that were played before training. They earn no updates."""
        self.collector.steps += steps
        self.schedule.warmup_steps += steps
        self.clock = Stopwatch(seconds)

    @property
    def hyperparameters(self) -> Hyperparameters:
        return self.tuning.values

    @property
    def gamma(self) -> float:
        return self.tuning.values.gamma

    @property
    def episodes(self) -> int:
        return self.collector.episodes

    @property
    def steps(self) -> int:
        return self.collector.steps

    @property
    def round(self) -> list[Episode]:
        """This epoch's episodes."""
        return self.collector.round

    @property
    def episode(self) -> Episode:
        return self.round[-1]

    def policy(self, actor: list[Operation]) -> Policy:
        """A policy of these operations on scaled inputs. Later updates leave it alone."""
        scaling, store, collector, seen = self.scaling, self.store, self.collector, None
        simulator, memory = collector.simulator, collector.memory
        if scaling.count:
            own = slice(len(scaling.low) - simulator.observations.numbers, None)
            first = memory.context_size
            samples = store.spread_frames(SAMPLES_KEPT)[:, first:] if len(store.replay) else None
            seen = Seen(scaling.low[own], scaling.high[own], samples)
        return Policy(
            [operation.copy() for operation in chain(self.scaling_operation(), actor)],
            simulator.observations,
            simulator.actions,
            collector.env,
            memory.config,
            seen,
            simulator.factory_wrappers,
            memory.integral_bounds,
            is_trained=bool(self.learner.updates or self.tuning.settings.is_pretrained),
        )

    def scaling_operation(self) -> Operation:
        """A policy's first. It leaves pixels as they are."""
        operation, layout = self.scaling.operation(), self.store.replay.layout
        if not layout.pixels:
            return operation
        arrays = np.repeat([[0.0], [1.0]], self.collector.memory.input_size, axis=1)
        arrays[:, layout.places()[0]] = operation.arrays
        return operation._replace(arrays=tuple(arrays))

    def curves(self) -> dict[str, float]:
        """The values in force, and the state of the optional parts."""
        curves = self.tuning.curves()
        for cost in self.store.costs:
            curves[f"multipliers/{cost.bound.metric}_{cost.bound.side}"] = cost.multiplier.value
        if cloning := self.collector.cloning:
            curves["actions/radius"] = cloning.tolerance
        if second := self.store.second_buffer:
            curves["replay/second_fill"] = len(second.rows) / second.rows.capacity
            rows = second.rows_per_batch(self.batch_size, self.learner.updates)
            curves["replay/second_share"] = rows / self.batch_size
        return curves

    def close_workers(self) -> None:
        """Stops the worker processes. They start again if they are needed."""
        if self.collector.env.workers:
            self.collector.pool.close()

    def close(self) -> None:
        self.collector.pool.close()
        self.store.release()

    # An epoch.

    def __len__(self) -> int:
        # With no length Lightning prefetches, and would draw each block before the last update.
        return 2**31 - 1

    def __iter__(self) -> Iterator[Block]:
        self.clock.start()
        self.failure, self.home = None, os.getcwd()
        collector, schedule, refreshed_at = self.collector, self.schedule, None
        collector.round = []
        if self.store.logged_steps and not self.episodes and self.updates_owed() > 0:
            self.tuning.begin_round(self.learner.updates)
            self.refresh()
            yield from self.blocks()
        while not collector.round:  # until one episode has not failed
            self.tuning.begin_round(self.learner.updates)
            schedule.follow(self.hyperparameters)
            schedule.begin_episode(self.episodes, self.steps)
            has_goals = bool(self.store.hindsight)
            collector.begin_round(self.hyperparameters, self.learner.updates > 0, has_goals)
            while collector.open_episodes:
                pause = schedule.next_pause(self.steps)
                while collector.open_episodes and self.steps < pause:
                    self.collect(pause)
                is_due = self.steps >= pause or collector.env.workers or not schedule.every_steps
                if collector.round and is_due and self.updates_owed() > 0:
                    # Once an epoch, before its first block; a long episode counts as several.
                    if refreshed_at is None or self.steps - refreshed_at >= schedule.max_wait:
                        self.refresh()
                        refreshed_at = self.steps
                    yield from self.blocks()
        for episode in self.round:
            self.store.observe(episode, self.gamma)
        # One that a budget cut short on a worker has left its recording there.
        collector.recording = self.episode.recording if self.episode.recording.actions else None

    def collect(self, until_step: float) -> None:
        """Plays on with a fixed policy, and stores those steps."""
        collector, store, playing = self.collector, self.store, self.collector.open_episodes
        most_steps = int(min(store.steps_held, self.schedule.max_wait))
        acts_from = 0 if self.tuning.settings.is_pretrained else self.schedule.warmup_steps
        turn = Turn(self.learner, until_step, most_steps, acts_from, self.is_over_budget, self.tick)
        with self.resumable(InputError, UserCodeError), collector.stepping:
            failures = collector.play(turn)
        played = [episode for episode in playing if episode in self.round]
        for episode in played:
            store.add(episode, self.gamma, not (episode.stored and collector.continues_episodes))
        for number, steps, episode in collector.numbered_round():
            if episode in played:
                self.end_episode(number, steps, episode)
        if any(episode.is_capped for episode in played):
            collector.raise_cap()
        with self.resumable(SimulatorError, InputError):
            collector.failures.record(failures, "training")
            if store.refusal:
                raise store.refusal

    def end_episode(self, number: int, steps: int, episode: Episode) -> None:
        self.schedule.begin_episode(number - 1, steps - episode.length)
        self.schedule.end_episode(steps, episode.length)
        if cloning := self.collector.cloning:
            cloning.end_episode(episode.total_reward, steps, episode.is_noiseless)
        for cost in self.store.costs if episode.is_noiseless else ():
            cost.multiplier.update(episode.metrics.get(cost.bound.metric))

    def refresh(self) -> None:
        """Brings the scaling and the hyperparameters up to date with the replay."""
        for episode in self.round:
            self.store.observe(episode, self.gamma)
        scaling, store = self.scaling, self.store
        is_discounted = max(self.gamma, self.tuning.settings.gamma) < 1
        if scaling.reward_zero is None and scaling.config.reward_size and is_discounted:
            settle_reward_zero(scaling, store.replay, self.gamma, bool(store.hindsight))
        store.rescale(self.episodes)
        self.tuning.refresh()

    def updates_owed(self) -> int:
        return self.schedule.updates_earned(self.steps) - self.learner.updates

    def sampler(self) -> Sampler:
        redrawn = partial(self.collector.explorer.redrawn, rng=self.redraw_rng)
        device, memory = self.learner.device, self.collector.memory
        allowed = memory.allowed_choices if memory.limits_choices else None
        limits = allowed, self.collector.simulator.mask
        return Sampler(self.store, self.hyperparameters, self.batch_size, redrawn, device, *limits)

    def blocks(self) -> Iterator[Block]:
        """The updates owed, cut wherever the targets are due to move."""
        learner, cloning, overrun = self.learner, self.collector.cloning, 0
        if second := self.store.second_buffer:
            sampler = self.sampler()
            second.admit(sampler.transitions, partial(sampler.td_errors, learner))
        done, earned = learner.updates, self.schedule.updates_earned(self.steps)
        span = size = self.tuning.settings.block_size
        if size < SHORT_BLOCK and not self.store.priorities:  # each block moves those for the next
            span *= DRAWN_TOGETHER // size
        while done < earned and overrun < OVERRUN_STEPS * self.schedule.per_step:
            updates = min(earned - done, span - done % span)
            overrun += updates * (self.clock.seconds >= self.max_seconds)
            self.tick()
            self.tuning.advance(updates=done - done % span + span)
            block = self.sampler().block(done, updates, learner.needs_single_steps)
            block = block._replace(cloning_weight=cloning.weight) if cloning else block
            yield from [block] if learner.joins_blocks else block.split(size)
            done += updates

    def is_over_budget(self) -> bool:
        return self.collector.steps >= self.max_steps or self.clock.seconds >= self.max_seconds

    def tick(self) -> None:
        """A few times a second, between steps and between blocks, when the run can be saved."""
        if (now := time.monotonic()) >= self.next_tick:
            self.next_tick = now + TICK_SECONDS
            with self.resumable(), contextlib.chdir(self.home):  # a simulator may have moved
                self.announce("on_tick")

    @contextlib.contextmanager
    def resumable(self, *kinds: type[BaseException]) -> Iterator[None]:
        """Notes that an interruption, or an error of these kinds, left the run fit to be saved."""
        kinds = Interrupted, *kinds
        try:
            yield
        except kinds as error:
            self.failure = error
            raise

    # Not named state_dict: Lightning would save that, and then never load it.
    def snapshot(self) -> dict[str, Any]:
        unsaved = [each.unsaved() for each in self.round if each.whole[0] > each.observed]
        return {
            **self.collector.snapshot(),
            **self.store.state_dict(),
            "schedule": self.schedule.state_dict(),
            "redraw_rng": self.redraw_rng.bit_generator.state,
            "generators": generator_states(),
            "seconds": self.clock.seconds,
            "unsaved": storable(unsaved),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.collector.restore(state)
        self.store.load_state_dict(state, self.hyperparameters)
        if not self.collector.cloning:
            self.store.replay.layout = self.store.replay.layout._replace(has_imitation=False)
        self.schedule.load_state_dict(state["schedule"])
        if "generators" in state:  # version 1 has none
            restore_generators(state["generators"])
        self.redraw_rng.bit_generator.state = state["redraw_rng"]
        self.clock = Stopwatch(state["seconds"])
        for episode in map(Episode.from_unsaved, restored(state.get("unsaved", []))):
            self.store.add(episode, self.gamma)
            self.store.observe(episode, self.gamma)
        self.tuning.begin_round(self.learner.updates)
