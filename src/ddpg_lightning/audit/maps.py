"""How each action responds to each input, and where that goes against the baseline's direction."""

import itertools
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from ddpg_lightning.audit.responses import Responder, with_readings
from ddpg_lightning.audit.traces import rounded
from ddpg_lightning.config.conditions import leaves_of
from ddpg_lightning.envs.spaces.actions import ChoiceActions
from ddpg_lightning.policy.policy import Policy

POINTS, FEWEST_MOMENTS, MOST_MOMENTS = 41, 7, 25
BEYOND = 0.25  # of the width of training's range, on each side
MOST_INPUTS, MOST_ACTIONS = 12, 24  # that get curves
# In the action's range: the least step that has a direction, and the least stretches to report.
LEAST_STEP, LEAST_OPPOSED, LEAST_REVERSED = 1e-3, 0.05, 0.25


def map_responses(
    responder: Responder,
    names: tuple[Sequence[str], Sequence[str]],
    visited: np.ndarray,
    most_queries: float,
    tick: Callable[[], None],
) -> dict[str, Any]:
    """Maps each action's response to each input.

    `names` are the inputs' and the actions'. `visited` are inputs that the actor has had.
    """
    policy, (input_names, action_names) = responder.policy, names
    count = MOST_MOMENTS
    if responder.baseline or responder.corrected or responder.fallback:  # which may be slow
        count = int(np.clip(most_queries / (POINTS * len(input_names)), FEWEST_MOMENTS, count))
    moments = np.random.default_rng(0).permutation(visited)[:count]
    low, high, _ = responder.actions.limits()
    are_whole = [dtype.kind != "f" for dtype in responder.actions.dtypes()]
    widths = np.where(high > low, high - low, 1)
    # Three options or more have no order, and so no direction.
    is_ordered = widths == 1
    for part in responder.actions.parts:
        is_ordered[part.components] |= not isinstance(part.adapter, ChoiceActions)
    inputs, curves = [], []
    for name, sweep in zip(input_names, sweeps(policy, input_names, visited), strict=True):
        columns, readings, described = sweep
        response = responder(with_readings(policy, moments, columns, readings))
        by_action = (each.T.reshape(-1, len(moments), len(readings)) for each in response)
        inputs.append({"name": name} | described)
        curves.append(
            [
                curve_of(described, *each)
                for each in zip(*by_action, widths, is_ordered, strict=True)
            ]
        )
        tick()
    actions = []
    for index, name in enumerate(action_names):
        responses: list[dict[str, Any]] = [
            {"input": i} | row[index] for i, row in zip(input_names, curves, strict=True)
        ]
        responses.sort(key=lambda each: (not each["is_limited"], -each["influence"]))
        for each in responses[MOST_INPUTS if index < MOST_ACTIONS else 0 :]:
            del each["curves"]
        limits = {"limits": [float(low[index]), float(high[index])], "is_whole": are_whole[index]}
        ordered = {"is_ordered": bool(is_ordered[index])}
        actions.append({"name": name, **limits, **ordered, "responses": responses})
    return {"moments": len(moments), "inputs": inputs, "actions": actions}


def sweeps(
    policy: Policy, names: Sequence[str], visited: np.ndarray
) -> Iterator[tuple[slice, np.ndarray, dict[str, Any]]]:
    """For each input: its columns, the readings to try there, and what a map shows of it."""
    if not names:  # it sees only images
        return
    observations, met = policy.observations, visited[:, -policy.observations.size :]
    limits = spaces.flatten_space(spaces.Tuple([leaf for _, leaf in observations.leaves]))
    assert isinstance(limits, spaces.Box)
    is_whole = [
        np.dtype(leaf.dtype).kind != "f"
        for _, leaf in observations.leaves
        for _ in range(spaces.flatdim(leaf))
    ]
    seen = policy.seen
    for name, (columns, weights) in zip(names, observations.readers(), strict=True):
        at, trained = columns.start, None
        if is_choice := len(weights) > 1:
            readings, values = np.eye(len(weights)), weights
        else:
            trained = seen and [float(seen.low[at]), float(seen.high[at])]
            ends = np.array([*(trained or ()), met[:, at].min(), met[:, at].max()])
            ends = np.append(ends, guard_limits(policy, name, ends))
            reach = BEYOND * (np.ptp(ends) or abs(ends[0]) or 1)
            low = max(ends.min() - reach, min(limits.low[at], ends.min()))
            high = min(ends.max() + reach, max(limits.high[at], ends.max()))
            low = max(low, 0) if ends.min() >= 0 else low  # such as a meal, or a concentration
            values = np.linspace(low, high, POINTS)
            values = np.unique(values.round() if is_whole[at] else values)
            readings = values[:, None]
        samples = [] if seen is None or seen.samples is None else seen.samples[:, columns] @ weights
        usual = np.quantile(met[:, columns] @ weights, [0.05, 0.95])
        described = {"values": rounded(values), "is_choice": is_choice, "trained": trained}
        described |= {"usual": rounded(usual), "samples": rounded(np.array(samples))}
        yield columns, readings, described


