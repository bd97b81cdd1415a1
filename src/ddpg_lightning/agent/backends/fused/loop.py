"""The fused inner loop: checks tensors, and hands their addresses to the compiled jobs."""

import functools
from typing import Any

import torch
from torch import Tensor, nn

from ddpg_lightning.agent.backends.fused.adam import Adam, adam_state
from ddpg_lightning.agent.backends.fused.compiling import compiled
from ddpg_lightning.agent.backends.fused.encoder import fit_encoder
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
from ddpg_lightning.agent.losses import ActorLoss, BlockLosses, CriticLoss

# Work is counted in parameters × samples. A share of less than the first loses more in moving
# weights between cores than it gains, and a call of less than the second in waking a thread.
LEAST_SHARE = 1_500_000
LEAST_THREADED_CALL = 20_000_000
NEVER = 2**62
NO_ACTIONS = Samples(0, 0, 0, 0, features=0)


class FusedLoop:
    """`DDPGAgent`'s updates and forward passes, for the built-in networks and losses."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self.team = Team(threads)
        self.workspace = functools.cache(Workspace)
        self.tapes = functools.cache(lambda plan: Memory(threads * plan.shape.tape_rows))

    def warm_up(self, has_encoder: bool = False) -> None:
        """Compile the kernels, or load them from the cache."""
        compiled(fit_block)
        compiled(predict)
        if has_encoder:
            compiled(fit_encoder)

    def actions(self, actor: nn.Module, observations: Tensor) -> Tensor:
        return self.predict(actor, observations, None, squash=True)[0]

    def values(self, critics: nn.Module, observations: Tensor, actions: Tensor) -> Tensor:
        return self.predict(critics, observations, actions).squeeze(2)

    def output(self, network: nn.Module, first: Tensor, second: Tensor | None = None) -> Tensor:
        return self.predict(network, first, second)[0]

    def predict(
        self, network: nn.Module, observations: Tensor, actions: Tensor | None, squash: bool = False
    ) -> Tensor:
        plan, model = describe(network)
        out = torch.empty(
            plan.shape.members, len(observations), plan.shape.outputs, dtype=torch.float32
        )
        count, action_size = observations.shape[0], 0 if actions is None else actions.shape[-1]
        self.team.run(
            compiled(predict),
            self.shares(plan, count),
            work(plan, count) >= LEAST_THREADED_CALL,
            model,
            samples(observations, count, plan.shape.inputs - action_size),
            NO_ACTIONS if actions is None else samples(actions, count, action_size),
            count,
            squash,
            self.tapes(plan).address,
            out.data_ptr(),
        )
        return out

    def fit(
        self, learner: Any, observations: Tensor, actions: Tensor, targets: Tensor, errors: Tensor
    ) -> BlockLosses:
        """Make U updates. Shapes: [U, batch, observation], [U, batch, action], [K, U, batch]."""
        critics, done, every = learner.critics, learner.updates, learner.actor_every
        count, updates, bounds = len(critics.weights), len(observations), len(learner.multipliers)
        objective = Objective(
            learner.critic_loss,
            learner.actor_loss,
            every,
            count if learner.ascends == "mean" else 1,
            learner.ascends == "each",
            address(learner.head.support, critics.layers[-1].outputs),
            bounds,
            describe(learner.cost_critics if bounds else critics)[1],
            address(learner.multipliers, bounds),
        )
        data = observations, actions, targets, errors
        sums = self.run_block(learner, critics, learner.critic_optimizer, objective, *data)
        actor_updates = (done + updates) // every - done // every
        terms = [each / updates for each in sums[:ACTOR_LOSS]]
        weighted = zip(learner.critic_loss, terms, strict=True)
        critic_loss = sum(weight * term for weight, term in weighted if weight)
        actor_loss = sums[ACTOR_LOSS] / actor_updates if actor_updates else None
        return BlockLosses(critic_loss, actor_loss, *terms[:3])

    def fit_cost_critics(
        self, learner: Any, observations: Tensor, actions: Tensor, targets: Tensor
    ) -> None:
        """A block of squared errors, in which the actor's turn never comes."""
        critics, loss = learner.cost_critics, CriticLoss(own_error=1.0)
        objective = Objective(loss, ActorLoss(), NEVER, 0, False, 0, 0, describe(critics)[1], 0)
        data = observations, actions, targets, torch.empty(targets.shape[1:])
        self.run_block(learner, critics, learner.cost_optimizer, objective, *data)

    def run_block(
        self,
        learner: Any,
        network: nn.Module,
        optimizer: torch.optim.Optimizer,
        objective: Objective,
        observations: Tensor,
        actions: Tensor,
        targets: Tensor,
        errors: Tensor,
    ) -> list[float]:
        """Gives the sums of the losses' terms."""
        actor_plan, actor = describe(learner.actor)
        critic_plan, critics = describe(network)
        g_plan, g = describe(learner.slow_encoder.g) if learner.slow_encoder else (None, actor)
        observation_size = actor.shape.inputs
        action_size = actor.shape.outputs + (2 * g.shape.outputs if g_plan else 0)
        if critics.shape.inputs != observation_size + action_size:
            raise ValueError("The critics do not fit the actor.")
        actor_adam, actor_steps = describe_adam(learner.actor_optimizer, learner.actor)
        critic_adam, critic_steps = describe_adam(optimizer, network)
        (updates, batch, _), done, every = (
            observations.shape,
            learner.updates,
            objective.actor_every,
        )
        shares = self.shares(critic_plan, batch)
        space = self.workspace(actor_plan, critic_plan, shares, g_plan)
        space.sums.fill(0)
        block = Block(
            samples(observations, updates, batch, observation_size),
            samples(actions, updates, batch, action_size),
            target_samples(targets, critics.shape.members, updates, batch),
            updates,
            batch,
            done,
            address(errors, updates, batch),
            space.sums_address,
        )
        # Going forward and back is three products for each weight.
        threaded = 3 * work(critic_plan, updates * batch) >= LEAST_THREADED_CALL
        arguments = actor, critics, g, actor_adam, critic_adam, objective, block, space.scratch
        self.team.run(compiled(fit_block), shares, threaded, *arguments)
        critic_steps.fill_(critic_adam.steps + updates)
        actor_steps.fill_(actor_adam.steps + (done + updates) // every - done // every)
        by_share = space.sums.tolist()
        return [sum(share[index] for share in by_share) for index in SUMS]

    def fit_encoder(self, encoder: Any, optimizer: torch.optim.Optimizer, *steps: Tensor) -> None:
        """`steps` are observations, actions and their successors, each [U, batch, ...]."""
        (f_plan, f), (g_plan, g) = describe(encoder.f), describe(encoder.g)
        adams, counters = zip(
            *(describe_adam(optimizer, each) for each in (encoder.f, encoder.g)), strict=True
        )
        updates, batch, _ = steps[0].shape
        sizes = f.shape.inputs, g.shape.inputs - f.shape.outputs, f.shape.inputs
        data = [
            samples(each, updates, batch, size) for each, size in zip(steps, sizes, strict=True)
        ]
        compiled(fit_encoder)(
            f, g, *adams, *data, updates, batch, self.workspace(f_plan, g_plan, 2).scratch
        )
        for counter in counters:
            counter += updates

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
