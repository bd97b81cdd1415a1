"""The dataset: an epoch is one episode, and its batches are the blocks of updates that fall due."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import IterableDataset

from ddpg_lightning.config.schema import Config
from ddpg_lightning.envs.simulator import Simulator
from ddpg_lightning.envs.spaces.actions import DiscreteActions
from ddpg_lightning.experience.budget import OVERRUN_STEPS, Budget
from ddpg_lightning.experience.collector import Collector
from ddpg_lightning.experience.dual_replay import SecondBuffer
from ddpg_lightning.experience.episode import Episode
from ddpg_lightning.experience.recording import Witness
from ddpg_lightning.experience.replay import build_replay
from ddpg_lightning.experience.scaling import Scaling
from ddpg_lightning.experience.seeds import random_stream
from ddpg_lightning.experience.transitions import RowLayout, Transitions
from ddpg_lightning.policy.operations import Operation, chain
from ddpg_lightning.policy.policy import Policy, Seen

# Of `updates.per_episode`. With more, the critics learn the luck of each step by heart.
MOST_UPDATES_PER_STEP = 4
# A policy keeps this many real observations, on which its exports are checked.
SAMPLES_KEPT = 64


class ActingAgent(Protocol):
    @property
    def device(self) -> Any: ...

    def actor_operations(self, target: bool) -> Sequence[Operation]:
        """The online or the target actor, from a scaled observation to [−1, 1]."""

    def td_errors(self, batch: Transitions) -> Tensor:
        """[N] absolute errors."""


class ExperienceDataset(IterableDataset):
    """Pass it to `Trainer.fit` as it is, with no DataLoader."""

    episode: Episode  # the one under way, or just ended

    def __init__(self, config: Config, simulator: Simulator, agent: ActingAgent) -> None:
        self.config, self.simulator, self.agent = config, simulator, agent
        dtype = torch.float64 if simulator.observations.needs_float64 else torch.float32
        inputs = config.policy.stack * simulator.observations.size
        self.layout = RowLayout(inputs, simulator.actions.size, dtype)
        self.collector = Collector(config, simulator)
        self.scaling = Scaling(config.scaling, self.layout)
        self.replay = build_replay(config.replay, self.layout, random_stream(config.seed, "replay"))
        self.second_buffer = None
        if config.replay.dual.enabled:
            rng = random_stream(config.seed, "second buffer")
            self.second_buffer = SecondBuffer(config.replay.dual, self.replay, rng)
        self.budget = Budget(config.stop)
        self.redraw_rng = random_stream(config.seed, "redraw")
        self.updates = 0
        self.witness: Witness | None = None  # of the latest episode
        self.extra_updates = 0.0  # earned by short episodes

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
        self.budget.start_clock()
        self.replay.to(self.agent.device)
        if self.second_buffer:
            self.second_buffer.replay.to(self.agent.device)
        self.episode = episode = self.collector.begin_episode()
        self.steps_observed = 0
        self.steps_overrun = 0
        every_steps = self.config.updates.every_steps
        max_wait = self.config.updates.max_wait or math.inf
        last_refresh = None

        while not episode.ended:
            waits_until = self.steps + max_wait
            if every_steps:
                waits_until = min(waits_until, (self.steps // every_steps + 1) * every_steps)
            self.collect(waits_until)
            if episode.ended:
                episode.metrics = self.simulator.metrics.reduced()
                self.top_up_short_episode()
            if self.updates_owed() > 0 and (not every_steps or self.steps >= waits_until):
                # Once an epoch, before its first block; a long episode counts as several.
                if last_refresh is None or self.steps - last_refresh >= max_wait:
                    self.observe_new_steps()
                    self.scaling.span_rewards(self.threshold(), self.episodes)
                    self.scaling.refresh()
                    last_refresh = self.steps
                yield from self.blocks()
        self.observe_new_steps()
        self.witness = Witness.of(episode)

    def threshold(self) -> float | None:
        """The one set, if it is a number, else the environment's own."""
        threshold = self.config.stop.threshold
        return threshold if isinstance(threshold, float) else self.simulator.threshold

    def collect(self, until_step: float) -> None:
        """Play on with a fixed policy, and store the rows that this completes."""
        episode, budget, collector = self.episode, self.budget, self.collector
        policy = chain(self.scaling.operation(), self.agent.actor_operations(target=False))
        while not episode.ended and collector.steps < until_step:
            is_overrun = collector.steps >= budget.max_steps or budget.is_out_of_time()
            self.steps_overrun += is_overrun * self.config.policy.action_repeat
            collector.decide(episode, policy)
            episode.ended |= self.steps_overrun >= OVERRUN_STEPS
        new_rows = episode.take_rows(float(self.config.gamma), self.config.target.n_step)
        if new_rows is not None:
            rows = torch.from_numpy(new_rows).to(self.layout.dtype)
            self.replay.add(rows)
            if self.second_buffer:
                self.second_buffer.arrivals.append(rows)

    def observe_new_steps(self) -> None:
        new = slice(self.steps_observed, len(self.episode))
        if new.start < new.stop:
            self.scaling.observe(
                np.array(self.episode.observations[new]), np.array(self.episode.rewards[new])
            )
            self.steps_observed = new.stop

    def top_up_short_episode(self) -> None:
        steps, updates = len(self.episode.steps), self.config.updates
        if self.steps - steps >= self.collector.warmup_steps:
            least = min(updates.per_episode, MOST_UPDATES_PER_STEP * steps)
            self.extra_updates += max(0, least - steps * updates.per_step)

    def updates_owed(self) -> int:
        earned = (self.steps - self.collector.warmup_steps) * self.config.updates.per_step
        return math.floor(earned + self.extra_updates) - self.updates if len(self.replay) else 0

    def blocks(self) -> Iterator[Transitions]:
        """The updates owed, cut wherever the targets are due to move."""
        if self.second_buffer:
            self.second_buffer.admit(lambda rows: self.agent.td_errors(self.scaling.apply(rows)))
        gap, batch_size = self.config.soft_update.every, self.config.replay.batch_size
        overrun = 0
        while (owed := self.updates_owed()) > 0:
            if overrun >= OVERRUN_STEPS * self.config.updates.per_step:
                return
            updates = min(owed, gap - self.updates % gap)
            overrun += updates * self.budget.is_out_of_time()
            if self.second_buffer:
                rows = self.second_buffer.sample(updates, batch_size, self.updates)
            else:
                rows = self.replay.sample(updates, batch_size)
            self.updates += updates
            yield self.redrawn(self.scaling.apply(rows))

    def redrawn(self, block: Transitions) -> Transitions:
        """All vectors that stand for one discrete action share its outcome, so show any of them."""
        adapter = self.simulator.actions
        if self.config.noise.discrete == "redraw" and isinstance(adapter, DiscreteActions):
            vectors = adapter.equivalent(block.actions.cpu().numpy(), self.redraw_rng)
            block.actions.copy_(torch.from_numpy(vectors))
        return block

    def target_policy(self) -> Policy:
        """A copy of the target actor and its scaling, which later updates leave alone."""
        operations = chain(self.scaling.operation(), self.agent.actor_operations(target=True))
        return Policy(
            [operation.copy() for operation in operations],
            self.simulator.observations,
            self.simulator.actions,
            self.config.env,
            self.config.policy,
            self.observations_seen(),
        )

    def observations_seen(self) -> Seen | None:
        if not (self.scaling.count and len(self.replay)):
            return None
        inputs = self.layout.observation_size
        latest = slice(inputs - self.simulator.observations.size, inputs)  # of a stack
        spread = np.linspace(0, len(self.replay) - 1, min(SAMPLES_KEPT, len(self.replay)))
        samples = self.replay.rows[spread.astype(int), latest].cpu().numpy()
        return Seen(self.scaling.low[latest], self.scaling.high[latest], samples)

    # Not named state_dict: Lightning would save that, and then never load it.
    def snapshot(self) -> dict[str, Any]:
        return {
            "collector": self.collector.state_dict(),
            "scaling": self.scaling.state_dict(),
            "replay": self.replay.state_dict(),
            "second_buffer": self.second_buffer and self.second_buffer.state_dict(),
            "redraw_rng": self.redraw_rng.bit_generator.state,
            "updates": self.updates,
            "extra_updates": self.extra_updates,
            "seconds": self.budget.seconds,
            "witness": self.witness and self.witness.state_dict(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.collector.load_state_dict(state["collector"])
        self.scaling.load_state_dict(state["scaling"])
        self.replay.load_state_dict(state["replay"])
        if self.second_buffer:
            self.second_buffer.load_state_dict(state["second_buffer"])
        self.redraw_rng.bit_generator.state = state["redraw_rng"]
        self.updates, self.extra_updates = state["updates"], state["extra_updates"]
        self.witness = Witness.from_state(state.get("witness"))
        self.budget.earlier_seconds, self.budget.started = state["seconds"], None
