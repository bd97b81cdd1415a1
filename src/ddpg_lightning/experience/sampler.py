"""Makes blocks of what the store holds: it draws, sums n steps, relabels, and scales."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from ddpg_lightning.envs.spaces.masks import ActionMask
from ddpg_lightning.experience import sampling
from ddpg_lightning.experience.costs import n_step_costs
from ddpg_lightning.experience.learner import Learner
from ddpg_lightning.experience.recipe import Hyperparameters
from ddpg_lightning.experience.replay import IMITATION
from ddpg_lightning.experience.store import Store
from ddpg_lightning.experience.transitions import Block, Transitions

LEAST_OWN_STEPS = 500  # that fill half of a batch


class Sampler:
    """Makes one draw from the store, under the hyperparameters then in force."""

    def __init__(
        self,
        store: Store,
        values: Hyperparameters,
        batch_size: int,
        redrawn: Callable[[np.ndarray], np.ndarray],
        device: torch.device,
        allowed: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]] | None = None,
        mask: ActionMask | None = None,
    ) -> None:
        """`redrawn` gives other vectors for the same actions, and `allowed` a guard's limits."""
        self.allowed = allowed
        self.mask = mask and ActionMask(mask.actions, mask.from_end - store.replay.layout.pixels)
        self.store, self.replay, self.values = store, store.replay, values
        self.batch_size, self.redrawn, self.device = batch_size, redrawn, device

    def block(self, done: int, updates: int, with_single_steps: bool = False) -> Block:
        """The block for the next updates, after `done` of them."""
        store, transitions = self.store, self.draw(done, updates)
        block = Block(transitions, done, self.values, store.scaling.scaled_returns)
        if store.costs:
            with_costs = self.draw_with_costs(updates) if transitions.costs is None else transitions
            multipliers = tuple(cost.multiplier.value for cost in store.costs)
            block = block._replace(with_costs=with_costs, multipliers=multipliers)
        if with_single_steps:
            indices = self.favoured(self.replay.draw_indices(updates * self.batch_size))
            block = block._replace(single_steps=self.finished(self.relabelled(indices, 1)[0]))
        if store.priorities:
            report = partial(store.priorities.update, transitions.indices)
            block = block._replace(update_priorities=report)
        return block

    def draw(self, done: int, updates: int) -> Transitions:
        store, replay = self.store, self.replay
        draw = store.priorities.draw if store.priorities else replay.draw_indices
        indices = self.favoured(draw(updates * self.batch_size))
        if LEAST_OWN_STEPS <= replay.steps.added - store.logged_steps < store.logged_steps:
            indices[::2] = self.own_indices(len(indices[::2]))  # or large logs would drown them
        batch, relabelled = self.relabelled(indices.copy(), self.values.n_step)
        if store.second_buffer:
            store.second_buffer.mix_into(batch, self.batch_size, done)
        if replay.layout.has_imitation:
            rows = replay.steps.take(IMITATION, indices)
            # A logged action did lead to its new goal. A teacher would have chosen another.
            rows[relabelled[indices[relabelled] >= store.logged_steps]] = 0
            rows[batch.indices != indices] = 0
            targets, weights = rows[:, :-1].copy(), rows[:, -1].copy()
            batch = batch._replace(imitation_targets=targets, imitation_weights=weights)
        # No cost is known of a logged step, of another goal, or of a copy whose step is gone.
        if store.costs and not (store.hindsight or store.logged_steps or store.second_buffer):
            batch = self.with_costs(batch)
        if self.allowed:
            lowest, highest = self.allowed(batch.observations[:, -replay.layout.observation_size :])
            batch = batch._replace(lowest_actions=lowest, highest_actions=highest)
        return self.finished(batch)

    def draw_with_costs(self, updates: int) -> Transitions | None:
        """Steps that were not logged, under their real goals. None until there are some."""
        if self.replay.steps.added == self.store.logged_steps:
            return None
        batch = self.transitions(self.own_indices(updates * self.batch_size))
        return self.finished(self.with_costs(batch))

    def favoured(self, indices: np.ndarray) -> np.ndarray:
        if not (hindsight := self.store.hindsight):
            return indices
        return hindsight.favour_eventful(indices, self.replay, hindsight.rng.random(len(indices)))

    def own_indices(self, count: int) -> np.ndarray:
        """Draws the indices of steps that were not logged."""
        first = max(self.store.logged_steps, self.replay.oldest)
        return self.replay.rng.integers(first, self.replay.steps.added, count)

    def transitions(self, indices: np.ndarray) -> Transitions:
        gamma, n = self.values.gamma, self.values.n_step
        return sampling.n_step_transitions(self.replay, indices, gamma, n)

    def relabelled(self, indices: np.ndarray, n: int) -> tuple[Transitions, np.ndarray]:
        """The transitions, and those of their rows that have another goal."""
        hindsight, gamma = self.store.hindsight, self.values.gamma
        batch = sampling.n_step_transitions(self.replay, indices, gamma, n)
        return batch, hindsight.relabel(batch, self.replay, gamma, n) if hindsight else indices[:0]

    def with_costs(self, batch: Transitions) -> Transitions:
        gamma, n = self.values.gamma, self.values.n_step
        costs = n_step_costs(self.store.costs, self.replay, batch.indices, gamma, n)
        return batch._replace(costs=costs.T.copy())

    def with_masks(self, batch: Transitions) -> Transitions:
        if not self.mask:
            return batch
        now, after = (self.mask.allowed(each).astype(np.float32) for each in batch[:2])
        return batch._replace(masks=now, next_masks=after)

    def finished(self, batch: Transitions) -> Transitions:
        """Scaled tensors, in minibatches."""
        if self.mask:
            batch = self.with_masks(batch)
        else:
            batch = batch._replace(actions=self.redrawn(batch.actions))
        scaled = self.store.scaling.apply(batch, self.values.gamma)
        return sampling.as_tensors(scaled, self.device, -1, self.batch_size)

    def td_errors(self, learner: Learner, raw: Transitions) -> np.ndarray:
        scaling, raw = self.store.scaling, self.with_masks(raw)
        batch = sampling.as_tensors(scaling.apply(raw, self.values.gamma), self.device, 1, -1)
        block = Block(batch, learner.updates, self.values, scaling.scaled_returns)
        return learner.td_errors(block).cpu().numpy()
