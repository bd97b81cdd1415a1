"""What `evaluate` reports: as data for `--json`, and as text."""

import dataclasses
import statistics
from collections.abc import Sequence
from typing import Any

from ddpg_lightning.envs.metrics import mean_of_given
from ddpg_lightning.evaluation.comparison import paired, unpaired
from ddpg_lightning.evaluation.score import Score, spread
from ddpg_lightning.text import count_of, one_line

Scores = dict[str, Any]


def scores_of(
    env_id: str, seed: int, ours: Score, baseline: str | None, theirs: Score | None
) -> Scores:
    scores = {"env": env_id, "seed": seed, "seeds_repeat": ours.repeats, **figures_of(ours)}
    if theirs:
        is_paired = ours.repeats and ours.episodes == theirs.episodes
        scores["baseline"] = other = {"name": baseline, "paired": is_paired, **figures_of(theirs)}
        other |= comparison_of(ours.returns, theirs.returns, is_paired)
        for name, metric in other["metrics"].items():
            gap = comparison_of(scores["metrics"][name]["values"], metric["values"], is_paired)
            metric |= {key: gap.get(key) for key in ("difference", "interval")}
    return scores


def figures_of(played: Score) -> Scores:
    returns = played.returns
    values = {name: [each[name] for each in played.metrics] for name in played.metrics[0]}
    return {
        "mean": statistics.fmean(returns),
        "std": spread(returns),
        "min": min(returns),
        "max": max(returns),
        "returns": returns,
        "lengths": played.lengths,
        "cut_short": played.cut_short,
        "metrics": {
            name: {"mean": mean_of_given(each), "values": each} for name, each in values.items()
        },
    }


def comparison_of(
    ours: Sequence[float | None], theirs: Sequence[float | None], is_paired: bool
) -> Scores:
    comparison = (paired if is_paired else unpaired)(ours, theirs)
    return dataclasses.asdict(comparison) if comparison else {}


def scores_text(scores: Scores, overrides: Sequence[str]) -> str:
    returns, first = scores["returns"], scores["seed"]
    count, task = len(returns), " ".join([scores["env"], *overrides])
    if count == 1:
        lines = [f"{task}, one episode, seed {first}: return {returns[0]:.5g}"]
    else:
        error = scores["std"] / count**0.5
        lines = [
            f"{task}, {count:,} episodes, seeds {first} to {first + count - 1}",
            f"  mean return    {scores['mean']:.5g} (standard error {error:.3g})",
            f"  spread (std)   {scores['std']:.3g}",
            f"  worst episode  {scores['min']:.5g} (seed {first + returns.index(scores['min'])})",
        ]
    if "baseline" in scores:
        lines += comparison_lines(scores)
    else:
        metrics = scores["metrics"].items()
        lines += [f"  {one_line(name):<13}  {number(each['mean'])}" for name, each in metrics]
    for who, each in ("agent", scores), ("baseline", scores.get("baseline")):
        if each and each["cut_short"]:
            lines.append(
                f"The {who}'s last episode had not ended after {each['lengths'][-1]:,} steps, so "
                "it was cut short, and no more were played. Set env.max_episode_steps."
            )
    if not scores["seeds_repeat"]:
        lines.append("A seed does not repeat its episode on this simulator.")
    return "\n".join(lines)


def comparison_lines(scores: Scores) -> list[str]:
    baseline = scores["baseline"]
    pairs = [("return", scores, baseline)]
    pairs += [(name, each, baseline["metrics"][name]) for name, each in scores["metrics"].items()]
    rows = [["", "agent", "baseline", "difference", "95% interval"]]
    for name, ours, theirs in pairs:
        interval = theirs["interval"] and "[{:+.4g}, {:+.4g}]".format(*theirs["interval"])
        figures = number(ours["mean"]), number(theirs["mean"]), number(theirs["difference"], "+.4g")
        rows.append([one_line(name), *figures, interval or "-"])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = [
        "  ".join(["", name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
        for name, *cells in rows
    ]
    heading = f"Against the baseline {one_line(baseline['name'])}"
    if not baseline["paired"]:
        return [f"{heading}, on episodes of its own", *table, conclusion(baseline["interval"])]
    ties = f", and tied {baseline['tied']:,}" if baseline["tied"] else ""
    won = f"It won {baseline['won']:,} of {count_of(len(scores['returns']), 'episode')}{ties}."
    return [f"{heading}, on the same seeds", *table, f"{conclusion(baseline['interval'])} {won}"]


def conclusion(interval: tuple[float, float] | None) -> str:
    if interval and interval[0] > 0:
        return "The agent is better than the baseline."
    if interval and interval[1] < 0:
        return "The agent is WORSE than the baseline."
    return "These episodes do not tell the agent and the baseline apart."


def number(value: float | None, form: str = ".5g") -> str:
    return "-" if value is None else format(value, form)
