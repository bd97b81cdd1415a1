"""The user's own actor and critics, checked and put behind the interface of ours."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from ddpg_lightning.errors import InputError, UserCodeError

NetworkFactory = Callable[[int, int], nn.Module]


class OwnCritics(nn.ModuleList):
    def forward(self, observations: Tensor, actions: Tensor, only: int | None = None) -> Tensor:
        critics = self if only is None else [self[only]]
        return torch.stack([critic(observations, actions).reshape(-1) for critic in critics])


def own_actor(factory: NetworkFactory, inputs: int, actions: int) -> nn.Module:
    return checked("network.actor", factory(inputs, actions), [inputs], actions)


def own_critics(factory: NetworkFactory, inputs: int, actions: int, count: int) -> nn.Module:
    sizes = [inputs, actions]
    return OwnCritics(checked("network.critic", factory(*sizes), sizes, 1) for _ in range(count))


def checked(key: str, module: nn.Module, inputs: list[int], outputs: int) -> nn.Module:
    name, rows = type(module).__name__, 5
    if not isinstance(module, nn.Module):
        raise InputError(f"{key}.name: {name} must be a torch.nn.Module")
    try:
        with torch.no_grad():  # a module that kept a result with gradients could not be copied
            shape = module.eval()(*(torch.zeros(rows, size) for size in inputs)).shape
    except Exception as error:
        raise UserCodeError(f"{key}.name: calling {name} raised {error!r}") from error
    if shape != (rows, outputs) and not (len(inputs) == 2 and shape == (rows,)):
        raise InputError(
            f"{key}.name: {name} gives shape {list(shape)} for {rows} rows, not {[rows, outputs]}"
        )
    return module.train()
