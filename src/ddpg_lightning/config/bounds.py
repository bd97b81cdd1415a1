"""`require`: bounds on metrics, and what they ask of the rest of a config."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from ddpg_lightning.config.forms import BUILT_IN, BUILT_IN_METRICS, INTERVENTIONS, is_built_in
from ddpg_lightning.config.schema import Config
from ddpg_lightning.errors import InputError
from ddpg_lightning.text import count_of, did_you_mean, nearest, one_line, readable

SUCCESS = "is_success"
SUCCESS_KEYS = (SUCCESS, "success")  # Gymnasium-Robotics' mazes use the second
FLAGS = (*SUCCESS_KEYS, "terminated")  # a bound on one of these is on a share of episodes

Verdict = dict[str, Any]
"""A bound, whether it is `kept`, and the evidence, as in summary.json."""


class Bound(NamedTuple):
    metric: str
    side: str  # min or max
    limit: float
    every_episode: bool = False  # or else it is on their mean

    def reduced_by(self, reduction: str) -> "Bound":
        """Returns the bound for a metric with this reduction. On a peak it covers every episode."""
        return self._replace(every_episode=reduction in ("max", "min") and self.metric not in FLAGS)

    @property
    def name(self) -> str:
        return f"{self.metric}.{self.side}"

    @property
    def sign(self) -> int:
        """Returns 1 for a max and −1 for a min, so that a lower signed value is better."""
        return 1 if self.side == "max" else -1

    def slack(self, value: Any) -> Any:
        """Returns the distance to the limit, which is negative where the bound is broken."""
        return self.sign * (self.limit - value)

    def is_kept(self, mean: float | None) -> bool:
        """Returns whether the mean keeps the bound. A missing value does not."""
        return mean is not None and bool(self.slack(mean) >= 0)

    def verdict(self, mean: float | None) -> Verdict:
        """Returns a verdict from the mean alone. `evaluation.verdicts` judges whole episodes."""
        described = {"metric": self.metric, "side": self.side, "limit": self.limit}
        return described | {"mean": mean, "kept": self.is_kept(mean)}


def bound_text(verdict: Verdict) -> str:
    """The words that follow "the bound"."""
    side = "most" if verdict["side"] == "max" else "least"
    text = f"of at {side} {verdict['limit']:g} on {verdict['metric']}"
    if verdict.get("every_episode"):
        text += " in every episode"
    elif verdict["mean"] is not None:
        text += f", with a mean of {readable(verdict['mean'])}"
        if interval := verdict.get("interval"):
            text += " (95% interval {} to {})".format(*map(readable, interval))
    if verdict["mean"] is None:
        text += ", with no value"
    elif "episodes" in verdict:
        text += f": {evidence_text(verdict)}"
    return one_line(text)


def bound_named_in(text: str) -> str:
    """The name of the bound that `bound_text` wrote of."""
    found = re.match(r"of at (most|least) \S+ on (.+?)( in every episode|, with |: out|$)", text)
    return f"{found[2]}.{'max' if found[1] == 'most' else 'min'}" if found else text


def evidence_text(verdict: Verdict) -> str:
    text = f"outside it in {verdict['outside']:,} of {count_of(verdict['episodes'], 'episode')}"
    if verdict["every_episode"] or not verdict["interval"]:
        text += " (95% interval {:.1%} to {:.1%})".format(*verdict["outside_interval"])
    if verdict["missing"]:
        text += f", with NO VALUE in {verdict['missing']:,}"
    return f"{text}, and {readable(verdict['worst'])} at worst (seed {verdict['worst_seed']})"


def bounds_of(require: Mapping[str, Mapping[str, Any]]) -> list[Bound]:
    return [
        Bound(metric, side, float(limit))
        for metric, sides in require.items()
        for side, limit in sides.items()
        if limit is not None
    ]


def settle_bounds(config: Config) -> None:
    """Adds each bounded metric to `env.metrics`, or refuses one whose reduction is unclear."""
    metrics, bounds = config.env.metrics, bounds_of(config.require)
    if config.policy.guard:
        metrics.setdefault(INTERVENTIONS, BUILT_IN)
    for bound in bounds:
        name = bound.metric
        if any(each.metric == name and not each.is_kept(bound.limit) for each in bounds):
            raise InputError(f"require.{name}: its min is above its max")
        if name not in metrics:
            metrics[name] = reduction_for(bound, list(metrics))
        if name.startswith("movement") and metrics[name] == BUILT_IN:
            config.policy.past_actions = True


def reduction_for(bound: Bound, known: list[str]) -> str:
    name = bound.metric
    if is_built_in(name):
        return BUILT_IN
    if name in SUCCESS_KEYS:
        return "last"
    if (bound.side, bound.limit) == ("max", 0):
        return "max"  # never, at any step
    hint = did_you_mean(nearest(name, [*known, *BUILT_IN_METRICS]))
    raise InputError(
        f"require: there is no metric '{name}'.{hint} For a key of info, say how an episode "
        f"reduces it: env.metrics.{name}=sum, mean, max, min or last."
    )
