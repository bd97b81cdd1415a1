"""The worst episodes, played again step by step, by the agent and by the baseline."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ddpg_lightning.audit.playing import AGENT, BASELINE, AuditBudget, Case, PlayedCase
from ddpg_lightning.audit.search import Found, Space, worst_first
from ddpg_lightning.config.bounds import Bound
from ddpg_lightning.evaluation.score import Score
from ddpg_lightning.evaluation.trace import names_of

MOST_INPUTS, MOST_ACTIONS, MOST_POINTS = 5, 4, 1200


class TraceColumns(NamedTuple):
    names: list[str]
    of_metrics: dict[str, str]  # the column of each bounded metric


def worst_episodes(
    found: Sequence[Found], bounds: Sequence[Bound], theirs: Score | None
) -> list[tuple[list[str], Found]]:
    """Returns the worst episodes, each with its criteria. Those outside a bound come first."""
    chosen = [(bound.name, worst_first(found, bound)[0], bound) for bound in bounds]
    chosen = [each for each in chosen if each[1].value(each[2]) is not None]
    chosen.sort(key=lambda each: bool(each[2].slack(each[1].value(each[2])) >= 0))
    named = [*(each[:2] for each in chosen), ("return", worst_first(found, None)[0])]
    if theirs:
        leads = {
            seed: found[seed].score.mean - total
            for seed, total in zip(theirs.seeds, theirs.returns, strict=True)
            if found[seed].score.returns
        }
        if min(leads.values(), default=0) < 0:
            named.append(("lead", found[min(leads, key=leads.__getitem__)]))
    distinct = {id(each): each for _, each in named}.values()
    return [([name for name, other in named if other is each], each) for each in distinct]


def traced(
    budget: AuditBudget,
    space: Space,
    worst: tuple[list[str], Found],
    columns: Callable[[PlayedCase], TraceColumns],
    replay: Callable[..., str],
) -> dict[str, Any]:
    """Replays an episode for its traces. With no steps left, it gives only figures and command."""
    worst_by, ((_, seed, condition, _), score) = worst
    players = budget.compared if budget.affords() >= len(budget.compared) else []
    cases = [Case(who, seed, condition, is_traced=True) for who in players]
    again = {c.who: each for c, each in zip(cases, budget.play(cases), strict=True) if each.rows}
    scores = {who: each.score for who, each in again.items()} | {AGENT: score}
    point = space.point_of(worst[1].case)
    ours = again.get(AGENT)
    names, of_metrics = columns(ours) if ours else TraceColumns([], {})
    return {
        "worst_by": worst_by,
        "seed": seed,
        "values": {".".join(key): point[key] for key in space.ranges},
        "command": replay(condition, f"--seed={seed}", "--episodes=1", "--trace=episode.png"),
        "repeats": ours and math.isclose(ours.score.mean, score.mean, rel_tol=1e-6),
        **{
            who: {"return": scores[who].mean, "metrics": scores[who].metrics[0]}
            for who in (AGENT, BASELINE)
            if who in scores
        },
        "metric_columns": of_metrics,
        "traces": {who: trace_of(each, names) for who, each in again.items() if ours},
    }


def shown_columns(
    played: PlayedCase, inputs: Sequence[str], wanted: Mapping[str, str], metrics: Sequence[str]
) -> TraceColumns:
    """Chooses the columns to plot.

    `inputs` has the most influential first. A name may recur in another part of a row.
    """
    names = names_of(played.rows[0])
    pairs = zip((name for name, _ in played.rows[0]), names, strict=True)
    observed, actions, reward, figures = (dict(islice(pairs, each)) for each in played.widths)
    ranked = dict.fromkeys([*wanted, *inputs, *observed])
    measured = [name for name in ranked if name in observed and name not in wanted.values()]
    goals = [wanted[name] for name in measured[:MOST_INPUTS] if name in wanted]
    of_metrics = {name: figures[name] for name in metrics if name in figures}
    chosen = {observed.get(name) for name in (*measured[:MOST_INPUTS], *goals)}
    chosen |= {*islice(actions.values(), MOST_ACTIONS), *reward.values(), *of_metrics.values()}
    return TraceColumns([name for name in names if name in chosen], of_metrics)


def trace_of(played: PlayedCase, chosen: Sequence[str]) -> dict[str, Any]:
    """Each column's steps and values. A long episode keeps the extremes of each short stretch."""
    names, trace = names_of(played.rows[0]), {}
    for name in filter(names.__contains__, chosen):
        index = names.index(name)
        values = np.array([row[index][1] for row in played.rows], float)
        steps = np.flatnonzero(~np.isnan(values))
        if len(steps) > MOST_POINTS:
            parts = np.array_split(steps, MOST_POINTS // 2)
            steps = np.unique([[p[values[p].argmin()], p[values[p].argmax()]] for p in parts])
        trace[name] = {"steps": steps.tolist(), "values": rounded(values[steps])}
    return trace


def rounded(numbers: np.ndarray) -> list[float | None]:
    return [None if math.isnan(each) else float(f"{each:.7g}") for each in numbers.tolist()]
