"""The replay buffer: a ring of raw rows. A subclass changes which rows are drawn."""

from typing import Any

import numpy as np
import psutil
import torch
from torch import Tensor

from ddpg_lightning.config.plugins import build_part
from ddpg_lightning.config.schema import ReplayConfig
from ddpg_lightning.errors import InputError
from ddpg_lightning.experience.transitions import RowLayout


class Replay:
    """Draws uniformly."""

    def __init__(self, layout: RowLayout, capacity: int, rng: np.random.Generator) -> None:
        self.layout, self.capacity, self.rng = layout, capacity, rng
        # The system lends these pages only as they are first written.
        self.rows = torch.empty(capacity, layout.width, dtype=layout.dtype)
        self.added = 0

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def draw(self, count: int) -> np.ndarray:
        """Positions of `count` rows, from 0 (the oldest) to len(self) − 1 (the newest)."""
        return self.rng.integers(len(self), size=count)

    def add(self, rows: Tensor) -> None:
        while len(rows):
            start = self.added % self.capacity
            fitting, rows = rows[: self.capacity - start], rows[self.capacity - start :]
            self.rows[start : start + len(fitting)] = fitting
            self.added += len(fitting)

    def sample(self, updates: int, batch_size: int) -> Tensor:
        """A block's rows, [updates, batch, width], in one gather."""
        slots = self.draw(updates * batch_size)
        if self.added > self.capacity:
            slots = (slots + self.added) % self.capacity
        rows = self.rows.index_select(0, torch.from_numpy(slots).to(self.rows.device))
        return rows.view(updates, batch_size, self.layout.width)

    def to(self, device: torch.device) -> None:
        if self.rows.device != device:
            self.rows = self.rows.to(device)

    def state_dict(self) -> dict[str, Any]:
        # Through NumPy, since a saved slice of a tensor would take the unfilled rows along.
        filled = torch.from_numpy(self.rows[: len(self)].cpu().numpy())
        return {"rows": filled, "added": self.added, "rng": self.rng.bit_generator.state}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.added = state["added"]
        self.rows[: len(self)] = state["rows"]
        self.rng.bit_generator.state = state["rng"]


class RecentReplay(Replay):
    """Draws the row at fraction √u of the way from oldest to newest, with u uniform."""

    def draw(self, count: int) -> np.ndarray:
        positions = (np.sqrt(self.rng.random(count)) * len(self)).astype(np.int64)
        return np.minimum(positions, len(self) - 1)


def build_replay(config: ReplayConfig, layout: RowLayout, rng: np.random.Generator) -> Replay:
    refuse_if_too_large(config, layout)
    built_in = {"uniform": Replay, "recent": RecentReplay}
    if config.name in built_in:
        return built_in[config.name](layout, int(config.capacity), rng)
    replay = build_part("replay", config, layout, int(config.capacity), rng, methods=["draw"])
    if not isinstance(replay, Replay):
        raise InputError(f"replay.name: {config.name} must subclass ddpg_lightning.Replay")
    return replay


def refuse_if_too_large(config: ReplayConfig, layout: RowLayout) -> None:
    row_bytes = layout.width * layout.dtype.itemsize * (1 + config.dual.enabled * config.dual.size)
    needed, memory = int(config.capacity) * row_bytes, psutil.virtual_memory().total
    if needed > 0.8 * memory:
        raise InputError(
            f"replay.capacity: {config.capacity:,} transitions need {needed / 1e9:,.1f} GB, and "
            f"this machine has {memory / 1e9:.1f} GB of memory. "
            f"Try replay.capacity={float(f'{memory / 4 / row_bytes:.0e}'):.0f}."
        )
