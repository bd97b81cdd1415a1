"""Checks tensors, and gives their addresses in the forms that the kernels take."""

import functools
from typing import Any

import torch
from torch import Tensor

from ddpg_lightning.agent.backends.fused.adam import Adam, adam_state
from ddpg_lightning.agent.backends.fused.gradients import Model
from ddpg_lightning.agent.backends.fused.layout import Plan, Samples

plan_for = functools.cache(Plan)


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
    plan = plan_for(network.layers, weights.shape[0], network.in_bf16)
    return plan, Model(plan.shape, address(weights, plan.shape.members, plan.shape.parameters))


def describe_adam(optimizer: torch.optim.Optimizer, network: Any) -> Adam:
    weights, group = network.weights, optimizer.param_groups[0]
    if group["weight_decay"] or group["amsgrad"] or group["maximize"]:
        raise ValueError("The fused back end has plain Adam only. Set backend=torch.")
    state, shape = adam_state(optimizer, weights), weights.shape
    beta1, beta2 = group["betas"]
    moments = address(state["exp_avg"], *shape), address(state["exp_avg_sq"], *shape)
    return Adam(*moments, state["step"].item(), float(group["lr"]), beta1, beta2, group["eps"])
