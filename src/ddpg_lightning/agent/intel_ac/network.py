"""Two encoders, a shared dense trunk and two heads."""

import torch
from torch import Tensor, nn
from torch.nn import functional


def encoder(inputs: int, width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width))


class DenseTrunk(nn.Module):
    """d → 2d → 4d."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(size, size) for size in (width, 2 * width))

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.layers:
            x = torch.cat([x, functional.hardswish(layer(x))], -1)
        return x


class SpectralRow(nn.Linear):
    """One output under spectral norm. A row's only singular value is its length."""

    def __init__(self, inputs: int) -> None:
        super().__init__(inputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        return functional.linear(x, functional.normalize(self.weight), self.bias)


class SharedNetwork(nn.Module):
    def __init__(self, observation_size: int, action_size: int, width: int) -> None:
        super().__init__()
        self.encode_observation = encoder(observation_size, width)
        self.encode_action = encoder(action_size, width)
        self.trunk = DenseTrunk(width)
        self.action_head, self.value_head = (
            nn.Sequential(nn.Linear(4 * width, width), nn.Hardswish(), last)
            for last in (nn.Linear(width, action_size), SpectralRow(width))
        )

    def forward(self, observations: Tensor) -> Tensor:
        """[N, observation] → [N, action], before tanh."""
        return self.action_head(self.trunk(self.encode_observation(observations)))

    def value(self, observations: Tensor, actions: Tensor) -> Tensor:
        """Q, [N]."""
        encoded = self.encode_observation(observations) + self.encode_action(actions)
        return self.value_head(self.trunk(encoded)).squeeze(1)

    def value_and_actions(
        self, observations: Tensor, actions: Tensor, next_observations: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Q(s, a), and μ(s) and μ(s′) before tanh, in one pass through the shared parts."""
        rows = len(actions)
        encoded = self.encode_observation(torch.cat([observations, next_observations]))
        features = self.trunk(torch.cat([encoded[:rows] + self.encode_action(actions), encoded]))
        of_pairs, of_states = features.split([rows, 2 * rows])
        chosen, next_chosen = self.action_head(of_states).chunk(2)
        return self.value_head(of_pairs).squeeze(1), chosen, next_chosen
