"""The compiled call that makes a block of updates."""

from ddpg_lightning.agent.backends.fused.adam import Adam, adam_step
from ddpg_lightning.agent.backends.fused.compiling import kernel
from ddpg_lightning.agent.backends.fused.gradients import (
    Model,
    Objective,
    add_actor_gradient,
    add_critic_gradients,
)
from ddpg_lightning.agent.backends.fused.layout import (
    SUMS_STRIDE,
    Block,
    Panel,
    Scratch,
    Side,
    panels_in,
    scratch_of,
)
from ddpg_lightning.agent.backends.fused.simd import WIDTH, Floats
from ddpg_lightning.agent.backends.fused.team import Worker, first_share, next_share, part


def fit_block(
    worker: Worker,
    actor: Model,
    critics: Model,
    g: Model,
    actor_adam: Adam,
    critic_adam: Adam,
    objective: Objective,
    block: Block,
    side: Side,
    scratch: Scratch,
) -> None:
    """For each minibatch, step the critics and then, if it is due, the actor.

    A step has two phases: shares of the batch give gradients, then shares of the weights move.
    """
    every, phase = objective.actor_every, 0
    for update in range(block.updates):
        number = block.done + update + 1
        is_due, actor_step = number % every == 0, number // every - block.done // every
        climbed, first_climbed = critics, number // every % objective.in_turn
        copies = side.copies + (actor_step - 1) * objective.climbed * critics.shape.parameters
        if not side.has_critics:
            climbed, first_climbed = Model(critics.shape, copies), 0
        for turn in range(0 if side.has_critics else 1, 2 if is_due and side.has_actor else 1):
            actors_turn = turn == 1
            model, adam = (actor, actor_adam) if actors_turn else (critics, critic_adam)
            step = actor_step if actors_turn else update + 1
            size = model.shape.members * model.shape.parameters

            phase += 1
            share = first_share(worker, phase)
            while share >= 0:
                own, sums = scratch_of(scratch, share), block.sums + share * SUMS_STRIDE
                for index in range(size):
                    own.gradient[index] = 0
                first, stop = part(panels_in(block.batch), share, worker.shares)
                for row in range(first * WIDTH, stop * WIDTH, WIDTH):
                    panel = Panel(update, row, min(WIDTH, block.batch - row))
                    if actors_turn:
                        add_actor_gradient(
                            actor, climbed, g, first_climbed, objective, block, panel, own, sums
                        )
                    else:
                        add_critic_gradients(critics, objective, block, panel, own, sums)
                share = next_share(worker, phase)

            phase += 1
            share = first_share(worker, phase)
            while share >= 0:
                first, stop = part(size, share, worker.shares)
                gradient = gather_gradients(scratch, share, worker.shares, first, stop)
                adam_step(adam, step, model.weights, gradient, first, stop)
                share = next_share(worker, phase)

        if is_due and not side.has_actor and 0 <= side.member - first_climbed < objective.climbed:
            copy = copies + (side.member - first_climbed) * critics.shape.parameters
            for index in range(critics.shape.parameters):
                copy[index] = critics.weights[index]


@kernel
def gather_gradients(scratch: Scratch, share: int, shares: int, start: int, stop: int) -> Floats:
    """Add part of every other share's gradient to this share's, and return that."""
    gathered = scratch_of(scratch, share).gradient
    for other in range(shares):
        if other != share:
            gradient = scratch_of(scratch, other).gradient
            for index in range(start, stop):
                gathered[index] += gradient[index]
    return gathered
