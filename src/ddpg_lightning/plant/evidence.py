"""When a new policy may play real equipment, when it must stop, and when it has proved better."""

import dataclasses
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ddpg_lightning.config.bounds import Bound, Verdict
from ddpg_lightning.envs.metrics import reduction_of, values_of
from ddpg_lightning.evaluation.comparison import paired, unpaired
from ddpg_lightning.evaluation.players import Player
from ddpg_lightning.evaluation.score import Score, spread
from ddpg_lightning.evaluation.verdicts import compliance, verdict_on
from ddpg_lightning.plant.plant import Record
from ddpg_lightning.plant.scoring import is_ahead, play_members, separate_seeds

FEWEST_EPISODES, DEVIATIONS = 3, 2.0

Played = Sequence[dict[str, Any]]  # one policy's episodes on the equipment


def keeps_bounds(bounds: Sequence[Bound], new: Sequence[dict], old: Sequence[dict]) -> bool:
    """Whether these episodes' metrics keep each bound, or break it by no more than those."""
    return all(
        compliance(each, values_of(each.metric, new))
        >= compliance(each, values_of(each.metric, old))
        for each in bounds
    )


def predicted_gain(new: Player, old: Player, bounds: Sequence[Bound]) -> float:
    """The least over the held-out members, or 0 unless each of them is sure of a gain."""
    seeds, gains = separate_seeds(new), []
    for ours, theirs in zip(play_members(new, seeds), play_members(old, seeds), strict=True):
        is_better = is_ahead(paired(ours.returns, theirs.returns))
        is_better &= keeps_bounds(bounds, ours.metrics, theirs.metrics)
        gains.append(ours.mean - theirs.mean if is_better else 0.0)
    return min(gains)


def floor_of(rewards: Sequence[np.ndarray], gain: float) -> np.ndarray:
    """The running return below which a new policy is stopped, from the old one's episodes.

    It allows for chance, and for spending early what the model expects to be won back.
    """
    longest = max(map(len, rewards))
    running = np.array([np.pad(each, (0, longest - len(each))).cumsum() for each in rewards])
    floor: np.ndarray = running.min(axis=0) - max(
        DEVIATIONS * spread(running[:, -1].tolist()), gain
    )
    return floor


def bearing_on(bound: Bound, episodes: Played, metrics: Mapping[str, Any]) -> Played:
    """The whole episodes that measured it, and any cut short whose peak had already broken it."""
    name = bound.metric
    is_peak = bound.every_episode and reduction_of(name, metrics[name]) == bound.side

    def is_broken(value: float | None) -> bool:
        return is_peak and value is not None and bound.slack(value) < 0

    measured = (each for each in episodes if name in each["metrics"])
    return [each for each in measured if each["is_whole"] or is_broken(each["metrics"][name])]


def broken(bounds: Sequence[Bound], episodes: Played, metrics: Mapping[str, Any]) -> list[Verdict]:
    """The bounds that one policy's episodes on the equipment broke."""
    verdicts = []
    for bound in bounds:
        if shown := bearing_on(bound, episodes, metrics):
            seeds, figures = ([each[key] for each in shown] for key in ("seed", "metrics"))
            score = Score(seeds=seeds, metrics=figures, missing=[[] for _ in shown])
            verdicts.append(verdict_on(bound, score))
    return [each for each in verdicts if not each["kept"]]


def failing(
    new: Played, old: Played, floor: np.ndarray, bounds: Sequence[Bound], metrics: Mapping[str, Any]
) -> str | None:
    """Why a policy on trial must stop, if it must. Episodes that were cut short are among these."""
    if new[-1]["is_handed_over"] or (new[-1]["is_whole"] and new[-1]["return"] < floor[-1]):
        return "an episode fell well below the worst of the saved policy"
    for bound in bounds:
        shown = (bearing_on(bound, side, metrics) for side in (new, old))
        ours, theirs = ([each["metrics"] for each in side] for side in shown)
        if ours and not keeps_bounds([bound], ours, theirs or [{bound.metric: bound.limit}]):
            return "it broke a bound"
    if is_ahead(unpaired(returns_of(old), returns_of(new))):
        return "its returns are lower"
    return None


def is_proved(
    new: Played, old: Played, rival: Player, record: Record, places: Sequence[int]
) -> bool:
    """Whether real returns show a gain, alone or beside the model's replay of their conditions.

    `rival` is the old policy on the model, and `places` are the new one's episodes in the record.
    """
    ours, theirs = returns_of(new), returns_of(old)
    if len(ours) < FEWEST_EPISODES or statistics.fmean(ours) <= statistics.fmean(theirs):
        return False
    if is_ahead(unpaired(ours, theirs)):
        return True
    logs, replays = record.logs, []
    for place in places:
        limit = None if logs.terminated[place] else int(logs.lengths[place])
        options = {"start": int(logs.starts[place])}
        env = dataclasses.replace(rival.env, reset_options=options, max_episode_steps=limit)
        replays.append(
            [each.mean for each in play_members(dataclasses.replace(rival, env=env), [0])]
        )
    ours = np.add.reduceat(logs.rewards, logs.starts)[list(places)].tolist()
    return all(is_ahead(paired(ours, member)) for member in zip(*replays, strict=True))


def returns_of(episodes: Played) -> list[float]:
    """Returns the returns of the episodes that ran to their end."""
    return [each["return"] for each in episodes if each["is_whole"]]
