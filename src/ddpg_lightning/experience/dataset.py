"""The dataset: an epoch is one episode, and its batches are the blocks of updates that fall due."""

from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import IterableDataset

from ddpg_lightning.config.plugins import named
from ddpg_lightning.config.schema import (
    DualReplayConfig,
    EnvConfig,
    NoiseConfig,
    PolicyConfig,
    ScalingConfig,
    UpdatesConfig,
)
from ddpg_lightning.envs.checks import try_simulator
from ddpg_lightning.envs.global_state import generator_states, restore_generators, seed_generators
from ddpg_lightning.envs.recording import Recording
from ddpg_lightning.envs.simulator import Simulator
from ddpg_lightning.errors import InputError, SimulatorError
from ddpg_lightning.experience import migration, sampling
from ddpg_lightning.experience.clock import Clock
from ddpg_lightning.experience.collector import Collector
from ddpg_lightning.experience.dual_replay import SecondBuffer
from ddpg_lightning.experience.episode import Episode
from ddpg_lightning.experience.priorities import Priorities
from ddpg_lightning.experience.replay import Layout, Replay
from ddpg_lightning.experience.scaling import Scaling
from ddpg_lightning.experience.schedule import Schedule
from ddpg_lightning.experience.seeds import random_stream
from ddpg_lightning.experience.transitions import Transitions
from ddpg_lightning.policy.operations import Actor
from ddpg_lightning.storage.part_state import restored, state_of

# An episode may run on for this long past a budget. Ordinary ones end within it, so a run that is
# given more budget later matches a longer one.
OVERRUN_STEPS = 2000
SCALING_SAMPLE = 2048
# Of the episode under way, outside the replay. Working on them takes a few times as much.
NUMBERS_HELD = 2_000_000


class Learner(Protocol):
    updates: int
    block_size: int

    @property
    def device(self) -> Any: ...

    def online_actor(self) -> Actor: ...

    def td_errors(self, batch: Transitions) -> Tensor: ...


