"""Lends IntelAC's parameters and moments to the kernels, in their layout, for one block."""

import itertools
from typing import Any

import torch
from torch import Tensor, nn

from ddpg_lightning.agent.backends.fused.adam import Adam, adam_state
from ddpg_lightning.agent.backends.fused.addresses import samples
from ddpg_lightning.agent.backends.fused.compiling import compiled
from ddpg_lightning.agent.backends.fused.intel_ac.network import Linear, Network, Pair, Slopes, Tape
from ddpg_lightning.agent.backends.fused.intel_ac.updates import (
    LOSS_COUNT,
    Block,
    Learner,
    fit_shared,
)
from ddpg_lightning.agent.backends.fused.layout import ROW_BYTES, Memory
from ddpg_lightning.agent.backends.fused.simd import WIDTH
from ddpg_lightning.agent.intel_ac.network import SharedNetwork
from ddpg_lightning.experience.transitions import Transitions


class SharedLoop:
    def __init__(self, online: SharedNetwork, target: SharedNetwork) -> None:
        self.online, self.target = online, target
        layers, self.parameters = [], 0
        for layer in online.modules():
            if isinstance(layer, nn.Linear):
                layers.append(Linear(self.parameters, layer.in_features, layer.out_features))
                self.parameters += (layer.in_features + 1) * layer.out_features
        pairs = list(map(Pair, layers[::2], layers[1::2]))
        self.observation_size, self.action_size = pairs[0].first.inputs, pairs[1].first.inputs

        # The weight gradient's products run up to a Vector past the end of what they use.
        self.flat = torch.zeros(5, self.parameters + WIDTH, dtype=torch.float32)
        weights, target_weights, *self.moments, gradient = (row.data_ptr() for row in self.flat)
        rows = max(layer.inputs for layer in layers) + WIDTH
        self.memory = Memory(rows * (2 * len(Tape._fields) + len(Slopes._fields)))
        places = itertools.count(self.memory.address, rows * ROW_BYTES)
        online_tape, target_tape = (Tape._make(next(places) for _ in Tape._fields) for _ in "ab")
        self.learner = Learner(
            Network(weights, gradient, True, layers[0].outputs, *pairs),
            Network(target_weights, gradient, False, layers[0].outputs, *pairs),
            online_tape,
            target_tape,
            Slopes._make(next(places) for _ in Slopes._fields),
        )
        self.fit_shared = compiled(fit_shared)

    @torch.no_grad()
    def fit_block(
        self, block: Transitions, noise: Tensor, rho: float, optimizer: torch.optim.Optimizer
    ) -> Tensor:
        """Each update's losses, as `IntelAgent.update` gives them."""
        updates, batch = block.rewards.shape
        losses = torch.zeros(updates, LOSS_COUNT, dtype=torch.float32)
        job = Block(
            samples(block.observations, updates, batch, self.observation_size),
            samples(block.next_observations, updates, batch, self.observation_size),
            samples(block.actions, updates, batch, self.action_size),
            samples(block.rewards.unsqueeze(2), updates, batch, 1),
            samples(block.discounts.unsqueeze(2), updates, batch, 1),
            samples(noise, updates, batch, self.action_size),
            *(updates, batch, rho, losses.data_ptr()),
        )
        states = [adam_state(optimizer, each) for each in self.online.parameters()]
        group, (mean, square) = optimizer.param_groups[0], self.moments
        steps, (beta1, beta2) = states[0]["step"].item(), group["betas"]
        adam = Adam(mean, square, steps, float(group["lr"]), beta1, beta2, group["eps"])
        lent = [
            *self.placed(0, self.online.parameters()),
            *self.placed(2, (state["exp_avg"] for state in states)),
            *self.placed(3, (state["exp_avg_sq"] for state in states)),
        ]
        for place, tensor in (*lent, *self.placed(1, self.target.parameters())):
            place.copy_(tensor)
        self.fit_shared(self.learner, adam, self.parameters, job)
        for place, tensor in lent:
            tensor.copy_(place)
        for state in states:
            state["step"] += updates
        return losses

    def placed(self, row: int, tensors: Any) -> list[tuple[Tensor, Tensor]]:
        """Each tensor after its place in a row of `flat`, where weights are [inputs, outputs]."""
        tensors = [tensor.t() for tensor in tensors]
        places = self.flat[row, : self.parameters].split([tensor.numel() for tensor in tensors])
        return [(place.view_as(each), each) for place, each in zip(places, tensors, strict=True)]
