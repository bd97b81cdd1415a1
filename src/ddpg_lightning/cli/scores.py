"""The figures of `evaluate`, as text."""

from collections.abc import Sequence

from ddpg_lightning.audit.scores import Scores
from ddpg_lightning.config.bounds import bound_text
from ddpg_lightning.plant.scoring import model_lines
from ddpg_lightning.text import (
    by_percent,
    count_of,
    one_line,
    readable,
    signed_interval,
    table_lines,
)

FAILURES_SHOWN, COMPONENTS_SHOWN = 10, 5


def scores_text(scores: Scores, overrides: Sequence[str]) -> str:
    returns, seeds, first = scores["returns"], scores["seeds"], scores["seed"]
    last = max(seeds[-1:] + [each["seed"] for each in scores["failed"]])
    count, task = len(returns), " ".join([scores["env"], *overrides])
    if count == 1:
        lines = [f"{task}, one episode, seed {seeds[0]}: return {readable(returns[0])}"]
    else:
        error, worst = scores["std"] / count**0.5, seeds[returns.index(scores["min"])]
        lines = [
            f"{task}, {count:,} episodes, seeds {first} to {last}",
            f"  mean return    {readable(scores['mean'])} (standard error {readable(error, 3)})",
            f"  spread (std)   {readable(scores['std'], 3)}",
            f"  worst episode  {readable(scores['min'])} (seed {worst})",
        ]
    if "baseline" in scores:
        lines += comparison_lines(scores)
    else:
        metrics = [(one_line(name), each["mean"]) for name, each in scores["metrics"].items()]
        width = max([len("worst episode"), *(len(name) for name, _ in metrics)])
        lines += [f"  {name:<{width}}  {number(mean)}" for name, mean in metrics]
    lines += model_lines(scores["model"]) if "model" in scores else []
    lines += verdict_lines(scores) + unfamiliar_lines(scores)
    for who, each in ("agent", scores), ("baseline", scores.get("baseline")):
        lines += missing_lines(who, each) if each else []
        if each and each["cut_short"]:
            lines.append(
                f"The {who}'s last episode had not ended after {each['lengths'][-1]:,} steps, so "
                "it was cut short, and no more were played. Set env.max_episode_steps."
            )
        if each and (failed := each["failed"]):
            tried = count_of(len(failed) + len(each["returns"]), "episode")
            lines.append(f"FAILED, and left out above: {len(failed):,} of the {who}'s {tried}.")
            lines += [f"  {one_line(failure['error'])}" for failure in failed[:FAILURES_SHOWN]]
    if scores["deterministic"]:
        lines.append("These seeds all gave the same return, as env.deterministic says.")
    if not scores["seeds_repeat"]:
        lines.append("A seed does not repeat its episode on this simulator.")
    return "\n".join(lines)


def missing_lines(who: str, figures: Scores) -> list[str]:
    played = count_of(len(figures["returns"]), "episode")
    return [
        f"{one_line(name)} had no value in {each['missing']:,} of the {who}'s {played}."
        for name, each in figures["metrics"].items()
        if each["missing"]
    ]


def verdict_lines(scores: Scores) -> list[str]:
    return [
        f"It {'keeps' if each['kept'] else 'BREAKS'} the bound {bound_text(each)}."
        for each in scores["require"]
    ]


def unfamiliar_lines(scores: Scores) -> list[str]:
    lines = []
    if any(steps := scores["unfamiliar_steps"] or ()):
        share, met = sum(steps) / sum(scores["lengths"]), count_of(sum(map(bool, steps)), "episode")
        lines.append(f"The observation was unfamiliar at {share:.2%} of steps, in {met}.")
    if outside := scores["unfamiliar"]:
        more = f", in {len(outside):,} components" if len(outside) > COMPONENTS_SHOWN else ""
        lines.append(f"Observations left the range seen in training{more}:")
    for each in outside[:COMPONENTS_SHOWN]:
        count = count_of(each["episodes"], "episode")
        met, trained = (
            " to ".join(readable(x, 6) for x in each[key]) for key in ("met", "trained")
        )
        lines.append(f"  {one_line(each['name'])}: {met}, against {trained}, in {count}")
    return lines


def baseline_cells(figure: Scores) -> list[str]:
    """Returns the baseline's mean, the difference, and that difference's interval."""
    interval = signed_interval(figure["interval"]) if figure["interval"] else "-"
    difference = number(figure["difference"], 4, "+")
    return [number(figure["mean"]), difference, interval]


def comparison_lines(scores: Scores) -> list[str]:
    baseline = scores["baseline"]
    pairs = [("return", scores, baseline)]
    pairs += [(name, each, baseline["metrics"][name]) for name, each in scores["metrics"].items()]
    rows = [["", "agent", "baseline", "difference", "95% interval"]]
    for name, ours, theirs in pairs:
        rows.append([one_line(name), number(ours["mean"]), *baseline_cells(theirs)])
    table = table_lines(rows)
    heading = f"Against the baseline {one_line(baseline['name'])}"
    if unshared := one_line(", ".join(baseline["unshared_wrappers"])):
        reason = f"No verdict: the two do not share {unshared}, which may change the reward."
        return [heading, *table, reason]
    if not baseline["paired"]:
        return [f"{heading}, on episodes of its own", *table, conclusion(scores)]
    ties = f", and tied {baseline['tied']:,}" if baseline["tied"] else ""
    count = sum(baseline[each] or 0 for each in ("won", "lost", "tied"))
    won = f"It won {baseline['won'] or 0:,} of {count_of(count, 'episode')}{ties}."
    return [f"{heading}, on the same seeds", *table, f"{conclusion(scores)} {won}"]


def conclusion(scores: Scores) -> str:
    baseline = scores["baseline"]
    interval, by = baseline["interval"], by_percent(baseline["difference"] or 0, baseline["mean"])
    if interval and interval[0] > 0:
        if not all(each["kept"] for each in scores["require"]):
            return f"The agent has the higher return{by}, but outside its bounds."
        return f"The agent is better than the baseline{by}."
    if interval and interval[1] < 0:
        return f"The agent is WORSE than the baseline{by}."
    return "These episodes do not tell the agent and the baseline apart."


def number(value: float | None, digits: int = 5, sign: str = "") -> str:
    return "-" if value is None else readable(value, digits, sign)