class ExperienceDataset(IterableDataset):
    """Pass it to the agent, and to `Trainer.fit` as it is, with no DataLoader."""

    agent: Learner  # set by the agent that is built on it
    episode: Episode  # the one under way, or just ended

    def __init__(
        self,
        env: str | Callable[..., Any] | EnvConfig,
        seed: int = 0,
        *,
        gamma: float = 0.99,
        n_step: int = 3,
        batch_size: int = 128,
        capacity: int = 1_000_000,
        warmup_steps: int = 1000,
        warmup_episodes: int | None = None,
        noise: float | NoiseConfig = 0.2,
        replay: Callable[[Layout, int, np.random.Generator], Replay] = Replay,
        priority: float = 0.0,
        dual: DualReplayConfig | None = None,
        updates: UpdatesConfig | None = None,
        scaling: ScalingConfig | None = None,
        pace: PolicyConfig | None = None,
    ) -> None:
        self.seed, self.gamma, self.n_step, self.batch_size = seed, gamma, n_step, batch_size
        noise = noise if isinstance(noise, NoiseConfig) else NoiseConfig(sigma=noise)
        scaling = scaling or ScalingConfig(observations=True, reward_size=0.1)
        self.pace = pace or PolicyConfig()
        seed_generators(seed)
        torch.manual_seed(seed)  # for the agent that is built next
        self.simulator = Simulator(env if isinstance(env, EnvConfig) else EnvConfig(named(env)))
        with self.simulator.closed_on_error():
            try_simulator(self.simulator)
            observations, self.action_size = (
                self.simulator.observations,
                self.simulator.actions.size,
            )
            self.input_size = self.pace.stack * observations.size
            dtype = np.float64 if observations.needs_float64 else np.float32
            layout = Layout(observations.size, self.action_size, dtype, self.pace.stack)
            self.replay = replay(layout, capacity, random_stream(seed, "replay"))
            self.collector = Collector(self.simulator, seed, noise, self.pace, scaling)
        self.priorities = Priorities(self.replay, priority) if priority else None
        self.second_buffer = None
        if dual and dual.enabled:
            self.second_buffer = SecondBuffer(
                dual, self.replay, random_stream(seed, "second buffer")
            )
        self.schedule = Schedule(updates or UpdatesConfig(), warmup_steps, warmup_episodes)
        self.scaling = Scaling(scaling, self.input_size, dtype)
        self.steps_held = max(1, NUMBERS_HELD // self.input_size)
        self.redraw_rng = random_stream(seed, "redraw")
        self.clock = Clock()
        self.failure: Exception | None = None  # one that left the run fit to be saved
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

    def __len__(self) -> int:
        # With no length Lightning prefetches, and would draw each block before the last update.
        return 2**31 - 1

    def __iter__(self) -> Iterator[Transitions]:
        self.clock.start()
        schedule, steps_kept, refreshed_at = self.schedule, self.steps, None
        schedule.begin_episode(self.episodes, self.steps)
        self.observed = self.overrun = 0
        try:
            self.episode = episode = self.collector.begin_episode()
            while not episode.ended:
                pause = schedule.next_pause(self.steps)
                while not episode.ended and self.steps < pause:
                    self.collect(min(pause, self.steps + self.steps_held))
                    steps_kept = self.steps
                    if len(episode.inputs) - self.observed >= self.steps_held:
                        self.observe_new_steps()
                if self.updates_owed() > 0 and (
                    self.steps >= pause or not schedule.updates.every_steps
                ):
                    # Once an epoch, before its first block; a long episode counts as several.
                    if refreshed_at is None or self.steps - refreshed_at >= schedule.max_wait:
                        self.observe_new_steps()
                        self.scaling.refresh(self.episodes, self.sample_observations)
                        refreshed_at = self.steps
                    yield from self.blocks()
        except (SimulatorError, InputError) as error:
            self.failure = error
            self.collector.drop_episode(steps_kept)
            raise
        self.observe_new_steps()
        self.recording = episode.recording

    def collect(self, until_step: float) -> None:
        """Play on with a fixed policy, and store those steps."""
        episode, collector, actor = self.episode, self.collector, self.agent.online_actor()
        first = len(episode.rewards)
        acts_from = 0 if self.warms_up_with_actor else self.schedule.warmup_steps
        with self.simulator.folder:
            while not episode.ended and collector.steps < until_step:
                if self.is_out_of_steps() or self.is_out_of_time():
                    self.overrun += self.pace.action_repeat
                collector.decide(episode, actor if collector.steps >= acts_from else None)
                episode.ended |= self.overrun >= OVERRUN_STEPS
        observations = np.array(episode.inputs[first:])[:, -len(episode.observation) :]
        actions, rewards = episode.actions[first:], episode.rewards[first:]
        ending = episode.observation, episode.terminated
        self.replay.add(observations, actions, rewards, *ending, begins=first == 0)
        if episode.ended:
            episode.metrics = self.simulator.metrics.reduced()
            self.schedule.end_episode(self.steps, episode.length)

    def observe_new_steps(self) -> None:
        if inputs := self.episode.inputs[self.observed :]:
            rewards = self.episode.rewards[self.observed :]
            self.scaling.observe(np.array(inputs), np.array(rewards))
            self.scaling.observe_returns(rewards, self.gamma, self.episode.terminated)
            self.episode.forget_inputs(self.observed)
            self.observed += len(inputs)

    def sample_observations(self, most: int = SCALING_SAMPLE) -> np.ndarray:
        return self.transitions(
            self.replay.spread(min(most, max(100, self.steps_held)))
        ).observations

    def updates_owed(self) -> int:
        return self.schedule.updates_earned(self.steps) - self.agent.updates

    def blocks(self) -> Iterator[Transitions]:
        """The updates owed, cut wherever the targets are due to move."""
        agent, overrun = self.agent, 0
        if self.second_buffer:
            self.second_buffer.admit(self.transitions, self.td_errors)
        done, earned = agent.updates, self.schedule.updates_earned(self.steps)
        while done < earned and overrun < OVERRUN_STEPS * self.schedule.updates.per_step:
            updates = min(earned - done, agent.block_size - done % agent.block_size)
            overrun += updates * self.is_out_of_time()
            yield self.sample(updates, done)
            done += updates

    def sample(self, updates: int, updates_done: int) -> Transitions:
        """Draw, sum n steps, and scale."""
        draw = self.priorities.draw if self.priorities else self.replay.draw_indices
        block = self.transitions(draw(updates * self.batch_size))
        if self.second_buffer:
            self.second_buffer.mix_into(block, self.batch_size, updates_done)
        return self.as_block(block, updates)

    def sample_single_steps(self, updates: int) -> Transitions:
        indices = self.replay.draw_indices(updates * self.batch_size)
        return self.as_block(
            sampling.n_step_transitions(self.replay, indices, self.gamma, 1), updates
        )

    def prioritise(self, indices: Tensor, errors: Tensor) -> None:
        if self.priorities:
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
            "redraw_rng": self.redraw_rng.bit_generator.state,
            "generators": generator_states(),
            "seconds": self.clock.seconds,
            "recording": state_of(self.recording),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.collector.load_state_dict(state["collector"])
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
        self.redraw_rng.bit_generator.state = state["redraw_rng"]
        self.recording = state["recording"] and Recording(**restored(state["recording"]))
        self.clock = Clock(state["seconds"])
