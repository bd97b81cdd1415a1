"""The article's rules (§3), which set five keys from S, the length of an untrained episode."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from ddpg_lightning.envs.probe import Probe

ADVISED_KEYS = (
    "gamma",
    "replay.capacity",
    "env.max_episode_steps",
    "noise.sigma",
    "target.smoothing",
)
WEIGHT_AFTER_S = 0.1
CAP_IN_EPISODES = 10
CAUTIOUS_NOISE, BOLD_NOISE = (0.4, 0.8), (0.1, 0.2)
# Between the length and the return of untrained episodes. Above it, lasting is what pays.
LASTING_CORRELATION = 0.5


class Advised(NamedTuple):
    value: float | None
    reason: str
    warning: str | None = None


def typical_length(lengths: Sequence[int]) -> int:
    """S: the mean, rounded to a power of two on the log scale."""
    return int(2 ** round(math.log2(statistics.fmean(lengths))))


def discount(length: float, weight: float = WEIGHT_AFTER_S) -> float:
    """γ = w^(1/S)."""
    return float(round(weight ** (1 / length), 6))


def ends_early(probe: Probe) -> bool:
    return 2 * probe.terminations > len(probe.lengths)


def skill_lengthens_episodes(probe: Probe) -> bool:
    varies = len(set(probe.lengths)) > 1 and len(set(probe.returns)) > 1
    return (
        ends_early(probe)
        and varies
        and statistics.correlation(probe.lengths, probe.returns) > LASTING_CORRELATION
    )


def advise(probe: Probe, batch_size: int, action_repeat: int = 1) -> dict[str, Advised]:
    """Returns each advised value, with its reason.

    γ and the replay count decisions, each of which lasts `action_repeat` steps.
    """
    length = typical_length(probe.lengths)
    decisions = math.ceil(length / action_repeat)
    name = "S" if action_repeat == 1 else f"S/{action_repeat}"
    sigma, smoothing = CAUTIOUS_NOISE if ends_early(probe) else BOLD_NOISE
    noise_reason = (
        "Most untrained episodes end early, so take the larger noise, for a cautious policy."
        if ends_early(probe)
        else "Most untrained episodes run their course, so take the smaller noise, for precision."
    )
    too_small = "Better policies play longer episodes, so this will soon hold only a few."
    advice = [
        advise_discount(probe, length, action_repeat),
        Advised(
            decisions * batch_size,
            f"{name} x the batch size of {batch_size}: about one episode for each row of a batch.",
            too_small if skill_lengthens_episodes(probe) else None,
        ),
        advise_cap(probe, length),
        Advised(sigma, noise_reason),
        Advised(smoothing, "Twice the exploration noise."),
    ]
    return dict(zip(ADVISED_KEYS, advice, strict=True))


def advise_discount(probe: Probe, length: int, repeat: int) -> Advised:
    half, hundredth = (discount(length / repeat, weight) for weight in (0.5, 0.01))
    reason = (
        f"{WEIGHT_AFTER_S}^({repeat}/S): a reward S steps ahead keeps a tenth of its weight. For a "
        f"half it is {half:.4f}, and for a hundredth {hundredth:.4f}."
    )
    warning = None
    if skill_lengthens_episodes(probe):
        trained = max(probe.time_limit or 0, CAP_IN_EPISODES * length)
        warning = (
            "Better policies play longer episodes, so this is too low. Take a value between it "
            f"and {discount(trained / repeat):.4f}, which suits {trained:,} steps."
        )
    elif not ends_early(probe):
        warning = (
            "Most untrained episodes run to the time limit, so S measures that limit, and not how "
            "long an action takes to pay."
        )
    return Advised(discount(length / repeat), reason, warning)


def advise_cap(probe: Probe, length: int) -> Advised:
    cap, limit = CAP_IN_EPISODES * length, probe.time_limit
    rule = f"{CAP_IN_EPISODES} x S = {cap:,}"
    if not ends_early(probe):
        warning = f"The rule, {rule}, does not fit: episodes that do not end would only get longer."
        return Advised(limit, "The time limit as it is.", warning)
    if limit is not None and cap < limit:
        warning = f"The rule, {rule}, does not fit: it would cut good episodes short."
        return Advised(limit, "The environment's own limit.", warning)
    warning = "Better policies play longer episodes, so a good one may need more."
    return Advised(
        cap,
        f"{rule}: room for a careful policy, and an end to one that only hovers.",
        warning if skill_lengthens_episodes(probe) else None,
    )
