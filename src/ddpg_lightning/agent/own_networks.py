"""The user's own actor and critics, checked and put behind the interface of ours."""

import contextlib
import copy
from collections.abc import Callable

import torch
from torch import Tensor, nn

from ddpg_lightning.errors import InputError, UserCodeError

NetworkFactory = Callable[[int, int], nn.Module]
ROWS = 5


class OwnCritics(nn.ModuleList):
    """An embedding is appended to each one's observation, and its last layer gives any bins."""

    def __init__(self, factory: NetworkFactory, inputs: int, actions: int, count: int, bins: int):
        super().__init__(
            checked("network.critic", factory(inputs, actions), inputs, actions)
            for _ in range(count)
        )
        self.actions, self.bins = actions, 1
        self.last_layers: list[nn.Linear] = []
        wider = [widened(each, bins, inputs, actions) if bins > 1 else None for each in self]
        for index, (critic, layer) in enumerate(filter(None, wider) if all(wider) else ()):
            self[index], self.bins = critic, bins
            self.last_layers.append(layer)

    def forward(self, observations: Tensor, features: Tensor, only: int | None = None) -> Tensor:
        inputs = (
            torch.cat([observations, features[:, self.actions :]], dim=1),
            features[:, : self.actions],
        )
        critics = self if only is None else [self[only]]
        return torch.stack([each(*inputs).reshape(-1, self.bins) for each in critics]).squeeze(2)

    def output_biases(self) -> list[Tensor]:
        return [each.bias.data for each in self.last_layers if each.bias is not None]


def widened(critic: nn.Module, bins: int, *sizes: int) -> tuple[nn.Module, nn.Linear] | None:
    """A copy whose last layer gives the bins, and that layer. Its weights keep their size."""
    layer = last_layer(critic := copy.deepcopy(critic), *sizes)
    if layer is None or not isinstance(layer.weight, nn.Parameter):
        return None
    for name, old in list(layer.named_parameters()):
        new = old.square().mean().sqrt().item() * torch.randn(bins, *old.shape[1:])
        setattr(layer, name, nn.Parameter(new, old.requires_grad))
    layer.out_features = bins
    with contextlib.suppress(RuntimeError):  # such as from a view of the old shape
        return (critic, layer) if tried(critic, sizes).numel() == ROWS * bins else None
    return None


def last_layer(critic: nn.Module, *sizes: int) -> nn.Linear | None:
    """The plain Linear layer whose result the critic gives as it is, if there is one."""
    results: list[tuple[nn.Linear, Tensor, int]] = []
    hooks = [
        each.register_forward_hook(lambda layer, _, out: results.append((layer, out, out._version)))
        for each in critic.modules()
        if type(each) is nn.Linear
    ]
    given = tried(critic, sizes)
    for hook in hooks:
        hook.remove()
    is_given = (
        layer
        for layer, out, version in results
        if (out.data_ptr(), out.numel(), version) == (given.data_ptr(), ROWS, given._version)
    )
    return next(is_given, None)


def own_actor(factory: NetworkFactory, inputs: int, actions: int) -> nn.Module:
    return checked("network.actor", factory(inputs, actions), inputs, outputs=actions)


@torch.no_grad()  # a module that kept a result with gradients could not be copied
def tried(module: nn.Module, sizes: tuple[int, ...]) -> Tensor:
    result = module.eval()(*(torch.zeros(ROWS, size) for size in sizes))
    module.train()
    return result


def checked(key: str, module: nn.Module, *sizes: int, outputs: int = 1) -> nn.Module:
    name = type(module).__name__
    if not isinstance(module, nn.Module):
        raise InputError(f"{key}.name: {name} must be a torch.nn.Module")
    try:
        shape = tried(module, sizes).shape
    except Exception as error:
        hint = " Its observation_size includes what critics.embedding appends." * (len(sizes) == 2)
        raise UserCodeError(f"{key}.name: calling {name} raised {error!r}.{hint}") from error
    if shape != (ROWS, outputs) and not (len(sizes) == 2 and shape == (ROWS,)):
        raise InputError(
            f"{key}.name: {name} gives shape {list(shape)} for {ROWS} rows, not {[ROWS, outputs]}"
        )
    return module
