"""What an engine runs: the steps of one update, each a plain torch function of a minibatch."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

# Named tensors. Those with a value for each sample have the batch axis first.
Batch = Mapping[str, Tensor]
Function = Callable[[Batch], dict[str, Tensor]]
Outcome = tuple[dict[str, Tensor], dict[Tensor, Tensor]]


@dataclass(eq=False)
class Forward:
    """A function that needs no gradients. What it gives joins the batch, for the steps after it."""

    name: str
    functions: Sequence[Function]  # several take turns
    every: int = 1  # it runs on each n-th update

    def function_at(self, update: int) -> int:
        return update // self.every % len(self.functions)


@dataclass(eq=False, kw_only=True)
class Objective(Forward):
    """A function whose result has an entry under the objective's name. Its sum is minimised."""

    optimizer: torch.optim.Optimizer
    max_gradient_norm: float | None = None

    def parameters(self) -> list[Tensor]:
        groups = self.optimizer.param_groups
        return [each for group in groups for each in group["params"] if each.requires_grad]


@dataclass(eq=False)
class MovingAverage:
    """θ′ ← θ′ + rate · (θ − θ′), from an online network to its target network."""

    target: nn.Module
    online: nn.Module
    rate: float

    def __post_init__(self) -> None:
        self.parameters = list(zip(self.target.parameters(), self.online.parameters(), strict=True))
        self.has_buffers = any(True for _ in self.online.buffers())

    def copy_buffers(self) -> None:
        if self.has_buffers:
            for behind, ahead in zip(self.target.buffers(), self.online.buffers(), strict=True):
                behind.copy_(ahead)


def evaluate(step: Forward, function: int, batch: Batch) -> Outcome:
    """A step's results, and the gradient of each parameter that has one. Every engine runs this."""
    with torch.set_grad_enabled(isinstance(step, Objective)):
        results = {name: x.float() for name, x in step.functions[function](batch).items()}
        if not isinstance(step, Objective):
            return results, {}
        parameters = step.parameters()
        found = torch.autograd.grad(results[step.name].sum(), parameters, allow_unused=True)
    gradients = {p: g for p, g in zip(parameters, found, strict=True) if g is not None}
    if step.max_gradient_norm:  # as `clip_grad_norm_` does
        norm = torch.stack([each.square().sum() for each in gradients.values()]).sum().sqrt()
        factor = (step.max_gradient_norm / (norm + 1e-6)).clamp(max=1)
        gradients = {parameter: factor * each for parameter, each in gradients.items()}
    return {name: each.detach() for name, each in results.items()}, gradients
