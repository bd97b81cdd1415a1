"""The docs' tables of the experiments in claims.py, made from benchmarks/results."""

import json
from collections.abc import Sequence

import numpy as np
from experiments import (
    ablation,
    article,
    hardcore,
    paper,
    plants,
    starts,
)
from experiments.rows import Row, read_rows
from experiments.tasks import RESULTS, TASKS
from publishing.markdown import figure, table
from publishing.suite_tables import is_solved, median

from ddpg_lightning.studies.report.statistics import sudden_drops

RESAMPLES = 5000


def runs_of(rows: Sequence[Row], **wanted: str) -> list[Row]:
    matching = [row for row in rows if wanted.items() <= row.items()]
    return sorted(matching, key=lambda row: int(row["seed"]))


def ratio_with_interval(ours: list[list[float]], theirs: list[list[float]]) -> str:
    """Of geometric means, a list for each task. The bootstrap resamples seeds within a task."""
    rng = np.random.default_rng(0)
    value, resampled = 0.0, np.zeros(RESAMPLES)
    for sign, tasks in [(1 / len(ours), ours), (-1 / len(ours), theirs)]:
        for logs in map(np.log, tasks):
            value += sign * logs.mean()
            resampled += sign * rng.choice(logs, (RESAMPLES, len(logs))).mean(axis=1)
    low, high = np.exp(np.percentile(resampled, [2.5, 97.5]))
    text = f"{np.exp(value):.2f} [{low:.2f}, {high:.2f}]"
    return text if low <= 1 <= high else f"**{text}**"


def ablation_table() -> str:
    rows = read_rows(RESULTS / "ablation.csv")

    def episodes(variant: str, configs: list[str]) -> list[list[float]]:
        tasks = (runs_of(rows, variant=variant, config=config) for config in configs)
        return [[float(run["episodes"]) for run in runs] for runs in tasks]

    lines = []
    for variant in ablation.VARIANTS:
        if not (runs := runs_of(rows, variant=variant)):
            continue
        tasks = {config: runs_of(runs, config=config) for config in ablation.SMALL}
        small, solved, ratio = [run for each in tasks.values() for run in each], "", ""
        if configs := [config for config in tasks if tasks[config]]:
            solved = f"{sum(map(is_solved, small))} of {len(small)}"
        if configs and variant != "robust":
            ratio = ratio_with_interval(episodes(variant, configs), episodes("robust", configs))
        medians = [median(each, "episodes") if each else "" for each in tasks.values()]
        scores = " / ".join(whole(float(run["score"])) for run in runs_of(runs, config=""))
        lines.append([variant, solved, ratio, *medians, scores])
    header = ["variant", "solved", "episodes against `robust` [95%]"]
    names = (name for name, _ in ablation.SMALL.values())
    return table([*header, *names, "walker-run, by seed"], lines)


def article_table() -> str:
    rows, lines = read_rows(RESULTS / "article.csv"), []
    for env in article.SEEDS:
        for preset in article.PRESETS:
            if runs := runs_of(rows, variant=preset, env=env):
                episodes = [run["episodes"] if is_solved(run) else "–" for run in runs]
                best = ", ".join(f"{float(run['best_return']):.0f}" for run in runs)
                task = f"{env} ({TASKS[env].article_episodes})"
                lines.append(
                    [task, f"`{preset}`", ", ".join(episodes), median(runs, "episodes"), best]
                )
    header = ["task (the article's episodes)", "preset", "episodes to solve, by seed", "median"]
    return table([*header, "best evaluation, by seed"], lines)


def intel_table() -> str:
    rows = read_rows(RESULTS / "article.csv")
    lines = [
        [
            *(run["env"], run["seed"], "yes" if is_solved(run) else "no", run["episodes"]),
            *(f"{int(run['steps']):,}", f"{float(run['best_return']):.0f}"),
        ]
        for env in article.INTEL_EPISODES
        for run in runs_of(rows, variant="intel_ac", env=env)
    ]
    return table(["task", "seed", "solved", "episodes", "steps", "best evaluation"], lines)


def other_table() -> str:
    rows, lines = read_rows(RESULTS / "other.csv"), []
    for env, variant in sorted({(row["env"], row["variant"]) for row in rows}):
        runs = runs_of(rows, env=env, variant=variant)
        episodes = [run["episodes"] if is_solved(run) else "**unsolved**" for run in runs]
        best = ", ".join(f"{float(run['best_return']):,g}" for run in runs)
        lines.append([env, "its own" if variant == env else variant, ", ".join(episodes), best])
    return table(["task", "units", "episodes to solve, by seed", "best evaluation"], lines)


def whole(score: float | None) -> str:
    return "" if score is None else f"{score:,.0f}"


