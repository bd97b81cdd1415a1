"""The dataset's half that makes blocks of what the replay holds."""

from functools import partial

import numpy as np
from torch import Tensor

from ddpg_lightning.experience import sampling
from ddpg_lightning.experience.collector import Collector
from ddpg_lightning.experience.costs import Cost, n_step_costs
from ddpg_lightning.experience.dual_replay import SecondBuffer
from ddpg_lightning.experience.guide import Guide
from ddpg_lightning.experience.hindsight import Hindsight
from ddpg_lightning.experience.learner import Learner
from ddpg_lightning.experience.priorities import Priorities
from ddpg_lightning.experience.recipe import Hyperparameters
from ddpg_lightning.experience.replay import Replay
from ddpg_lightning.experience.scaling import Scaling
from ddpg_lightning.experience.transitions import Block, Transitions, single_step_batches

SCALING_SAMPLE = 2048
LEAST_OWN_STEPS = 500  # that fill half of a batch


class Sampler:
    agent: Learner
    replay: Replay
    scaling: Scaling
    collector: Collector
    costs: list[Cost]
    priorities: Priorities | None
    second_buffer: SecondBuffer | None
    hindsight: Hindsight | None
    guide: Guide | None
    redraw_rng: np.random.Generator
    hyperparameters: Hyperparameters
    batch_size: int
    steps_held: int
    logged_steps = 0  # the replay's first

    @property
    def gamma(self) -> float:
        return self.hyperparameters.gamma

    @property
    def n_step(self) -> int:
        return self.hyperparameters.n_step

    def sample(self, updates: int, done: int) -> Block:
        """The block for the next updates, after `done` of them."""
        transitions = self.draw_transitions(updates, done)
        block = Block(transitions, done, self.hyperparameters, self.scaling.scaled_returns)
        if self.costs:
            with_costs = self.draw_with_costs(updates) if transitions.costs is None else transitions
            multipliers = tuple(cost.multiplier.value for cost in self.costs)
            block = block._replace(with_costs=with_costs, multipliers=multipliers)
        if self.agent.needs_single_steps and (batches := single_step_batches(done, updates)):
            block = block._replace(single_steps=self.draw_single_steps(batches))
        if self.guide:
            block = block._replace(cloning_weight=self.guide.weight)
        if self.priorities:
            report = partial(update_priorities, self.priorities, transitions.indices)
            block = block._replace(update_priorities=report)
        return block

    def draw_transitions(self, updates: int, updates_done: int) -> Transitions:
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
            block = block._replace(
                imitation_targets=advice[:, :-1].copy(), imitation_weights=advice[:, -1].copy()
            )
        # No cost is known of a logged step, of another goal, or of a copy whose step is gone.
        if self.costs and not (self.hindsight or self.logged_steps or self.second_buffer):
            block = self.with_costs(block)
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

    def draw_single_steps(self, updates: int) -> Transitions:
        indices = self.favoured(self.replay.draw_indices(updates * self.batch_size))
        return self.as_block(self.relabelled(indices, 1)[0], updates)

    def draw_with_costs(self, updates: int) -> Transitions | None:
        """Steps that were not logged, under their real goals. None until there are some."""
        if self.replay.steps.added == self.logged_steps:
            return None
        transitions = self.transitions(self.own_indices(updates * self.batch_size))
        return self.as_block(self.with_costs(transitions), updates)

    def with_costs(self, batch: Transitions) -> Transitions:
        costs = n_step_costs(self.costs, self.replay, batch.indices, self.gamma, self.n_step)
        return batch._replace(costs=costs.T.copy())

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
        batch = sampling.as_tensors(self.scaling.apply(raw), self.agent.device, 1, -1)
        block = Block(batch, self.agent.updates, self.hyperparameters, self.scaling.scaled_returns)
        return self.agent.td_errors(block).cpu().numpy()


def update_priorities(priorities: Priorities, indices: Tensor, errors: Tensor) -> None:
    priorities.update(indices.cpu().numpy().ravel(), errors.cpu().numpy().ravel())
