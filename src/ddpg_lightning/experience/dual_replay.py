"""Dual replay (Fan et al., §2.2): a second buffer, B2, for transitions that were a surprise."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ddpg_lightning.config.schema import DualReplayConfig
from ddpg_lightning.experience.columns import Columns
from ddpg_lightning.experience.replay import Replay
from ddpg_lightning.experience.transitions import Transitions


class SecondBuffer:
    """Holds copies of transitions with a large TD error, which outlive the first buffer's."""

    def __init__(self, config: DualReplayConfig, first: Replay, rng: np.random.Generator) -> None:
        self.config, self.first, self.rng = config, first, rng
        layout = first.layout
        inputs = layout.dtype, (layout.stack * layout.observation_size,)
        kinds = Transitions(inputs, inputs, ("f4", (layout.action_size,)), "f4", "f4", "i8")
        self.rows = Columns(0, **kinds.columns())
        self.judged = 0  # steps of the first buffer
        self.fit_first()

    def fit_first(self) -> None:
        self.rows.capacity = max(1, round(self.first.capacity * self.config.size))

    def admit(
        self,
        transitions: Callable[[np.ndarray], Transitions],
        td_errors: Callable[[Transitions], np.ndarray],
    ) -> None:
        """Judge the steps that arrived since the last updates, in one batch."""
        added = self.first.steps.added
        if self.judged < added:
            new = transitions(np.arange(max(self.judged, self.first.oldest), added))
            admitted = td_errors(new) > self.config.threshold
            self.rows.append(**new.rows(admitted).columns())
            self.judged = added

    def rows_per_batch(self, batch_size: int, updates_done: int) -> int:
        """P · batch, where P halves every `half_life` updates, and is 0 while B2 is empty."""
        share = self.config.share * 0.5 ** (updates_done / self.config.half_life)
        return round(share * batch_size) if len(self.rows) else 0

    def mix_into(self, block: Transitions, batch_size: int, updates_done: int) -> None:
        """B2's rows take the last places of each minibatch."""
        if own := self.rows_per_batch(batch_size, updates_done):
            places = np.arange(len(block.rewards)).reshape(-1, batch_size)[:, -own:].ravel()
            drawn = self.rng.integers(len(self.rows), size=len(places))
            for name, column in block.columns().items():
                column[places] = self.rows.take(name, drawn)

    def state_dict(self) -> dict[str, Any]:
        rng = self.rng.bit_generator.state
        return {"rows": self.rows.state_dict(), "judged": self.judged, "rng": rng}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.rows.load_state_dict(state["rows"])
        self.judged, self.rng.bit_generator.state = state["judged"], state["rng"]
