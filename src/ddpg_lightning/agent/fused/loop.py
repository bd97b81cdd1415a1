"""The fused inner loop: checks tensors, and hands their addresses to the compiled jobs."""

import functools
from typing import Any

import torch
from torch import Tensor, nn

from ddpg_lightning.agent.fused.adam import Adam, adam_state
from ddpg_lightning.agent.fused.compiling import compiled
from ddpg_lightning.agent.fused.gradients import Model, Objective
from ddpg_lightning.agent.fused.jobs import fit_block, panels_in, predict
from ddpg_lightning.agent.fused.layout import (
    ACTOR_LOSS,
    DISAGREEMENT,
    HUBER,
    MEAN_ERROR,
    OWN_ERROR,
    Block,
    Memory,
    Plan,
    Workspace,
)
from ddpg_lightning.agent.fused.team import Team
from ddpg_lightning.agent.inner_loop import BlockLosses, Learner
from ddpg_lightning.config.schema import Config

# Work is counted in parameters × samples. A share of less than the first loses more in moving
# weights between cores than it gains, and a call of less than the second in waking a thread.
LEAST_SHARE = 1_500_000
LEAST_THREADED_CALL = 20_000_000


class FusedLoop:
    """`InnerLoop` for the built-in networks and losses, on the CPU."""

    def __init__(self, config: Config) -> None:
        consensus = config.loss.name == "consensus"
        self.objective = Objective(
            huber=config.loss.name == "huber",
            alpha=config.loss.alpha if consensus else 0.0,
            eta=config.loss.eta if consensus else 0.0,
            actor_every=config.actor.every,
            climbed=config.critics.count if config.actor.ascends == "mean" else 1,
            in_turn=config.actor.ascends == "each",
            saturation_penalty=config.actor.saturation_penalty,
        )
        self.critic_count = config.critics.count
        self.threads = threads = config.threads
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
        count, action_size, actions_address = observations.shape[0], 0, 0
        if actions is not None:
            actions, action_size = actions.contiguous(), actions.shape[-1]
            actions_address = address(actions, count, action_size)
        observations = observations.contiguous()
        self.team.run(
            compiled(predict),
            self.shares(plan, count),
            work(plan, count) >= LEAST_THREADED_CALL,
            model,
            address(observations, count, plan.shape.inputs - action_size),
            actions_address,
            action_size,
            count,
            actions is None,
            self.tapes(plan).address,
            out.data_ptr(),
        )

    def fit(
        self, learner: Learner, observations: Tensor, actions: Tensor, targets: Tensor, done: int
    ) -> BlockLosses:
        actor_plan, actor = describe(learner.actor)
        critic_plan, critics = describe(learner.critics)
        observation_size, action_size = actor.shape.inputs, actor.shape.outputs
        expected = (self.critic_count, observation_size + action_size)
        if (critics.shape.members, critics.shape.inputs) != expected:
            raise ValueError("The critics do not fit the actor and `critics.count`.")
        actor_adam, actor_steps = describe_adam(learner.actor_optimizer, learner.actor)
        critic_adam, critic_steps = describe_adam(learner.critic_optimizer, learner.critics)

        updates, batch, _ = observations.shape
        shares = self.shares(critic_plan, batch)
        space = self.workspace(actor_plan, critic_plan, shares)
        space.sums.fill(0)
        observations, actions = observations.contiguous(), actions.contiguous()
        targets = targets.contiguous()
        block = Block(
            address(observations, updates, batch, observation_size),
            address(actions, updates, batch, action_size),
            address(targets, self.critic_count, updates, batch),
            updates,
            batch,
            done,
            space.sums_address,
        )
        # Going forward and back is three products for each weight.
        threaded = 3 * work(critic_plan, updates * batch) >= LEAST_THREADED_CALL
        arguments = actor, critics, actor_adam, critic_adam, self.objective, block, space.scratch
        self.team.run(compiled(fit_block), shares, threaded, *arguments)

        every = self.objective.actor_every
        actor_updates = (done + updates) // every - done // every
        critic_steps.fill_(critic_adam.steps + updates)
        actor_steps.fill_(actor_adam.steps + actor_updates)
        return self.losses(space.sums.sum(axis=0).tolist(), updates, actor_updates)

    def shares(self, plan: Plan, samples: int) -> int:
        """Into how many shares to cut a pass. It sets the order of sums, so it reads no clock."""
        return max(1, min(self.threads, panels_in(samples), work(plan, samples) // LEAST_SHARE))

    def losses(self, sums: list[float], updates: int, actor_updates: int) -> BlockLosses:
        mean_error, own_error = sums[MEAN_ERROR] / updates, sums[OWN_ERROR] / updates
        disagreement = sums[DISAGREEMENT] / updates
        alpha, eta = self.objective.alpha, self.objective.eta
        if self.objective.huber:
            critic = sums[HUBER] / updates
        else:
            critic = alpha * mean_error + (1 - alpha) * own_error + eta * disagreement
        actor = sums[ACTOR_LOSS] / actor_updates if actor_updates else None
        return BlockLosses(critic, actor, mean_error, own_error, disagreement)


plan_for = functools.cache(Plan)


def work(plan: Plan, samples: int) -> int:
    return plan.shape.members * plan.shape.parameters * samples


def address(tensor: Tensor, *shape: int) -> int:
    """Where a tensor's numbers start. The kernels check no bounds, so this checks everything."""
    if not (
        tensor.shape == shape
        and tensor.dtype is torch.float32
        and tensor.is_cpu
        and tensor.is_contiguous()
    ):
        raise ValueError(
            f"The fused back end needs a contiguous float32 CPU tensor of shape {shape}, but got "
            f"{tensor.dtype} on {tensor.device} of shape {tuple(tensor.shape)}."
        )
    return tensor.data_ptr()


def describe(network: Any) -> tuple[Plan, Model]:
    """Addresses are read on each call, so tensors may be replaced between calls."""
    weights = network.weights
    plan = plan_for(network.sizes, network.layer_norm, weights.shape[0])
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
