"""`evaluate --grid`: the scores under several conditions, worst first, as a table and a picture."""

from pathlib import Path

from ddpg_lightning.audit.scores import Scores
from ddpg_lightning.cli.scores import baseline_cells, number, verdict_lines
from ddpg_lightning.config.bounds import Verdict
from ddpg_lightning.config.forms import BUILT_IN_METRICS
from ddpg_lightning.evaluation.figures import COLOURS, png_figure
from ddpg_lightning.text import one_line, table_lines

MOST_DRAWN = 60


def worst_first(conditions: list[Scores]) -> list[Scores]:
    """Sorts by failures, then broken bounds, then the lead (or the return), worst first."""

    def rank(scores: Scores) -> tuple[bool, bool, float]:
        baseline = scores.get("baseline")
        rival = baseline["mean"] if baseline and not baseline["unshared_wrappers"] else 0
        return (
            not scores["failed"],
            all(each["kept"] for each in scores["require"]),
            scores["mean"] - rival,
        )

    return sorted(conditions, key=rank)


def label(scores: Scores) -> str:
    pairs = (
        f"{key.removeprefix('env.').removeprefix('kwargs.')}={value}"
        for key, value in scores["condition"].items()
    )
    return one_line(" ".join(pairs))


def metric_names(scores: Scores) -> list[str]:
    return list(dict.fromkeys([*(each["metric"] for each in scores["require"]), *BUILT_IN_METRICS]))


def remarks(scores: Scores) -> str:
    said = [f"BREAKS {each['metric']}" for each in scores["require"] if not each["kept"]]
    said += [
        f"{name} missing in {each['missing']:,}"
        for name, each in scores["metrics"].items()
        if each["missing"]
    ]
    said += ["rewards wrapped differently"] * bool(
        scores.get("baseline", {}).get("unshared_wrappers")
    )
    for who, each in ("", scores), ("baseline's ", scores.get("baseline")):
        said += [f"{who}{len(each['failed']):,} FAILED"] if each and each["failed"] else []
        said += [f"{who}cut short"] if each and each["cut_short"] else []
    said += [f"{each['name']} out of training's range" for each in scores["unfamiliar"][:1]]
    return one_line(", ".join(said))


def conditions_text(conditions: list[Scores]) -> str:
    first, names = conditions[0], metric_names(conditions[0])
    has_baseline = all("baseline" in scores for scores in conditions)
    compared = ["baseline", "difference", "95% interval"] * has_baseline
    rows = [["", "episodes", "return", *compared, *map(one_line, names)]]
    for scores in conditions:
        cells, sides = [f"{len(scores['returns']):,}", number(scores["mean"])], [scores]
        if has_baseline:
            sides.append(scores["baseline"])
            cells += baseline_cells(scores["baseline"])
        cells += [
            " / ".join(number(each["metrics"][name]["mean"], 4) for each in sides) for name in names
        ]
        rows.append([label(scores), *cells])
    notes = ["", *map(remarks, conditions)]
    lines = [
        f"{line}  {note}".rstrip() for line, note in zip(table_lines(rows), notes, strict=True)
    ]
    lines += [f"{label(scores)}: {line}" for scores in conditions for line in verdict_lines(scores)]
    pairs = ". Metrics are the agent's / the baseline's" * has_baseline
    return "\n".join([f"{first['env']}, from seed {first['seed']}, worst first{pairs}", *lines])


def plotted(figures: Scores, metric: str | None, verdicts: list[Verdict]) -> float | None:
    """The mean, or the worst episode's figure where a bound applies to every episode."""
    series = figures["metrics"][metric] if metric else figures
    for each in verdicts:
        if each["metric"] == metric and each["every_episode"]:
            given = [value for value in series["values"] if value is not None]
            return (max if each["side"] == "max" else min)(given, default=None)
    mean: float | None = series["mean"]
    return mean


def draw_conditions(conditions: list[Scores], path: Path) -> None:
    shown, names = conditions[:MOST_DRAWN], metric_names(conditions[0])
    with png_figure(path, 5 + 2.2 * len(names), 1.8 + 0.35 * len(shown)) as figure:
        panels = figure.subplots(
            1, 1 + len(names), sharey=True, width_ratios=[1.5, *[1] * len(names)]
        )
        for panel, name in zip(panels, [None, *names], strict=True):
            for who, marker in ("baseline", "s"), ("agent", "o"):
                sides = [each if who == "agent" else each.get("baseline") for each in shown]
                means = [each and plotted(each, name, shown[0]["require"]) for each in sides]
                if any(sides):
                    style = {"color": COLOURS[who], "markersize": 8 if who == "baseline" else 6}
                    panel.plot(means, range(len(shown)), marker, label=who, **style)
            panel.set_xlabel(name or "return")
            for bound in shown[0]["require"]:
                if bound["metric"] == name:
                    panel.axvline(bound["limit"], color="grey", linestyle="--", label="bound")
                    panel.set_xlabel(name + ", worst episode" * bound["every_episode"])
            panel.margins(x=0.1)
            panel.locator_params(axis="x", nbins=4)
        panels[0].set_yticks(range(len(shown)), list(map(label, shown)))
        panels[0].set_ylim(len(shown) - 0.5, -0.5)
        count = "worst first" if len(shown) == len(conditions) else f"the worst {len(shown)}"
        figure.suptitle(f"{shown[0]['env']}: means over episodes, {count}")
        keys = {line.get_label(): line for panel in panels for line in panel.lines}
        figure.legend(keys.values(), keys, loc="outside lower right", ncols=3, frameon=False)
