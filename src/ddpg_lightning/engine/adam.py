"""Lets the instruction ADAM work in place on the state of a `torch.optim.Adam`."""

import numpy as np
import torch
from torch import Tensor

from ddpg_lightning.engine.graph import Buffer, Instruction, Operand, Unrecordable, runs
from ddpg_lightning.engine.kernels import codes
from ddpg_lightning.engine.objective import Objective
from ddpg_lightning.engine.recording import Recording

MOST_RUNS = 1000


def is_plain(optimizer: torch.optim.Optimizer) -> bool:
    """Whether its step is all in the instruction."""
    hooks = optimizer._optimizer_step_pre_hooks, optimizer._optimizer_step_post_hooks
    options = (
        each.get(name) for each in optimizer.param_groups for name in ("amsgrad", "maximize")
    )
    return type(optimizer) in (torch.optim.Adam, torch.optim.AdamW) and not any([*hooks, *options])


class Adam:
    def __init__(self, objective: Objective, recording: Recording, gradients: dict[Tensor, Tensor]):
        self.optimizer, self.every = objective.optimizer, objective.every
        if not (is_plain(self.optimizer) and all(each.is_contiguous() for each in gradients)):
            raise Unrecordable("needs more than Adam or AdamW with no hooks, on contiguous weights")
        self.settings = np.zeros((len(gradients), 8))
        self.gradients = {each: torch.empty_like(each) for each in gradients}  # a check fills them
        for settings, (parameter, gradient) in zip(self.settings, gradients.items(), strict=True):
            self.record(recording, parameter, gradient, settings.ctypes.data)
        groups = {x: group for group in self.optimizer.param_groups for x in group["params"]}
        self.groups = [groups[each] for each in gradients]
        self.steps = [self.optimizer.state[each]["step"].numpy() for each in gradients]

    def record(
        self, recording: Recording, parameter: Tensor, gradient: Tensor, settings: int
    ) -> None:
        state, graph = self.optimizer.state[parameter], recording.graph
        if not state:  # as Adam's own first step makes it
            moments = {name: torch.zeros_like(parameter) for name in ("exp_avg", "exp_avg_sq")}
            state.update(step=torch.zeros(()), **moments)
        tensors = state["exp_avg"], state["exp_avg_sq"], self.gradients[parameter]
        others = [Buffer(each.numel(), tensor=each) for each in tensors]
        weights, found = (graph.floats(recording.ids(x)).ravel() for x in (parameter, gradient))
        if len(list(runs(found))) > MOST_RUNS:
            found = graph.contiguous(found, False)
        for start, stop in runs(found):
            piece = graph.contiguous(found[start:stop], False)
            if graph.operand(piece).buffer.tensor is not None:  # another step might change it first
                piece = graph.copy(graph.add(Buffer(len(piece))), piece)
            operands = graph.operand(piece), *(Operand(each, start, 1) for each in others)
            out = graph.operand(weights[start:stop])
            graph.instructions.append(
                Instruction(codes.ADAM, stop - start, out, operands, settings)
            )

    def prepare(self, done: int) -> None:
        """Writes each group's settings for the kernel, with an offset for its count of steps."""
        for settings, steps, group in zip(self.settings, self.steps, self.groups, strict=True):
            rate = float(group["lr"])
            decay = group["weight_decay"]
            first = steps - done // self.every
            is_decoupled = group.get(
                "decoupled_weight_decay", type(self.optimizer) is torch.optim.AdamW
            )
            decays = (0, 1 - rate * decay) if is_decoupled else (decay, 1)
            settings[:] = first, self.every, rate, *group["betas"], group["eps"], *decays

    def count(self, done: int, updates: int) -> None:
        for steps in self.steps:
            steps += (done + updates) // self.every - done // self.every
