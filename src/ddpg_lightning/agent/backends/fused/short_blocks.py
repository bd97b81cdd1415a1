"""Blocks of a few updates, as strict DDPG and TD3 have, where Python would take half of the time.

The tensors of many blocks are checked once, and each block is then two compiled calls. The target
mirrors `BuiltInTarget`, for critics that give Q itself.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from numpy import float32

from ddpg_lightning.agent.backends.fused.addresses import address, describe
from ddpg_lightning.agent.backends.fused.compiling import compiled, kernel
from ddpg_lightning.agent.backends.fused.gradients import Model
from ddpg_lightning.agent.backends.fused.jobs import fit_block
from ddpg_lightning.agent.backends.fused.layout import (
    FLOAT_BYTES,
    Block,
    Samples,
    Scratch,
    panels_in,
)
from ddpg_lightning.agent.backends.fused.loop import FusedLoop, finish, objective_of
from ddpg_lightning.agent.backends.fused.predicting import AS_IT_IS, TANH, Reading, predict_panels
from ddpg_lightning.agent.backends.fused.simd import Floats
from ddpg_lightning.agent.backends.fused.team import alone
from ddpg_lightning.agent.heads import ValueHead
from ddpg_lightning.agent.losses import BlockLosses
from ddpg_lightning.agent.targets import BuiltInTarget
from ddpg_lightning.experience.dataset import SHORT_BLOCK
from ddpg_lightning.experience.transitions import Transitions, block_bounds

RULES = "separate", "min", "mean"
SEPARATE, MIN, MEAN = range(len(RULES))


class Target(NamedTuple):
    actor: Model
    critics: Model
    ema_critics: Model
    ema_share: float
    rule: int
    clip: float
    # Of all the blocks.
    next_observations: Floats
    rewards: Floats
    discounts: Floats
    # Of one block.
    noise: Floats
    actions: Floats
    ema_values: Floats
    out: Floats  # [critics, samples]


def td_targets(target: Target, first: int, count: int, scratch: Scratch) -> None:
    """Of `count` transitions, from the `first` on."""
    inputs, size = target.actor.shape.inputs, target.actor.shape.outputs
    after = Samples(target.next_observations + first * inputs, 0, inputs, 1, inputs)
    panels, actions, out = (0, panels_in(count)), target.actions, target.out
    none, smoothed = Samples(actions, 0, 0, 0, 0), Samples(actions, 0, size, 1, size)
    squashed, plain = Reading(TANH, out), Reading(AS_IT_IS, out)
    predict_panels(target.actor, squashed, after, none, count, panels, scratch.actor_tape, actions)
    for i in range(count * size):
        actions[i] = within(actions[i] + within(target.noise[i], target.clip), 1.0)
    members, tape = target.critics.shape.members, scratch.critic_tapes
    for side in range(2 if target.ema_share else 1):
        model, values = (target.ema_critics, target.ema_values) if side else (target.critics, out)
        predict_panels(model, plain, after, smoothed, count, panels, tape, values)
    for i in range(count):
        least, mean, ema = out[i], 0.0, 0.0
        for at in range(i, members * count, count):
            least = least if least <= out[at] or math.isnan(least) else out[at]
            mean += out[at] / members
            ema += target.ema_values[at] / members
        for at in range(i, members * count, count):
            value = least if target.rule == MIN else mean if target.rule == MEAN else out[at]
            blended = (1 - target.ema_share) * value + target.ema_share * ema
            out[at] = target.rewards[first + i] + target.discounts[first + i] * blended


@kernel
def within(x: Any, bound: float) -> Any:
    """It keeps a NaN."""
    return float32(-bound) if x < -bound else float32(bound) if x > bound else x


def prepared(fused: FusedLoop, learner: Any) -> Callable[[Transitions], BlockLosses] | None:
    """None where the learner has more than these calls know of."""
    dataset = learner.dataset
    if (
        learner.block_size >= SHORT_BLOCK
        or (type(learner.td_target), type(learner.head)) != (BuiltInTarget, ValueHead)
        or learner.encoder
        or learner.cost_critics
        or dataset.store.priorities
        or dataset.collector.cloning
        or fused.shares(describe(learner.critics)[0], dataset.batch_size) > 1
    ):
        return None
    compiled(td_targets)
    return functools.partial(fit_short_blocks, fused, learner)


def fit_short_blocks(fused: FusedLoop, learner: Any, blocks: Transitions) -> BlockLosses:
    (updates, batch, inputs), size = blocks.observations.shape, blocks.actions.shape[-1]
    members, longest = learner.critic_count, min(updates, learner.block_size) * batch
    targets, outputs = torch.empty(2, members, updates, batch)
    data = blocks.observations, blocks.actions, targets, outputs
    job, space = fused.job(
        learner, learner.critics, learner.critic_optimizer, objective_of(learner), *data
    )
    (noise, actions), ema_values = torch.zeros(2, longest * size), torch.zeros(members * longest)
    (sigma, clip), ema = learner.smoothing_now(), learner.ema_critics
    target = Target(
        describe(learner.target_actor)[1],
        describe(learner.target_critics)[1],
        describe(ema or learner.target_critics)[1],
        float(learner.td_target.ema_share if ema else 0),
        RULES.index(learner.td_target.rule),
        float(clip or math.inf),
        address(blocks.next_observations, updates, batch, inputs),
        *(address(each, updates, batch) for each in (blocks.rewards, blocks.discounts)),
        *(each.data_ptr() for each in (noise, actions, ema_values, targets)),
    )
    whole, done, every = job.block, learner.updates, learner.actor_every
    for start, stop in block_bounds(done, updates, learner.block_size):
        if start:
            learner.between_blocks()
        count = (stop - start) * batch
        if sigma:
            (noise if count == longest else noise[: count * size]).normal_(std=sigma)
        compiled(td_targets)(target, start * batch, count, job.scratch)
        block = Block(
            from_update(whole.observations, start),
            from_update(whole.actions, start),
            Samples(target.out, batch, 1, count, members),
            whole.advice,
            stop - start,
            batch,
            done + start,
            whole.outputs,
            whole.sums,
        )
        turns = (done + start) // every - done // every
        adams = job.actor_adam.after(turns), job.critic_adam.after(start)
        alone(compiled(fit_block), *job[:3], *adams, job.objective, block, job.side, job.scratch)
    return finish(learner, updates, space.totals())


def from_update(samples: Samples, update: int) -> Samples:
    return Samples(samples.start + FLOAT_BYTES * update * samples.update_step, *samples[1:])
