"""What a player got over some episodes."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ddpg_lightning.config.bounds import SUCCESS_KEYS
from ddpg_lightning.envs.metrics import Figures, values_of
from ddpg_lightning.envs.wrapping import Entries

EQUAL_EPISODES = 3
MOST_OBSERVED = 60  # episodes


@dataclass
class Score:
    seeds: list[int] = field(default_factory=list)
    returns: list[float] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)
    metrics: list[Figures] = field(default_factory=list)
    missing: list[list[str]] = field(default_factory=list)  # metrics that an episode never gave
    terminated: list[bool] = field(default_factory=list)
    # Of each episode's flat observations, where asked for: the lowest and the highest.
    ranges: list[np.ndarray] = field(default_factory=list)
    unfamiliar: list[int] = field(default_factory=list)  # each episode's steps, likewise
    observations: list[np.ndarray] = field(default_factory=list)  # of the first episodes, thinned
    cut_short: int = 0  # episodes that had no time limit, and did not end
    repeats: bool = True  # whether a seed gave the same episode again, if that was tried
    failures: dict[int, str] = field(default_factory=dict)  # by seed
    last_error: Exception | None = None
    declared_deterministic: bool = False  # by `env.deterministic`
    reward_wrappers: Entries = field(default_factory=list)  # those that may change the returns

    def extend(self, more: "Score") -> None:
        for name in ("seeds", "returns", "lengths", "metrics", "missing", "terminated", "ranges"):
            getattr(self, name).extend(getattr(more, name))
        self.unfamiliar += more.unfamiliar
        self.observations += more.observations[: MOST_OBSERVED - len(self.observations)]
        self.cut_short += more.cut_short
        self.declared_deterministic = more.declared_deterministic
        self.reward_wrappers = more.reward_wrappers

    def values(self, metric: str) -> list[float | None]:
        """Each episode's figure, or None where no step gave one, even for a sum."""
        values = values_of(metric, self.metrics)
        if metric in SUCCESS_KEYS:
            return values
        return [
            None if metric in lacks else v for v, lacks in zip(values, self.missing, strict=True)
        ]

    def missing_counts(self) -> dict[str, int]:
        """How many episodes gave no value, for each metric that some lack."""
        names = [name for each in self.metrics[:1] for name in each if name not in SUCCESS_KEYS]
        return {name: count for name in names if (count := self.values(name).count(None))}

    @property
    def is_deterministic(self) -> bool:
        """Whether the user says that every seed gives one episode, and these bear that out."""
        is_tried = self.declared_deterministic and self.episodes >= EQUAL_EPISODES
        return is_tried and len(set(self.returns)) == 1 and not self.failures

    @property
    def mean(self) -> float:
        return statistics.fmean(self.returns)

    @property
    def episodes(self) -> int:
        return len(self.returns)

    @property
    def steps(self) -> int:
        return sum(self.lengths)


def spread(scores: Sequence[float]) -> float:
    return 0.0 if len(set(scores)) < 2 else float(np.std(scores, ddof=1))
