"""A block of IntelAC's updates: its targets, the gradient of its joint loss, and Adam."""

from typing import NamedTuple

from ddpg_lightning.agent.backends.fused.activations import clip
from ddpg_lightning.agent.backends.fused.adam import Adam, adam_step
from ddpg_lightning.agent.backends.fused.compiling import kernel
from ddpg_lightning.agent.backends.fused.gradients import share_of_batch
from ddpg_lightning.agent.backends.fused.intel_ac.network import (
    Network,
    Slopes,
    Tape,
    choose,
    choose_backward,
    observe,
    observe_backward,
    value,
    value_backward,
)
from ddpg_lightning.agent.backends.fused.layout import Panel, Samples
from ddpg_lightning.agent.backends.fused.network import copy_rows, load_panel
from ddpg_lightning.agent.backends.fused.simd import WIDTH, Floats, Vector, total

CRITIC_LOSS, ACTOR_LOSS, SQUARED_ERROR = LOSSES = range(3)
LOSS_COUNT = len(LOSSES)


class Block(NamedTuple):
    observations: Samples
    next_observations: Samples
    actions: Samples
    rewards: Samples
    discounts: Samples
    noise: Samples  # on the target action
    updates: int
    batch: int
    rho: float
    losses: Floats  # [updates, LOSSES], to be added to


class Learner(NamedTuple):
    online: Network
    target: Network
    online_tape: Tape
    target_tape: Tape
    slopes: Slopes


def fit_shared(learner: Learner, adam: Adam, parameters: int, block: Block) -> None:
    online = learner.online
    for update in range(block.updates):
        for index in range(parameters):
            online.gradient[index] = 0
        for first in range(0, block.batch, WIDTH):
            panel = Panel(update, first, min(WIDTH, block.batch - first))
            targets = td_targets(learner, block, panel)
            add_drift_gradient(learner, block, panel)
            add_value_gradients(learner, block, panel, targets)
        adam_step(adam, update + 1, online.weights, online.gradient, 0, parameters)


@kernel
def td_targets(learner: Learner, block: Block, panel: Panel) -> Vector:
    """It leaves ā = μ′(s′) on the target's tape."""
    target, tape, rows = learner.target, learner.target_tape, learner.slopes.dx
    load_panel(block.next_observations, panel, tape.observations)
    observe(target, tape)
    choose(target, tape)
    copy_rows(tape.chosen, block.actions.features, tape.actions)
    plain = value(target, tape)
    load_panel(block.noise, panel, rows)
    for j in range(block.actions.features):
        tape.actions[j] = clip(tape.chosen[j] + rows[j], 1.0)
    noisy = value(target, tape)
    load_panel(block.rewards, panel, rows)
    load_panel(block.discounts, panel, rows + 1)
    return rows[0] + rows[1] * 0.5 * (plain + noisy)


@kernel
def add_drift_gradient(learner: Learner, block: Block, panel: Panel) -> None:
    """Of (1 − ρ) Huber(μ(s′), ā)."""
    online, tape, slopes = learner.online, learner.online_tape, learner.slopes
    load_panel(block.next_observations, panel, tape.observations)
    observe(online, tape)
    choose(online, tape)
    weight = share_of_batch(panel, block.batch) * ((1 - block.rho) / block.actions.features)
    for j in range(block.actions.features):
        slopes.dx[j] = weight * clip(tape.chosen[j] - learner.target_tape.chosen[j], 1.0)
    choose_backward(online, tape, slopes)
    observe_backward(online, tape, slopes)


@kernel
def add_value_gradients(learner: Learner, block: Block, panel: Panel, targets: Vector) -> None:
    """Of Huber(Q(s, a), y) − (ρ/2) Q′(s, μ(s))."""
    online, target, tape, target_tape, slopes = learner
    weight, losses = share_of_batch(panel, block.batch), block.losses + panel.update * LOSS_COUNT
    load_panel(block.observations, panel, tape.observations)
    load_panel(block.actions, panel, tape.actions)
    observe(online, tape)
    error = value(online, tape) - targets
    clipped = clip(error, 1.0)
    losses[CRITIC_LOSS] += total(weight * clipped * (error - 0.5 * clipped))
    losses[SQUARED_ERROR] += total(weight * error * error)
    value_backward(online, tape, weight * clipped, slopes)
    copy_rows(slopes.features, online.width, slopes.encoded)

    choose(online, tape)
    copy_rows(tape.observations, block.observations.features, target_tape.observations)
    copy_rows(tape.chosen, block.actions.features, target_tape.actions)
    observe(target, target_tape)
    losses[ACTOR_LOSS] -= total(weight * value(target, target_tape))
    value_backward(target, target_tape, weight * (-block.rho / 2), slopes)
    choose_backward(online, tape, slopes)
    for j in range(online.width):
        slopes.features[j] += slopes.encoded[j]
    observe_backward(online, tape, slopes)