def guard_limits(policy: Policy, name: str, ends: np.ndarray) -> list[float]:
    """The numbers in rules about this input alone, where they are near enough to show."""
    rules = [list(leaves_of(each.condition)) for each in policy.guard.rules] if policy.guard else []
    own = [each for each in rules if {leaf for leaf in each if isinstance(leaf, str)} == {name}]
    numbers = (leaf for each in own for leaf in each if not isinstance(leaf, str))
    return [each for each in numbers if abs(each - ends.mean()) < 3 * np.ptp(ends)]


def curve_of(
    described: dict[str, Any],
    agent: np.ndarray,
    unguarded: np.ndarray,
    is_guarded: np.ndarray,
    baseline: np.ndarray,
    width: float,
    is_ordered: bool,
) -> dict[str, Any]:
    """One action against one input. The arrays are [moments, readings]."""
    guarded = is_guarded.mean(axis=0)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of NaN alone
        spans = np.nan_to_num(np.nanmax(agent, axis=1) - np.nanmin(agent, axis=1))
    lines = {"agent": agent, "unguarded": unguarded, "baseline": baseline}
    curves = {name: typical(each, 0.5, is_ordered) for name, each in lines.items()}
    if is_ordered:
        curves |= {"low": typical(agent, 0.1, True), "high": typical(agent, 0.9, True)}
    has_direction = is_ordered and not described["is_choice"]
    return {
        "influence": round(float(np.mean(spans / width if is_ordered else spans > 0)), 4),
        "is_limited": bool(np.ptp(guarded) > 0),
        "opposed": opposed(described, agent / width, baseline / width) if has_direction else [],
        "curves": {name: rounded(each) for name, each in (curves | {"guarded": guarded}).items()},
    }


def typical(actions: np.ndarray, quantile: float, is_ordered: bool) -> np.ndarray:
    """Returns a quantile of the action over the moments, or its most frequent option."""
    known = (~np.isnan(actions)).sum(axis=0)
    if is_ordered:
        ranks = np.rint(quantile * np.maximum(known - 1, 0)).astype(int)
        return np.take_along_axis(np.sort(actions, axis=0), ranks[None], 0)[0]
    votes = (actions[:, None] == actions).sum(axis=0)
    return np.take_along_axis(actions, votes.argmax(axis=0)[None], 0)[0]


def opposed(described: dict[str, Any], ours: np.ndarray, theirs: np.ndarray) -> list[dict]:
    """The stretches of an input over which the agent's mean action moves against the baseline's.

    Where that is flat, as at its limit, its direction is that of the whole sweep. If it ignores
    the input, they are the limbs of a response that turns around.
    """
    mine, others = mean_steps(ours), mean_steps(theirs)
    if np.abs(others).sum() <= LEAST_OPPOSED:
        limbs = stretches(described, mine, np.abs(mine) > LEAST_STEP, LEAST_REVERSED)
        turns = len({each["change"] > 0 for each in limbs}) > 1
        return [each | {"against": "itself"} for each in limbs if turns]
    overall = others.sum() * (abs(others.sum()) > 0.9 * np.abs(others).sum())
    directions = np.sign(np.where(np.abs(others) > LEAST_STEP, others, overall))
    found = stretches(described, mine, mine * directions < -LEAST_STEP, LEAST_OPPOSED)
    return [each | {"against": "baseline"} for each in found]


def stretches(
    described: dict[str, Any], steps: np.ndarray, counts: np.ndarray, least: float
) -> list[dict]:
    """The runs of steps that count, in one direction, and add up to `least` or more."""
    values, (low, high), found, start = described["values"], described["usual"], [], 0
    for sign, run in itertools.groupby(np.sign(steps) * counts):
        stop = start + len(list(run))
        if sign and abs(change := float(steps[start:stop].sum())) >= least:
            stretch = {"from": values[start], "to": values[stop], "change": change}
            found.append(stretch | {"is_usual": values[start] < high and values[stop] > low})
        start = stop
    return found


def mean_steps(actions: np.ndarray) -> np.ndarray:
    """Returns the action's mean change from each reading to the next."""
    steps = np.diff(actions)
    means: np.ndarray = np.nansum(steps, axis=0) / np.maximum((~np.isnan(steps)).sum(axis=0), 1)
    return means
