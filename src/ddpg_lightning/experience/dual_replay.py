"""Dual replay (Fan et al., §2.2): a second buffer, B2, for transitions that were a surprise."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ddpg_lightning.config.schema import DualReplayConfig
from ddpg_lightning.experience.replay import Replay


class SecondBuffer:
    def __init__(self, config: DualReplayConfig, first: Replay, rng: np.random.Generator) -> None:
        self.config, self.first = config, first
        self.replay = Replay(first.layout, max(1, round(first.capacity * config.size)), rng)
        self.arrivals: list[Tensor] = []

    @property
    def fill(self) -> float:
        return len(self.replay) / self.replay.capacity

    def admit(self, td_errors: Callable[[Tensor], Tensor]) -> None:
        """Judge the rows that arrived since the last updates, in one batch."""
        if self.arrivals:
            rows = torch.cat(self.arrivals).to(self.replay.rows.device)
            self.replay.add(rows[td_errors(rows.clone()) > self.config.threshold])
            self.arrivals = []

    def rows_per_batch(self, batch_size: int, updates_done: int) -> int:
        """P · batch, where P halves every `half_life` updates, and is 0 while B2 is empty."""
        share = self.config.share * 0.5 ** (updates_done / self.config.half_life)
        return round(share * batch_size) if len(self.replay) else 0

    def sample(self, updates: int, batch_size: int, updates_done: int) -> Tensor:
        """A block from both buffers, with B2's rows last in each minibatch."""
        own = self.rows_per_batch(batch_size, updates_done)
        rows = self.first.sample(updates, batch_size - own)
        return torch.cat([rows, self.replay.sample(updates, own)], dim=1) if own else rows

    def state_dict(self) -> dict[str, Any]:
        return {"replay": self.replay.state_dict(), "arrivals": list(self.arrivals)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.replay.load_state_dict(state["replay"])
        self.arrivals = [rows.cpu() for rows in state["arrivals"]]
