"""Reduce an actor to a policy's operations. On the CPU their arrays are views of its weights."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, fx, nn
from torch.nn import functional

from ddpg_lightning.agent import networks
from ddpg_lightning.agent.networks import LAYER_NORM_EPSILON, Actor
from ddpg_lightning.errors import InputError
from ddpg_lightning.policy.operations import Operation, run

ACTIVATIONS: dict[Any, str] = {
    **dict.fromkeys([nn.ReLU, torch.relu, functional.relu, "relu"], "relu"),
    **dict.fromkeys([nn.Tanh, torch.tanh, functional.tanh, "tanh"], "tanh"),
    **dict.fromkeys([nn.Hardswish, functional.hardswish], "hardswish"),
}
NO_EFFECT_WHEN_ACTING = (nn.Identity, nn.Dropout)


def array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().numpy()


def layer_norm(gain: np.ndarray, shift: np.ndarray, epsilon: float) -> Operation:
    return Operation("layer_norm", (gain, shift, np.array([epsilon], np.float32)))


def built_in_operations(actor: Actor) -> list[Operation]:
    operations = []
    for layer, pieces in actor.cut(actor.weights.detach().cpu()):
        weight, bias, *norm = (piece.numpy()[0] for piece in pieces)
        operations.append(Operation("linear", (weight, bias[0])))
        if norm:
            operations.append(layer_norm(norm[0][0], norm[1][0], LAYER_NORM_EPSILON))
        if layer.activation:
            operations.append(Operation(networks.ACTIVATIONS[layer.activation][0]))
    return [*operations, Operation("tanh")]


class ActorReader:
    """Traces the user's own actor once, then reads operations from it or from its target copy."""

    def __init__(self, actor: nn.Module, observation_size: int) -> None:
        self.graph: fx.Graph | None = None
        if not isinstance(actor, Actor):
            try:
                self.graph = fx.symbolic_trace(actor.eval()).graph
            except Exception as error:
                raise refusal(f"cannot be traced ({error})") from None
            self.check(actor, observation_size)
            actor.train()

    def check(self, actor: nn.Module, observation_size: int) -> None:
        operations = self.operations(actor)
        if len(operations) > 1 and operations[-2].kind == "tanh":
            raise InputError("network.actor.name: leave out the actor's last tanh; we apply it")
        observations = np.random.default_rng(0).standard_normal((8, observation_size), np.float32)
        expected = array(actor(torch.from_numpy(observations)).tanh())
        if not np.allclose(run(operations, observations), expected, atol=1e-4):
            raise refusal("does something that its traced operations do not")

    def operations(self, actor: nn.Module) -> list[Operation]:
        if self.graph is None:
            assert isinstance(actor, Actor)
            return built_in_operations(actor)
        operations: list[Operation] = []
        current, *nodes = self.graph.nodes
        consumer = {current: 0}  # for each value so far, the operation that takes it as input
        for node in nodes:
            if node.target is torch.cat and is_append(node, current):
                operations.append(Operation("append", source=consumer[node.args[0][0]]))
            elif node.args != (current,):
                raise refusal(f"uses '{node.name}'")
            elif node.op != "output":
                operations += node_operations(actor, node)
            current, consumer[node] = node, len(operations)
        return [*operations, Operation("tanh")]


def copy_weights(source: Sequence[Operation], destination: Sequence[Operation]) -> bool:
    """Into an actor on the CPU. False, with nothing done, if their operations differ."""
    forms = [
        [(op.kind, op.source, *map(np.shape, op.arrays)) for op in each]
        for each in (source, destination)
    ]
    if forms[0] != forms[1]:
        return False
    for theirs, ours in zip(source, destination, strict=True):
        for values, view in zip(theirs.arrays, ours.arrays, strict=True):
            view[...] = values
    return True


def is_append(node: Any, current: fx.Node) -> bool:
    parts, *rest = node.args
    dim = rest[0] if rest else node.kwargs.get("dim")
    return len(parts) == 2 and parts[1] is current and dim in (1, -1)


def node_operations(actor: nn.Module, node: fx.Node) -> list[Operation]:
    module = actor.get_submodule(str(node.target)) if node.op == "call_module" else None
    if isinstance(module, nn.Linear):
        bias = torch.zeros(module.out_features) if module.bias is None else module.bias
        return [Operation("linear", (array(module.weight).T, array(bias)))]
    if isinstance(module, nn.LayerNorm):
        gain = torch.ones(module.normalized_shape) if module.weight is None else module.weight
        shift = torch.zeros(module.normalized_shape) if module.bias is None else module.bias
        return [layer_norm(array(gain), array(shift), module.eps)]
    if isinstance(module, NO_EFFECT_WHEN_ACTING):
        return []
    kind = ACTIVATIONS.get(node.target if module is None else type(module))
    if kind is None:
        raise refusal(f"uses '{node.name if module is None else type(module).__name__}'")
    return [Operation(kind)]


def refusal(reason: str) -> InputError:
    return InputError(
        f"network.actor.name: the actor {reason}, so it cannot be saved as a policy. Build it as "
        "a chain of Linear, LayerNorm, ReLU, Hardswish, Tanh and torch.cat([earlier, latest], -1)."
    )
