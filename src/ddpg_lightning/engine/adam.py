"""Lets the instruction ADAM work in place on the state of a `torch.optim.Adam`."""

import numpy as np
import torch
from torch import Tensor

from ddpg_lightning.engine.graph import Buffer, Instruction, Operand, Unrecordable, runs
from ddpg_lightning.engine.kernels import codes
from ddpg_lightning.engine.objective import Objective
from ddpg_lightning.engine.recording import Recording

MOST_RUNS = 1000


class Adam:
    def __init__(self, objective: Objective, recording: Recording, gradients: dict[Tensor, Tensor]):
        self.optimizer, self.every = objective.optimizer, objective.every
        self.settings = np.zeros((len(gradients), 8))
        self.gradients = {each: torch.empty_like(each) for each in gradients}  # a check fills them
        for settings, (parameter, gradient) in zip(self.settings, gradients.items(), strict=True):
            self.record(recording, parameter, gradient, settings.ctypes.data)
        self.groups = [
            (group, each)
            for each in gradients
            for group in self.optimizer.param_groups
            if any(each is other for other in group["params"])
        ]
        is_plain = not any(
            group.get("amsgrad") or group.get("maximize") for group, _ in self.groups
        )
        if type(self.optimizer) not in (torch.optim.Adam, torch.optim.AdamW) or not is_plain:
            raise Unrecordable("has an optimiser other than plain Adam or AdamW")
        self.steps = [self.optimizer.state[each]["step"].numpy() for each in gradients]

    def record(
        self, recording: Recording, parameter: Tensor, gradient: Tensor, settings: int
    ) -> None:
        if not (parameter.is_contiguous() and isinstance(self.optimizer, torch.optim.Adam)):
            raise Unrecordable(
                "has a parameter that is not contiguous, or an optimiser other than Adam"
            )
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
        """The kernel's count of steps is the first number, and the turns since update 0."""
        for settings, steps, (group, _) in zip(self.settings, self.steps, self.groups, strict=True):
            rate, decay = float(group["lr"]), group["weight_decay"]
            decays = (0, 1 - rate * decay) if group.get("decoupled_weight_decay") else (decay, 1)
            settings[:] = (
                float(steps) - done // self.every,
                self.every,
                rate,
                *group["betas"],
                group["eps"],
                *decays,
            )

    def count(self, done: int, updates: int) -> None:
        for steps in self.steps:
            steps += (done + updates) // self.every - done // self.every
