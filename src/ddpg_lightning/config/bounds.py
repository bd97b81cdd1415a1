"""`require`: bounds on the means of metrics, and what they ask of the rest of a config."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from ddpg_lightning.config.forms import BUILT_IN, BUILT_IN_METRICS
from ddpg_lightning.config.schema import Config
from ddpg_lightning.errors import InputError
from ddpg_lightning.text import did_you_mean, nearest, one_line

SUCCESS = "is_success"
SUCCESS_KEYS = (SUCCESS, "success")  # Gymnasium-Robotics' mazes use the second


class Bound(NamedTuple):
    metric: str
    side: str  # min or max
    limit: float

    @property
    def sign(self) -> int:
        """Times this, less is better."""
        return 1 if self.side == "max" else -1

    def room(self, value: Any) -> Any:
        """Below 0 where the bound is broken."""
        return self.sign * (self.limit - value)

    def is_kept(self, mean: float | None) -> bool:
        """A metric with no value has not been shown to keep it."""
        return mean is not None and bool(self.room(mean) >= 0)

    def report(self, means: Mapping[str, float | None]) -> dict[str, Any]:
        mean = means.get(self.metric)
        return self._asdict() | {"mean": mean, "kept": self.is_kept(mean)}


def bound_text(report: Mapping[str, Any]) -> str:
    mean = "no value" if report["mean"] is None else f"a mean of {report['mean']:.5g}"
    side = "most" if report["side"] == "max" else "least"
    return one_line(f"of at {side} {report['limit']:g} on {report['metric']}, with {mean}")


def bounds_of(require: Mapping[str, Mapping[str, Any]]) -> list[Bound]:
    return [
        Bound(metric, side, float(limit))
        for metric, sides in require.items()
        for side, limit in sides.items()
        if limit is not None
    ]


def settle_bounds(config: Config) -> None:
    """A bounded metric is measured, where its reduction is plain."""
    metrics, bounds = config.env.metrics, bounds_of(config.require)
    for bound in bounds:
        name = bound.metric
        if any(each.metric == name and not each.is_kept(bound.limit) for each in bounds):
            raise InputError(f"require.{name}: its min is above its max")
        if name not in metrics:
            metrics[name] = reduction_for(bound, list(metrics))
        if name == "movement" and metrics[name] == BUILT_IN:
            config.policy.past_actions = True


def reduction_for(bound: Bound, known: list[str]) -> str:
    name = bound.metric
    if name in BUILT_IN_METRICS:
        return BUILT_IN
    if name in SUCCESS_KEYS:
        return "last"
    if (bound.side, bound.limit) == ("max", 0):
        return "max"  # never, at any step
    hint = did_you_mean(nearest(name, [*known, *BUILT_IN_METRICS]))
    raise InputError(
        f"require: there is no metric '{name}'.{hint} For a key of info, say how an episode "
        f"reduces it: env.metrics.{name}=sum, mean, max or last."
    )
