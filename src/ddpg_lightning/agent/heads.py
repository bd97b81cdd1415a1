"""Value heads: how a critic's output stands for Q. Both back ends fit outputs to outputs."""

from dataclasses import dataclass

import torch
from torch import Tensor

MOST_COMPRESSED = 60


class ValueHead:
    """The output is Q."""

    def to_output(self, values: Tensor) -> Tensor:
        return values

    def to_value(self, outputs: Tensor) -> Tensor:
        return outputs


@dataclass
class CompressedHead(ValueHead):
    """c · asinh(Q / c) below 0, else Q. After the transformed targets of Pohlen et al. 2018."""

    scale: float

    def to_output(self, values: Tensor) -> Tensor:
        return torch.where(values < 0, self.scale * torch.asinh(values / self.scale), values)

    def to_value(self, outputs: Tensor) -> Tensor:
        # An output far below any target would otherwise overflow.
        below = (outputs / self.scale).clamp_(min=-MOST_COMPRESSED)
        return torch.where(outputs < 0, self.scale * torch.sinh(below), outputs)
