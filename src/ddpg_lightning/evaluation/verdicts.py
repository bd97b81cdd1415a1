"""Whether some episodes keep a bound, with the evidence."""

import math
import statistics
from collections.abc import Sequence

from ddpg_lightning.config.bounds import FLAGS, Bound, Verdict
from ddpg_lightning.envs.metrics import mean_of_given
from ddpg_lightning.evaluation.comparison import share_interval, t_interval
from ddpg_lightning.evaluation.score import Score, spread


def verdict_on(bound: Bound, score: Score) -> Verdict:
    values = score.values(bound.metric)
    given = [value for value in values if value is not None]
    outside = sum(bound.slack(value) < 0 for value in given)
    worst = min(given, key=bound.slack, default=None)
    return bound.verdict(mean_of_given(values)) | {
        "kept": compliance(bound, values) == 0,
        "every_episode": bound.every_episode,
        "episodes": len(values),
        "missing": len(values) - len(given),
        "outside": outside,
        "outside_interval": share_interval(outside, len(given)),
        "worst": worst,
        "worst_seed": None if worst is None else score.seeds[values.index(worst)],
        "interval": mean_interval(given, bound.metric in FLAGS),
    }


def compliance(bound: Bound, values: Sequence[float | None]) -> float:
    """0 if the bound is kept, less its relative breach and the share of unmeasured episodes."""
    slacks = [bound.slack(value) for value in values if value is not None]
    if not slacks:
        return -1.0
    if bound.every_episode:
        slack = statistics.fmean(min(0, each) for each in slacks)
    else:  # the mean comes first, so that 19 of 20 meet a limit of 0.95 despite rounding
        slack = bound.slack(statistics.fmean(each for each in values if each is not None))
    return float(min(0, slack) / (abs(bound.limit) or 1) - (1 - len(slacks) / len(values)))


def mean_interval(values: Sequence[float], is_flag: bool) -> tuple[float, float] | None:
    """Returns a 95% interval: exact for flags, since Student's t fails on equal values."""
    if set(values) <= {0, 1}:
        is_flag |= set(values) == {0, 1}  # all 0 may be a flag or a quantity, so it gets neither
        return share_interval(round(sum(values)), len(values)) if is_flag else None
    error = spread(values) / math.sqrt(len(values))
    return t_interval(statistics.fmean(values), error, len(values) - 1)
