"""All that the dataset knows of the agent."""

from typing import TYPE_CHECKING, Protocol

from ddpg_lightning.experience.transitions import Block
from ddpg_lightning.policy.operations import Actor, Operation

if TYPE_CHECKING:  # a worker imports this module, and does without
    import torch


class Learner(Protocol):
    updates: int  # made so far

    @property
    def device(self) -> "torch.device": ...

    @property
    def joins_blocks(self) -> bool:
        """Whether it takes several short blocks as one, and moves the targets between them."""

    @property
    def needs_single_steps(self) -> bool:
        """Whether a block must carry `single_steps`."""

    def online_operations(self) -> list[Operation]:
        """The online actor as data for the workers, from a raw input to an action in [−1, 1]."""

    def online_actor(self) -> Actor:
        """Returns the online actor as a function, from a raw input to an action in [−1, 1]."""

    def sigma_operations(self) -> list[Operation]:
        """The network that sizes the noise, from a raw input. Empty without `noise.entropy`."""

    def td_errors(self, block: Block) -> "torch.Tensor":
        """The absolute errors, [N], of a block of one minibatch. It learns nothing from it."""
