"""Reads a policy's operations from an actor, and loads their weights back into one."""

import copy
import operator
from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from ddpg_lightning.agent import networks
from ddpg_lightning.agent.networks import LAYER_NORM_EPSILON, Actor
from ddpg_lightning.errors import InputError
from ddpg_lightning.policy.from_torch import ActorTrace, Weight, refusal
from ddpg_lightning.policy.operations import Operation, run

EPSILON = np.array([LAYER_NORM_EPSILON], np.float32)


class ActorReader:
    """Traces the user's own actor once, then reads operations from it or from its target copy."""

    def __init__(self, actor: nn.Module, observation_size: int) -> None:
        self.trace = None if isinstance(actor, Actor) else ActorTrace(actor, observation_size)
        if self.trace:
            check(self.operations(self.trace.actor), self.trace.actor, observation_size)

    def operations(self, actor: nn.Module) -> list[Operation]:
        """Returns the actor's operations. On the CPU, most of their arrays view its weights."""
        if self.trace is None:
            assert isinstance(actor, Actor)
            return built_in_operations(actor)
        operations = [
            Operation(kind, tuple(self.trace.array(actor, each) for each in weights), source)
            for kind, weights, source in self.trace.steps
        ]
        return [*operations, Operation("tanh")]

    def load(self, operations: Sequence[Operation], actor: nn.Module) -> bool:
        """Gives an actor on the CPU these weights, and returns whether it now acts as they do."""
        if forms_of(operations) != forms_of(own := self.operations(actor)):
            return False
        given = [array for each in operations for array in each.arrays]
        if self.trace is None:
            for values, view in zip(given, (a for each in own for a in each.arrays), strict=True):
                if view is not EPSILON:
                    view[...] = values
        else:
            weights = [weight for step in self.trace.steps for weight in step.weights]
            for values, weight in zip(given, weights, strict=True):
                assign(actor, weight, values)
        # What is no parameter, such as a slope, is as it was.
        loaded = [array for each in self.operations(actor) for array in each.arrays]
        return all(np.allclose(*pair, atol=0) for pair in zip(given, loaded, strict=True))


def built_in_operations(actor: Actor) -> list[Operation]:
    weights, operations, stop = actor.weights.numpy(force=True)[0], [], 0
    for layer in actor.layers:
        weight, bias, *norm = [weights[stop : (stop := stop + size)] for size in layer.piece_sizes]
        operations.append(Operation("linear", (weight.reshape(layer.inputs, -1), bias)))
        if norm:
            operations.append(Operation("layer_norm", (*norm, EPSILON)))
        if layer.activation:
            operations.append(Operation(networks.ACTIVATIONS[layer.activation][0]))
    return [*operations, Operation("tanh")]


def check(operations: list[Operation], actor: nn.Module, observation_size: int) -> None:
    if len(operations) > 1 and operations[-2].kind == "tanh":
        raise InputError("network.actor.name: leave out the actor's last tanh; we apply it")
    observations = np.random.default_rng(0).standard_normal((8, observation_size), np.float32)
    expected = actor(torch.tensor(observations)).tanh().numpy(force=True)
    if not np.allclose(run(operations, observations), expected, atol=1e-4):
        raise refusal("does something that its traced operations do not")


def forms_of(operations: Sequence[Operation]) -> list[tuple]:
    return [(each.kind, each.source, *map(np.shape, each.arrays)) for each in operations]


def assign(actor: nn.Module, weight: Weight, values: np.ndarray) -> None:
    """Writes one weight back into the actor: the inverse of `ActorTrace.array`."""
    if not isinstance(weight.value, str):
        return
    path, _, name = weight.value.rpartition(".")
    module, current = actor.get_submodule(path), operator.attrgetter(weight.value)(actor)
    tensor = torch.tensor(values.T.ravel()[: current.numel()]).reshape(current.shape)
    if nn.utils.parametrize.is_parametrized(module, name):
        # On a copy, since assigning would replace the storage that the optimiser updates.
        setattr(twin := copy.deepcopy(module), name, tensor)
        module.load_state_dict(twin.state_dict())
    else:
        current.data.copy_(tensor)
