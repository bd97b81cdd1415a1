"""The dataset: an epoch is one episode, and its batches are the blocks of updates that fall due."""

import contextlib
import itertools
import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor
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
from ddpg_lightning.envs.global_state import generator_states, restore_generators, seed_generators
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
from ddpg_lightning.experience import migration, sampling
from ddpg_lightning.experience.clock import Clock, Stopwatch
from ddpg_lightning.experience.collector import OVERRUN_STEPS, Collector, Turn
from ddpg_lightning.experience.costs import Cost, n_step_costs
from ddpg_lightning.experience.dual_replay import SecondBuffer
from ddpg_lightning.experience.episode import Episode
from ddpg_lightning.experience.failures import Failures
from ddpg_lightning.experience.guide import ControllerGuide, Guide
from ddpg_lightning.experience.hindsight import hindsight_for
from ddpg_lightning.experience.other_goals import GOALS, REWARD, Judged
from ddpg_lightning.experience.priorities import Priorities
from ddpg_lightning.experience.replay import Layout, Replay
from ddpg_lightning.experience.scaling import Scaling
from ddpg_lightning.experience.schedule import Schedule
from ddpg_lightning.experience.teachers import player_to_imitate, teacher_of
from ddpg_lightning.experience.traits import Traits, traits_of, warmup
from ddpg_lightning.experience.transitions import Transitions
from ddpg_lightning.experience.worker_collector import WorkerCollector
from ddpg_lightning.policy.memory import INTEGRAL_STEPS, Memory
from ddpg_lightning.policy.operations import Actor, Operation
from ddpg_lightning.storage.part_state import restored, state_of, storable

SCALING_SAMPLE = 2048
# Goal tasks have short episodes, and may take many. Extra updates would soon be most of the time.
HINDSIGHT_EXTRA_STEPS = 30_000
EVENTFUL_WEIGHT = 10  # in the scaling, which must suit what is drawn
LEAST_OWN_STEPS = 500  # that fill half of a batch
SHORT_BLOCK, DRAWN_TOGETHER = 16, 64  # updates
TICK_SECONDS = 0.25
# Of the episode under way, outside the replay. Working on them takes a few times as much.
NUMBERS_HELD = 2_000_000


class Learner(Protocol):
    updates: int
    block_size: int
    between_blocks: Callable[[], None] | None

    @property
    def device(self) -> Any: ...

    def online_actor(self) -> Actor: ...

    def online_operations(self) -> list[Operation]: ...

    def td_errors(self, batch: Transitions) -> Tensor: ...


