"""The gradients of the critics' and the actor's losses, on one panel. They mirror `losses.py`."""

from typing import NamedTuple

from ddpg_lightning.agent.backends.fused.activations import clip, tanh
from ddpg_lightning.agent.backends.fused.bins import (
    cross_entropy_slopes,
    mean_place,
    softmax,
    value_slopes,
)
from ddpg_lightning.agent.backends.fused.compiling import kernel
from ddpg_lightning.agent.backends.fused.layout import (
    ACTOR_LOSS,
    DISAGREEMENT,
    HUBER,
    MEAN_ERROR,
    OWN_ERROR,
    Block,
    Panel,
    Scratch,
    Shape,
)
from ddpg_lightning.agent.backends.fused.network import (
    backward,
    copy_rows,
    forward,
    input_slopes,
    load_panel,
    store_panel,
)
from ddpg_lightning.agent.backends.fused.simd import (
    Doubles,
    Floats,
    Rows,
    Vector,
    if_less,
    lane_numbers,
    repeat,
    total,
)
from ddpg_lightning.agent.losses import ActorLoss, CriticLoss


class Model(NamedTuple):
    shape: Shape
    weights: Floats


class Objective(NamedTuple):
    critic_loss: CriticLoss
    actor_loss: ActorLoss
    actor_every: int
    climbed: int  # how many critics the actor climbs at once
    in_turn: int  # among how many; 1 keeps to the first
    support: Floats  # of a categorical head
    bounds: int  # how many cost critics there are
    costs: Model
    multipliers: Floats


@kernel
def share_of_batch(panel: Panel, batch: int) -> Vector:
    """Each lane's weight in the batch's mean: none where it holds no sample."""
    return if_less(lane_numbers(), panel.samples, 1 / batch, 0)


@kernel
def critic_slopes(
    loss: CriticLoss,
    values: Rows,
    y: Rows,
    count: int,
    weight: Vector,
    sums: Doubles,
) -> None:
    """Replace each target y_i by ∂L_i/∂Q_i.

    Eq. 16:  −2 α (ȳ − Q̄) / K − 2 β (y_i − Q_i) + 2 η (Q_i − Q̄) (1 − 1/K)
    Huber:   −clip(y_i − Q_i, −1, 1)
    """
    mean_value = mean_target = repeat(0)
    for i in range(count):
        mean_value += values[i]
        mean_target += y[i]
    mean_value /= count
    mean_error = mean_target / count - mean_value
    sums[MEAN_ERROR] += total(weight * mean_error * mean_error)
    for i in range(count):
        error, distance = y[i] - values[i], values[i] - mean_value
        sums[OWN_ERROR] += total(weight * error * error) / count
        sums[DISAGREEMENT] += total(weight * distance * distance) / count
        clipped = clip(error, 1.0)
        sums[HUBER] += total(weight * clipped * (error - 0.5 * clipped)) / count
        y[i] = weight * (
            -2 * loss.mean_error / count * mean_error
            - 2 * loss.own_error * error
            + 2 * loss.disagreement * (1 - 1 / count) * distance
            - loss.huber * clipped
        )


@kernel
def add_critic_gradients(
    critics: Model,
    objective: Objective,
    block: Block,
    panel: Panel,
    scratch: Scratch,
    sums: Doubles,
) -> None:
    shape, bins, tapes = critics.shape, critics.shape.outputs, scratch.critic_tapes
    load_panel(block.observations, panel, tapes)
    load_panel(block.actions, panel, tapes + block.observations.features)
    load_panel(block.targets, panel, scratch.slopes)
    for i in range(shape.members):
        tape = tapes + i * shape.tape_rows
        copy_rows(tapes, shape.inputs, tape)
        output = forward(shape, critics.weights + i * shape.parameters, tape)
        if bins > 1:
            softmax(output, bins)
        scratch.outputs[i] = mean_place(output, bins) if bins > 1 else output[0]
        first = (i * block.updates + panel.update) * block.batch + panel.first
        store_panel(scratch.outputs + i, panel.samples, 1, block.outputs + first)

    weight = share_of_batch(panel, block.batch)
    critic_slopes(
        objective.critic_loss, scratch.outputs, scratch.slopes, shape.members, weight, sums
    )
    if bins > 1:  # the loss only reported their error
        load_panel(block.targets, panel, scratch.slopes)
    # Last first: its tape is still in the cache.
    for i in range(shape.members - 1, -1, -1):
        offset, tape = i * shape.parameters, tapes + i * shape.tape_rows
        if bins > 1:
            cross_entropy_slopes(
                tape + shape.output_row, bins, scratch.slopes[i], weight, scratch.delta
            )
        else:
            scratch.delta[0] = scratch.slopes[i]
        backward(shape, critics.weights + offset, tape, scratch, scratch.gradient + offset, True)


