"""Build the actor and the critics that a config names: ours, or the user's own."""

import torch
from torch import Tensor, nn

from ddpg_lightning.agent.networks import Actor, Critics
from ddpg_lightning.config.plugins import build_part
from ddpg_lightning.config.schema import Config, OwnNetworkConfig
from ddpg_lightning.errors import InputError, UserCodeError


class OwnCritics(nn.ModuleList):
    """K instances of any module, behind the interface of `Critics`."""

    def forward(self, observations: Tensor, actions: Tensor, only: int | None = None) -> Tensor:
        critics = self if only is None else [self[only]]
        return torch.stack([critic(observations, actions).reshape(-1) for critic in critics])


def build_actor(config: Config, observation_size: int, action_size: int) -> nn.Module:
    network = config.network
    if network.actor.name == "mlp":
        return Actor(observation_size, action_size, network.hidden, network.layer_norm)
    sizes = observation_size, action_size
    return build_module("network.actor", network.actor, sizes, sizes[:1], action_size)


def build_critics(config: Config, observation_size: int, action_size: int) -> nn.Module:
    network, count = config.network, config.critics.count
    if network.critic.name == "mlp":
        return Critics(observation_size, action_size, network.hidden, network.layer_norm, count)
    sizes = observation_size, action_size
    return OwnCritics(
        build_module("network.critic", network.critic, sizes, sizes, 1) for _ in range(count)
    )


def build_module(
    key: str, config: OwnNetworkConfig, sizes: tuple[int, int], inputs: tuple, outputs: int
) -> nn.Module:
    module = build_part(key, config, *sizes)
    if not isinstance(module, nn.Module):
        raise InputError(f"{key}.name: {config.name} must be a torch.nn.Module")
    rows = 5
    try:
        with torch.no_grad():  # a module that kept a result with gradients could not be copied
            shape = module.eval()(*(torch.zeros(rows, size) for size in inputs)).shape
    except Exception as error:
        raise UserCodeError(f"{key}.name: calling {config.name} raised {error!r}") from error
    if shape != (rows, outputs) and not (len(inputs) == 2 and shape == (rows,)):
        raise InputError(
            f"{key}.name: {config.name} gives shape {list(shape)} for {rows} rows, "
            f"not {[rows, outputs]}"
        )
    return module.train()