def slow_table() -> str:
    runs = sorted(read_rows(RESULTS / "slow.csv"), key=lambda run: int(run["variant"]))
    lines = [
        [
            run["variant"],
            *(whole(float(run[name])) for name in ("steps", "eval_steps", "seconds")),
            figure(float(runs[0]["seconds"]) / float(run["seconds"])),
        ]
        for run in runs
    ]
    return table(["workers", "steps", "eval steps", "seconds", "speed"], lines)


def workers_table() -> str:
    rows, lines = read_rows(RESULTS / "workers.csv"), []
    for env in dict.fromkeys(row["env"] for row in rows):
        alone = runs_of(rows, env=env, variant="0")
        several = [run for run in runs_of(rows, env=env) if run not in alone]
        steps = [[[float(run["steps"]) for run in runs]] for runs in (several, alone)]
        for runs, count in (alone, "0"), (several, several[0]["variant"]):
            episodes = " ".join(
                run["episodes"] if is_solved(run) else "**unsolved**" for run in runs
            )
            ratio = ratio_with_interval(*steps) if runs is several else ""
            lines.append([env, count, episodes, median(runs, "steps", ",.0f"), ratio])
    header = ["task", "workers", "episodes to solve, by seed", "median steps"]
    return table([*header, "steps against no workers [95%]"], lines)


def plants_table() -> str:
    rows, lines = read_rows(RESULTS / "plants.csv"), []
    for name, plant in plants.PLANTS.items():
        runs = runs_of(rows, variant=name)
        for index, condition in enumerate(plant.conditions):
            label = ", ".join(filter(None, [name, condition]))
            figures = [("return", "", index)] + [
                (metric, "_metrics", index * len(plant.metrics) + place)
                for place, metric in enumerate(plant.metrics)
            ]
            for figure_name, suffix, place in figures:
                ours, theirs = (
                    [run[who + suffix].split()[place] for run in runs]
                    for who in ("agent", "baseline")
                )
                lines.append(["" if suffix else label, figure_name, theirs[0], ", ".join(ours)])
        for place, margin in enumerate(plants.MARGINS.values() if plant.has_margins else ()):
            ours, theirs = (
                [run[f"{who}_margins"].split()[place] for run in runs]
                for who in ("agent", "baseline")
            )
            lines.append(["", margin, theirs[0], ", ".join(ours)])
    return table(["plant", "figure", "baseline", "agent, by seed"], lines)


def starts_table() -> str:
    rows, lines = read_rows(RESULTS / "starts.csv"), []
    for name in starts.STARTS:
        runs = [json.loads(run["figures"]) for run in runs_of(rows, variant=name)]
        for index, figure_name in enumerate(runs[0] if runs else []):
            cells = [list(run.values())[index] for run in runs] + ["not run"] * (
                len(starts.SEEDS) - len(runs)
            )
            lines.append(["" if index else name, figure_name, *cells])
    return table(["run", "figure", *(f"seed {seed}" for seed in starts.SEEDS)], lines)


def hardcore_table() -> str:
    rows, lines = read_rows(RESULTS / "hardcore.csv"), []
    for variant, label in hardcore.LABELS.items():
        for run in runs_of(rows, variant=variant):
            spent = f"{int(run['steps']):,}", f"{float(run['seconds']) / 60:.0f}"
            score = f"{float(run['further_mean']):.0f}"
            lines.append([f"`{label}`", run["seed"], *spent, score])
    return table(["", "seed", "steps", "minutes", "best policy, on 100 further seeds"], lines)


def curves_of(runs: Sequence[Row], name: str) -> np.ndarray:
    """[seeds, points], cut to the shortest."""
    curves = [np.array(run[name].split(), float) for run in runs]
    return np.array([curve[: min(map(len, curves))] for curve in curves])


def paper_table() -> str:
    rows, lines = read_rows(RESULTS / "paper.csv"), []
    for config, good in paper.GOOD_RETURNS.items():
        for variant in *paper.VARIANTS, *paper.WHITE_NOISES:
            if not (runs := runs_of(rows, variant=variant, config=config)):
                continue
            returns, errors = curves_of(runs, "returns"), curves_of(runs, "td_errors")
            reached = [
                f"{(np.argmax(curve >= good) + 1) * paper.EVERY_STEPS / 1000:g}"
                if max(curve) >= good
                else "–"
                for curve in returns
            ]
            finals = returns[:, -paper.FINAL_POINTS :].mean(axis=1)
            lines.append(
                [
                    *(runs[0]["env"], variant),
                    ", ".join(f"{final:z.0f}" for final in finals),
                    str(sum(map(sudden_drops, returns))),
                    f"{np.median(errors[:, -paper.FINAL_POINTS :].mean(axis=1)):.2g}",
                    ", ".join(reached),
                ]
            )
    header = ["task", "variant", "final return, by seed", "sudden drops", "final TD error², median"]
    return table([*header, "thousands of steps to a good return, by seed"], lines)