@kernel
def add_actor_gradient(
    actor: Model,
    critics: Model,
    g: Model,
    first_climbed: int,
    objective: Objective,
    block: Block,
    panel: Panel,
    scratch: Scratch,
    sums: Doubles,
) -> None:
    """L = −Q̄(s, a) + Σ λ C(s, a) + w ‖a − a*‖² + penalty · mean z², with a = tanh z.

    ∂L/∂z = (1 − a²) (Σ λ ∂C/∂a − ∂Q̄/∂a + 2 w (a − a*)) + 2 penalty · z / action size
    """
    observation_size, action_size = actor.shape.inputs, actor.shape.outputs
    load_panel(block.observations, panel, scratch.actor_tape)
    z = forward(actor.shape, actor.weights, scratch.actor_tape)

    tape, slopes = scratch.critic_tapes, scratch.slopes
    actions = tape + observation_size
    copy_rows(scratch.actor_tape, observation_size, tape)
    size = (block.actions.features - action_size) // 2  # of the embedding
    if size:  # f(s) stays, and g is taken again, at the actor's action
        load_panel(block.actions, panel, actions)
    tanh(z, actions, action_size)
    if size:
        copy_rows(actions, action_size, scratch.encoder_tape)
        copy_rows(actions + (action_size + size), size, scratch.encoder_tape + action_size)
        copy_rows(forward(g.shape, g.weights, scratch.encoder_tape), size, actions + action_size)
    for j in range(action_size + size):
        slopes[j] = repeat(0)

    weight = share_of_batch(panel, block.batch)
    for i in range(objective.climbed + objective.bounds):
        if i < objective.climbed:
            model, member, value_slope = critics, first_climbed + i, weight / -objective.climbed
        else:
            model, member = objective.costs, i - objective.climbed
            value_slope = weight * objective.multipliers[member]
        shape = model.shape
        weights = model.weights + member * shape.parameters
        output = forward(shape, weights, tape)
        value, scratch.delta[0] = output[0], value_slope
        if shape.outputs > 1:
            value = value_slopes(
                output, shape.outputs, objective.support, value_slope, scratch.delta
            )
        sums[ACTOR_LOSS] += total(value_slope * value)
        delta = backward(shape, weights, tape, scratch, scratch.gradient, False)
        more = input_slopes(shape, weights, delta, observation_size, action_size + size, scratch)
        for j in range(action_size + size):
            slopes[j] += more[j]
    if size:
        copy_rows(slopes + action_size, size, scratch.delta)
        delta = backward(g.shape, g.weights, scratch.encoder_tape, scratch, scratch.gradient, False)
        more = input_slopes(g.shape, g.weights, delta, 0, action_size, scratch)
        for j in range(action_size):
            slopes[j] += more[j]

    if block.advice.features:
        advice = scratch.delta
        load_panel(block.advice, panel, advice)
        for j in range(action_size):
            pull = weight * advice[action_size] * (actions[j] - advice[j])
            sums[ACTOR_LOSS] += total(pull * (actions[j] - advice[j]))
            slopes[j] += 2 * pull

    penalty = weight * (objective.actor_loss.saturation / action_size)
    for j in range(action_size):
        sums[ACTOR_LOSS] += total(penalty * z[j] * z[j])
        scratch.delta[j] = (1 - actions[j] * actions[j]) * slopes[j] + 2 * penalty * z[j]
    backward(actor.shape, actor.weights, scratch.actor_tape, scratch, scratch.gradient, True)
