"""The fused inner loop: checks tensors, and hands their addresses to the compiled jobs."""

import functools
from typing import Any

import torch
from torch import Tensor, nn

from ddpg_lightning.agent.backends.fused.adam import Adam, adam_state
from ddpg_lightning.agent.backends.fused.compiling import compiled
from ddpg_lightning.agent.backends.fused.gradients import Model, Objective
from ddpg_lightning.agent.backends.fused.jobs import fit_block, panels_in, predict
from ddpg_lightning.agent.backends.fused.layout import (
    ACTOR_LOSS,
    SUMS,
    Block,
    Memory,
    Plan,
    Samples,
    Workspace,
)
from ddpg_lightning.agent.backends.fused.team import Team
from ddpg_lightning.agent.losses import BlockLosses

# Work is counted in parameters × samples. A share of less than the first loses more in moving
# weights between cores than it gains, and a call of less than the second in waking a thread.
LEAST_SHARE = 1_500_000
LEAST_THREADED_CALL = 20_000_000
NO_ACTIONS = Samples(0, 0, 0, 0, features=0)


class FusedLoop:
    """`DDPGAgent`'s updates and forward passes, for the built-in networks and losses."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self.team = Team(threads)
        self.workspace = functools.cache(Workspace)
        self.tapes = functools.cache(lambda plan: Memory(threads * plan.shape.tape_rows))

    def warm_up(self) -> None:
        """Compile the kernels, or load them from the cache."""
        compiled(fit_block)
        compiled(predict)

    def actions(self, actor: nn.Module, observations: Tensor) -> Tensor:
        plan, model = describe(actor)
        out = torch.empty(observations.shape[0], plan.shape.outputs, dtype=torch.float32)
        self.predict(plan, model, observations, None, out)
        return out

    def values(self, critics: nn.Module, observations: Tensor, actions: Tensor) -> Tensor:
        plan, model = describe(critics)
        out = torch.empty(plan.shape.members, observations.shape[0], dtype=torch.float32)
        self.predict(plan, model, observations, actions, out)
        return out

    def predict(
        self, plan: Plan, model: Model, observations: Tensor, actions: Tensor | None, out: Tensor
    ) -> None:
        count, action_size = observations.shape[0], 0 if actions is None else actions.shape[-1]
        self.team.run(
            compiled(predict),
            self.shares(plan, count),
            work(plan, count) >= LEAST_THREADED_CALL,
            model,
            samples(observations, count, plan.shape.inputs - action_size),
            NO_ACTIONS if actions is None else samples(actions, count, action_size),
            count,
            actions is None,
            self.tapes(plan).address,
            out.data_ptr(),
        )

    def fit(
        self, learner: Any, observations: Tensor, actions: Tensor, targets: Tensor
    ) -> BlockLosses:
        """Make U updates. Shapes: [U, batch, observation], [U, batch, action], [K, U, batch]."""
        actor_plan, actor = describe(learner.actor)
        critic_plan, critics = describe(learner.critics)
        observation_size, action_size = actor.shape.inputs, actor.shape.outputs
        count, done, every = critics.shape.members, learner.updates, learner.actor_every
        if critics.shape.inputs != observation_size + action_size:
            raise ValueError("The critics do not fit the actor.")
        climbed, in_turn = count if learner.ascends == "mean" else 1, learner.ascends == "each"
        objective = Objective(learner.critic_loss, learner.actor_loss, every, climbed, in_turn)
        actor_adam, actor_steps = describe_adam(learner.actor_optimizer, learner.actor)
        critic_adam, critic_steps = describe_adam(learner.critic_optimizer, learner.critics)

        updates, batch, _ = observations.shape
        shares = self.shares(critic_plan, batch)
        space = self.workspace(actor_plan, critic_plan, shares)
        space.sums.fill(0)
        block = Block(
            samples(observations, updates, batch, observation_size),
            samples(actions, updates, batch, action_size),
            target_samples(targets, count, updates, batch),
            updates,
            batch,
            done,
            space.sums_address,
        )
        # Going forward and back is three products for each weight.
        threaded = 3 * work(critic_plan, updates * batch) >= LEAST_THREADED_CALL
        arguments = actor, critics, actor_adam, critic_adam, objective, block, space.scratch
        self.team.run(compiled(fit_block), shares, threaded, *arguments)

        actor_updates = (done + updates) // every - done // every
        critic_steps.fill_(critic_adam.steps + updates)
        actor_steps.fill_(actor_adam.steps + actor_updates)
        by_share = space.sums.tolist()
        sums = [sum(share[index] for share in by_share) for index in SUMS]
        terms = [each / updates for each in sums[:ACTOR_LOSS]]
        weighted = zip(learner.critic_loss, terms, strict=True)
        critic_loss = sum(weight * term for weight, term in weighted if weight)
        actor_loss = sums[ACTOR_LOSS] / actor_updates if actor_updates else None
        return BlockLosses(critic_loss, actor_loss, *terms[:3])

    def shares(self, plan: Plan, count: int) -> int:
        """Into how many shares to cut a pass. It sets the order of sums, so it reads no clock."""
        return max(1, min(self.threads, panels_in(count), work(plan, count) // LEAST_SHARE))


plan_for = functools.cache(Plan)


def work(plan: Plan, count: int) -> int:
    return plan.shape.members * plan.shape.parameters * count


def check(tensor: Tensor, shape: tuple[int, ...]) -> None:
    """The kernels check no bounds, so every tensor passes here first."""
    if not (tensor.shape == shape and tensor.dtype is torch.float32 and tensor.is_cpu):
        raise ValueError(
            f"The fused back end needs a float32 CPU tensor of shape {shape}, but got "
            f"{tensor.dtype} on {tensor.device} of shape {tuple(tensor.shape)}."
        )


def address(tensor: Tensor, *shape: int) -> int:
    """Where a tensor of parameters or moments starts."""
    check(tensor, shape)
    if not tensor.is_contiguous():
        raise ValueError("The fused back end needs contiguous parameters and moments.")
    return tensor.data_ptr()


def samples(tensor: Tensor, *shape: int) -> Samples:
    """Of [updates, batch, features], or of [batch, features]."""
    check(tensor, shape)
    update_step, sample_step, feature_step = (0, *tensor.stride())[-3:]
    return Samples(tensor.data_ptr(), update_step, sample_step, feature_step, shape[-1])


def target_samples(targets: Tensor, critics: int, updates: int, batch: int) -> Samples:
    check(targets, (critics, updates, batch))
    critic_step, update_step, sample_step = targets.stride()
    return Samples(targets.data_ptr(), update_step, sample_step, critic_step, critics)


def describe(network: Any) -> tuple[Plan, Model]:
    """Addresses are read on each call, so tensors may be replaced between calls."""
    weights = network.weights
    plan = plan_for(network.layers, weights.shape[0])
    return plan, Model(plan.shape, address(weights, plan.shape.members, plan.shape.parameters))


def describe_adam(optimizer: torch.optim.Optimizer, network: Any) -> tuple[Adam, Tensor]:
    """Adam's moments and settings, and its step counter."""
    weights, group = network.weights, optimizer.param_groups[0]
    if group["weight_decay"] or group["amsgrad"] or group["maximize"]:
        raise ValueError("The fused back end has plain Adam only. Set backend=torch.")
    state, shape = adam_state(optimizer, weights), weights.shape
    beta1, beta2 = group["betas"]
    moments = address(state["exp_avg"], *shape), address(state["exp_avg_sq"], *shape)
    steps = state["step"]
    return Adam(*moments, steps.item(), float(group["lr"]), beta1, beta2, group["eps"]), steps
