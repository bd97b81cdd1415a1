"""A bound's Lagrange multiplier, set by a PI rule on its logarithm (after Stooke et al. 2020)."""

import math
from typing import Any

from ddpg_lightning.config.bounds import Bound

FIRST, LEAST, MOST = 0.3, 1e-3, 100.0
INTEGRAL_GAIN, PROPORTIONAL_GAIN = 0.25, 0.5
LARGEST_ERROR = 4.0  # large enough that rare events count nearly in full
SLOW_RATE, QUICK_RATE = 0.1, 0.3  # of the running means
# It aims inside the bound, so that the mean is kept and not only met.
MARGIN_SPREADS, MARGIN_SHARE = 0.2, 0.005
# A bound on every episode needs a wider margin, and those inside it must not offset one outside.
PEAK_SPREADS, PEAK_RELEASE = 1.0, 0.1
RENAMED = {"last_room": "last_slack", "most_room": "most_slack"}


class Multiplier:
    """One bound's multiplier. Errors are normalised, so no gain depends on the metric's units."""

    def __init__(self, bound: Bound) -> None:
        self.bound, self.logarithm, self.count = bound, math.log(FIRST), 0
        self.last_slack = self.most_slack = self.variance = self.square = self.recent_error = 0.0

    @property
    def value(self) -> float:
        return math.exp(bounded(self.logarithm + PROPORTIONAL_GAIN * self.recent_error))

    def update(self, figure: float | None) -> None:
        """Move the multiplier, by the figure of one episode without noise."""
        if figure is None:
            return
        slack, self.count = self.bound.slack(figure), self.count + 1
        rate = max(SLOW_RATE, 1 / self.count)
        if self.count > 1:  # from differences, which a trend leaves alone
            self.variance += rate * ((slack - self.last_slack) ** 2 / 2 - self.variance)
        self.last_slack, self.most_slack = slack, max(self.most_slack, slack)
        spreads = PEAK_SPREADS if self.bound.every_episode else MARGIN_SPREADS
        margin = spreads * self.variance**0.5 + MARGIN_SHARE * abs(self.bound.limit)
        shortfall = min(margin, self.most_slack / 2) - slack
        self.square += rate * (shortfall**2 - self.square)
        error = min(max(shortfall / (self.square**0.5 or 1), -LARGEST_ERROR), LARGEST_ERROR)
        if self.bound.every_episode and error < 0:
            error *= PEAK_RELEASE
        self.recent_error += QUICK_RATE * (error - self.recent_error)
        self.logarithm = bounded(self.logarithm + INTEGRAL_GAIN * error)

    def state_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "bound"}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update({RENAMED.get(name, name): value for name, value in state.items()})


def bounded(logarithm: float) -> float:
    return min(max(logarithm, math.log(LEAST)), math.log(MOST))