class ExperienceDataset(IterableDataset):
    """Pass it to the agent, and to `Trainer.fit` as it is, with no DataLoader."""

    agent: Learner  # set by the agent that is built on it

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
    ) -> None:
        """`is_guided` is off where `Residual`'s controller is not to be imitated."""
        self.seed, self.gamma, self.batch_size = seed, gamma, batch_size
        self.set_n_step, self.traits = n_step, Traits()
        noise = noise if isinstance(noise, NoiseConfig) else NoiseConfig(sigma=noise)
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
            if self.pace.track:
                sizes = self.pool.call(partial(error_sizes, memory.pairs))
                memory.integral_bounds = INTEGRAL_STEPS * sizes
            self.input_size, self.action_size = memory.input_size, actions.size
            dtype = np.float64 if observations.needs_float64 else np.float32
            self.hindsight = hindsight_for(
                hindsight, self.simulator.goals, memory, random_stream(seed, "hindsight")
            )
            self.guide = Guide() if has_logs else None
            if teacher:
                self.guide = ControllerGuide(warmup_steps, warmup_episodes, actions.is_continuous)
                warmup_steps = 0  # the actor learns while the controller plays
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
        if warmup_steps is None:
            warmup_steps, warmup_episodes = warmup(
                self.action_size, warmup_episodes, bool(self.hindsight)
            )
        self.schedule = Schedule(updates or UpdatesConfig(), warmup_steps, warmup_episodes)
        self.scaling = Scaling(scaling, self.input_size, dtype)
        if self.hindsight:
            self.scaling.goals, self.schedule.extra_until = (
                self.hindsight.places,
                HINDSIGHT_EXTRA_STEPS,
            )
        self.logged_steps = 0  # the replay's first
        self.advice: Tensor | None = None  # for the latest block: [U, batch, action + 1]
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
        self.warms_up_with_actor = False
        # A budget sets these, so that one long episode cannot outlast it.
        self.is_out_of_steps: Callable[[], bool] = lambda: False
        self.is_out_of_time: Callable[[], bool] = lambda: False

    @property
    def episodes(self) -> int:
        return self.collector.episodes

    @property
    def steps(self) -> int:
        return self.collector.steps

    @property
    def n_step(self) -> int:
        return self.set_n_step or (1 if self.hindsight else self.traits.n_step)

    @property
    def is_led(self) -> bool:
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

    def __iter__(self) -> Iterator[Transitions]:
        self.clock.start()
        self.failure, self.home = None, os.getcwd()
        collector, schedule, refreshed_at = self.collector, self.schedule, None
        collector.round = []
        if self.logged_steps and not self.episodes and self.updates_owed() > 0:
            self.refresh()
            yield from self.blocks()
        while not collector.round:  # until one episode has not failed
            traits = traits_of(self.replay, self.hindsight)
            schedule.has_little_to_learn = traits.goals_are_still
            schedule.begin_episode(self.episodes, self.steps)
            collector.begin_round(traits, self.agent.updates > 0, self.guide)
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
        acts_from = 0 if self.warms_up_with_actor else self.schedule.warmup_steps
        turn = Turn(self.agent, until_step, most_steps, acts_from, self.is_over_budget, self.tick)
        try:
            with self.stepping:
                failures = collector.play(turn)
        except (InputError, UserCodeError, Interrupted) as error:
            self.failure = error
            raise
        self.store_round([episode for episode in playing if episode in self.round])
        try:
            self.failures.meet(failures, "training")
        except SimulatorError as error:
            self.failure = error
            raise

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
                    self.guide.end_episode(episode.total_reward, steps, episode.is_quiet)
                for cost in self.costs if episode.is_quiet else ():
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
            for index, cost in enumerate(self.costs if episode.ended and not first else []):
                cost.level_episode(more["measures"][:, index])
            if advice := episode.advice[first:]:
                more["advice"] = np.pad(advice, [(0, 0), (0, 1)], constant_values=1)
            self.replay.add(observations, actions, rewards, *ending, begins=begins, **more)
            episode.stored += len(inputs)
        while episode.judged:
            decision, judged = episode.judged.pop(0)
            self.store_goals(self.replay.steps.added - episode.stored + decision, judged)

    def store_goals(self, first: int, judged: Judged) -> None:
        assert self.hindsight
        eventful = self.hindsight.store(self.replay, first, judged)
        if len(eventful := eventful[eventful >= self.replay.steps.added - len(self.replay)]):
            self.scaling.observe_inputs(
                self.transitions(eventful).observations.astype(float), EVENTFUL_WEIGHT
            )
        self.scaling.observe_relabelled(judged.goals[..., REWARD], self.gamma)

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
        self.traits = traits_of(self.replay, self.hindsight)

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

    def sample_observations(self, most: int = SCALING_SAMPLE) -> np.ndarray:
        indices = self.replay.spread(min(most, max(100, self.steps_held)))
        if self.hindsight:
            chances = np.arange(len(indices)) / len(indices)
            indices = self.hindsight.favour_eventful(indices, self.replay, chances)
        return self.transitions(indices).observations

    def updates_owed(self) -> int:
        return self.schedule.updates_earned(self.steps) - self.agent.updates

    def blocks(self) -> Iterator[Transitions]:
        """The updates owed, cut wherever the targets are due to move."""
        agent, overrun = self.agent, 0
        if self.second_buffer:
            self.second_buffer.admit(self.transitions, self.td_errors)
        done, earned = agent.updates, self.schedule.updates_earned(self.steps)
        # Short blocks are drawn together, unless each needs more than its transitions.
        span = agent.block_size
        if span < SHORT_BLOCK and not (self.priorities or self.guide):
            span *= DRAWN_TOGETHER // span
        while done < earned and overrun < OVERRUN_STEPS * self.schedule.updates.per_step:
            updates = min(earned - done, span - done % span)
            overrun += updates * self.is_out_of_time()
            self.tick()
            drawn = self.sample(updates, done)
            yield from [drawn] if agent.between_blocks else drawn.blocks(done, agent.block_size)
            done += updates

    def sample(self, updates: int, updates_done: int) -> Transitions:
        """Draw, sum n steps, relabel, and scale."""
        draw = self.priorities.draw if self.priorities else self.replay.draw_indices
        indices = self.favoured(draw(updates * self.batch_size))
        own = self.replay.steps.added - self.logged_steps
        if LEAST_OWN_STEPS <= own < self.logged_steps:  # or large logs would drown them
            indices[::2] = self.own_indices(len(indices[::2]))
        block, relabelled = self.relabelled(indices.copy(), self.n_step)
        if self.second_buffer:
            self.second_buffer.mix_into(block, self.batch_size, updates_done)
        if self.guide:
            advice = self.replay.steps.take("advice", indices)
            advice[relabelled] = advice[block.indices != indices] = 0
            self.advice = (
                torch.from_numpy(advice).view(updates, self.batch_size, -1).to(self.agent.device)
            )
        return self.as_block(block, updates)

    def favoured(self, indices: np.ndarray) -> np.ndarray:
        if not (hindsight := self.hindsight):
            return indices
        return hindsight.favour_eventful(indices, self.replay, hindsight.rng.random(len(indices)))

    def own_indices(self, count: int) -> np.ndarray:
        """Of steps that were not logged."""
        added = self.replay.steps.added
        return self.replay.rng.integers(
            max(self.logged_steps, added - len(self.replay)), added, count
        )

    def relabelled(self, indices: np.ndarray, n: int) -> tuple[Transitions, np.ndarray]:
        """With the rows that have another goal."""
        block = sampling.n_step_transitions(self.replay, indices, self.gamma, n)
        if not self.hindsight:
            return block, indices[:0]
        return block, self.hindsight.relabel(block, self.replay, self.gamma, n)

    def sample_single_steps(self, updates: int) -> Transitions:
        indices = self.favoured(self.replay.draw_indices(updates * self.batch_size))
        return self.as_block(self.relabelled(indices, 1)[0], updates)

    def measured(self, block: Transitions) -> Transitions | None:
        """A block whose costs are known: not logged, and under the real goals."""
        if not (self.hindsight or self.logged_steps):
            return block
        if self.replay.steps.added == self.logged_steps:
            return None
        return self.as_block(
            self.transitions(self.own_indices(block.indices.numel())), len(block.indices)
        )

    def costs_at(self, indices: Tensor) -> Tensor:
        """[bounds, N]"""
        costs = n_step_costs(
            self.costs, self.replay, indices.cpu().numpy(), self.gamma, self.n_step
        )
        return torch.from_numpy(costs).to(indices.device)

    def prioritise(self, indices: Tensor, outputs: Tensor, targets: Tensor) -> None:
        """By each transition's largest error, over the critics."""
        if self.priorities:
            errors = (outputs - targets).abs().amax(dim=0)
            self.priorities.update(indices.cpu().numpy().ravel(), errors.cpu().numpy().ravel())

    def as_block(self, block: Transitions, updates: int) -> Transitions:
        block.actions[:] = self.collector.explorer.redrawn(block.actions, self.redraw_rng)
        scaled = self.scaling.apply(block)
        return sampling.as_tensors(scaled, self.agent.device, updates, self.batch_size)

    def transitions(self, indices: np.ndarray) -> Transitions:
        return sampling.n_step_transitions(self.replay, indices, self.gamma, self.n_step)

    def td_errors(self, raw: Transitions) -> np.ndarray:
        batch = sampling.as_tensors(self.scaling.apply(raw), self.agent.device, -1)
        return self.agent.td_errors(batch).cpu().numpy()

    # Not named state_dict: Lightning would save that, and then never load it.
    def snapshot(self) -> dict[str, Any]:
        return {
            "collector": self.collector.state_dict(),
            "schedule": self.schedule.state_dict(),
            "scaling": self.scaling.state_dict(),
            "replay": self.replay.state_dict(),
            "second_buffer": self.second_buffer and self.second_buffer.state_dict(),
            "priorities": self.priorities and self.priorities.steps.state_dict(),
            "costs": [cost.state_dict() for cost in self.costs],
            "hindsight": self.hindsight and self.hindsight.state_dict(),
            "guide": self.guide and self.guide.state_dict(),
            "logged_steps": self.logged_steps,
            "integral_bounds": self.memory.integral_bounds.tolist(),
            "redraw_rng": self.redraw_rng.bit_generator.state,
            "generators": generator_states(),
            "seconds": self.clock.seconds,
            "recording": state_of(self.recording),
            "unsaved": storable(
                [each.unsaved() for each in self.round if each.whole[0] > each.observed]
            ),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.collector.load_state_dict(state["collector"])
        self.failures.counts["training"] = self.collector.failures
        self.schedule.load_state_dict(state["schedule"])
        self.scaling.load_state_dict(state["scaling"])
        if "rows" in state["replay"]:  # version 1
            migration.restore_replay(self.replay, state["replay"], self.gamma, self.n_step)
            if self.second_buffer:
                migration.restore_second_buffer(self.second_buffer, state["second_buffer"])
        else:
            restore_generators(state["generators"])
            self.replay.load_state_dict(state["replay"])
            if self.priorities:
                self.priorities.steps.capacity = self.replay.steps.capacity
                self.priorities.steps.load_state_dict(state["priorities"])
            if self.second_buffer:
                self.second_buffer.load_state_dict(state["second_buffer"])
        for cost, saved in zip(self.costs, state.get("costs", []), strict=True):
            cost.load_state_dict(saved)
        self.restore_helpers(state)
        self.memory.integral_bounds[:] = state.get("integral_bounds", [])
        self.redraw_rng.bit_generator.state = state["redraw_rng"]
        self.recording = state["recording"] and Recording(**restored(state["recording"]))
        self.clock = Clock(state["seconds"])
        for unsaved in restored(state.get("unsaved", [])):
            episode = Episode.from_unsaved(unsaved)
            self.store(episode, begins=True)
            self.observe(episode)

    def restore_helpers(self, state: dict[str, Any]) -> None:
        """A run that began without hindsight, or without a guide, goes on so."""
        self.logged_steps, collector = state.get("logged_steps", 0), self.collector
        if self.hindsight and state.get("hindsight"):
            self.hindsight.load_state_dict(state["hindsight"])
        elif self.hindsight:
            self.hindsight = self.scaling.goals = None
            self.schedule.extra_until = math.inf
            collector.rules = collector.rules._replace(has_hindsight=False)
        if self.guide and state.get("guide"):
            self.guide.load_state_dict(state["guide"])
        elif self.guide:
            self.guide, collector.rules = None, collector.rules._replace(teacher=None)
