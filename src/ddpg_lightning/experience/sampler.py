"""The dataset's half that makes blocks of what the replay holds."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from ddpg_lightning.experience import sampling
from ddpg_lightning.experience.collector import Collector
from ddpg_lightning.experience.costs import Cost, n_step_costs
from ddpg_lightning.experience.dual_replay import SecondBuffer
from ddpg_lightning.experience.guide import Guide
from ddpg_lightning.experience.hindsight import Hindsight
from ddpg_lightning.experience.priorities import Priorities
from ddpg_lightning.experience.replay import Replay
from ddpg_lightning.experience.scaling import Scaling
from ddpg_lightning.experience.traits import Traits
from ddpg_lightning.experience.transitions import Transitions
from ddpg_lightning.policy.operations import Actor, Operation

SCALING_SAMPLE = 2048
LEAST_OWN_STEPS = 500  # that fill half of a batch


class Learner(Protocol):
    updates: int
    block_size: int
    between_blocks: Callable[[], None] | None

    @property
    def device(self) -> Any: ...

    def online_actor(self) -> Actor: ...

    def online_operations(self) -> list[Operation]: ...

    def td_errors(self, batch: Transitions) -> Tensor: ...


class Sampler:
    agent: Learner  # set by the agent that is built on it
    replay: Replay
    scaling: Scaling
    collector: Collector
    costs: list[Cost]
    priorities: Priorities | None
    second_buffer: SecondBuffer | None
    hindsight: Hindsight | None
    guide: Guide | None
    redraw_rng: np.random.Generator
    traits: Traits
    gamma: float
    set_n_step: int | None
    batch_size: int
    steps_held: int
    logged_steps = 0  # the replay's first
    advice: Tensor | None = None  # for the latest block: [U, batch, action + 1]

    @property
    def n_step(self) -> int:
        return self.set_n_step or (1 if self.hindsight else self.traits.n_step)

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
            # A logged action did lead to its new goal. A controller would have chosen another.
            advice[relabelled[indices[relabelled] >= self.logged_steps]] = 0
            advice[block.indices != indices] = 0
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
        return self.replay.rng.integers(max(self.logged_steps, self.replay.oldest), added, count)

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

    def sample_observations(self, most: int = SCALING_SAMPLE) -> np.ndarray:
        indices = self.replay.spread(min(most, max(100, self.steps_held)))
        if self.hindsight:
            chances = np.arange(len(indices)) / len(indices)
            indices = self.hindsight.favour_eventful(indices, self.replay, chances)
        return self.transitions(indices).observations

    def td_errors(self, raw: Transitions) -> np.ndarray:
        batch = sampling.as_tensors(self.scaling.apply(raw), self.agent.device, -1)
        return self.agent.td_errors(batch).cpu().numpy()
