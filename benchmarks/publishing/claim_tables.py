"""The docs' tables of the experiments in claims.py, made from benchmarks/results."""

import json
import math
import statistics
from collections.abc import Sequence

import numpy as np
from experiments import (
    ablation,
    article,
    hardcore,
    paper,
    peer,
    plants,
    starts,
    wide_tasks,
    workers,
)
from experiments.rows import Row, read_rows
from experiments.tasks import RESULTS, TASKS
from publishing.markdown import figure, table
from publishing.suite_tables import is_solved, median, to_solve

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
        for preset in *article.PRESETS, article.WITH_AUTHORS_PARTS:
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


def wide_table() -> str:
    """A task that lacks a seed has no mean, and nor has a family that lacks a task."""
    path, lines = RESULTS / "wide.csv", []
    rows, means = read_rows(path) if path.exists() else [], {}
    for task, published in (wide_tasks.DMC | wide_tasks.GYMNASIUM).items():
        runs = runs_of(rows, variant=task)
        scores = [float(run["score"]) for run in runs]
        if len(runs) == len(wide_tasks.SEEDS):
            means[task] = statistics.fmean(scores)
        spent = sorted(round(float(run["seconds"]) / 60) for run in runs)
        minutes = "–".join(map(str, dict.fromkeys(spent[:1] + spent[-1:])))
        by_seed = " / ".join(map(whole, scores)) or "not run"
        lines.append([task, by_seed, whole(means.get(task)), minutes, *map(whole, published)])
    if wide_tasks.DMC.keys() <= means.keys():
        figures = [(means[task], *published[:2]) for task, published in wide_tasks.DMC.items()]
        ours, *theirs = map(whole, np.mean(figures, axis=0))
        lines.insert(len(figures), ["**DMC, mean**", "", f"**{ours}**", "", *theirs, ""])
    return table(["task", "by seed", "mean", "minutes", "SimbaV2", "MR.Q", "FlashSAC"], lines)


def effort_table() -> str:
    """Both columns hold the same seeds: those that have been run at the greater effort."""
    rows, lines, means = read_rows(RESULTS / "wide.csv"), [], []
    for task in wide_tasks.DMC:
        if more := runs_of(rows, variant=wide_tasks.name_of(task, effort=4)):
            usual = [runs_of(rows, variant=task, seed=run["seed"])[0] for run in more]
            scores = [[float(run["score"]) for run in runs] for runs in (usual, more)]
            seeds = " / ".join(run["seed"] for run in more)
            minutes = whole(statistics.fmean(float(run["seconds"]) for run in more) / 60)
            lines.append([task, seeds, *(" / ".join(map(whole, each)) for each in scores), minutes])
            means.append(np.mean(scores, axis=1))
    if len(means) == len(wide_tasks.DMC):
        lines.append(["**mean**", "", *(f"**{whole(each)}**" for each in np.mean(means, 0)), ""])
    return table(["task", "seeds", "`effort=1`", "`effort=4`", "minutes at 4"], lines)


def model_table() -> str:
    rows, lines = read_rows(RESULTS / "wide.csv"), []
    for task in wide_tasks.DMC:
        runs = [runs_of(rows, variant=name) for name in (task, f"{task}, model")]
        if runs[1]:
            scores = (" / ".join(whole(float(run["score"])) for run in each) for each in runs)
            lines.append([task, *scores])
    return table(["task", "`robust`, seeds 0 to 2", "through a model, from seed 0"], lines)


def precision_table() -> str:
    rows = read_rows(RESULTS / "wide.csv")

    def scores(variant: str) -> str:
        each = [float(run["score"]) for run in runs_of(rows, variant=variant)]
        return f"{whole(statistics.fmean(each))} ({' / '.join(map(whole, each))})"

    lines = [
        [task, scores(f"{task}, float32"), scores(task)] for task in wide_tasks.IN_BOTH_PRECISIONS
    ]
    return table(["mean score (by seed)", "float32", "bf16"], lines)


def whole(score: float | None) -> str:
    return "" if score is None else f"{score:,.0f}"


def slow_table() -> str:
    rows, lines = read_rows(RESULTS / "slow.csv"), []
    for width in workers.SLOW_WIDTHS:
        runs = [runs_of(rows, variant=f"{width} {n}")[0] for n in workers.SLOW_WORKERS]
        for count, run in zip(workers.SLOW_WORKERS, runs, strict=True):
            spent = (whole(float(run[name])) for name in ("steps", "eval_steps", "seconds"))
            speed = figure(float(runs[0]["seconds"]) / float(run["seconds"]))
            lines.append([f"{width}×{width}", str(count), *spent, speed])
    return table(["hidden layers", "workers", "steps", "eval steps", "seconds", "speed"], lines)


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


def time_to_solve(run: Row) -> str:
    return f"{'' if is_solved(run) else 'over '}{float(run['seconds']):,.1f} ({run['episodes']})"


def peer_table() -> str:
    rows, lines = read_rows(peer.PEER_RESULTS), []
    for env in peer.THRESHOLDS:
        own_runs, peer_runs = (runs_of(rows, variant=name, env=env) for name in ("robust", "sb3"))
        cells = [", ".join(map(time_to_solve, runs)) for runs in (own_runs, peer_runs)]
        peer_seconds = statistics.median(float(run["seconds"]) for run in peer_runs)
        ratio = peer_seconds / statistics.median(to_solve(own_runs, "seconds"))
        is_capped = math.isinf(statistics.median(to_solve(peer_runs, "seconds")))
        lines.append([env, *cells, "over " * is_capped + figure(ratio)])
    header = ["task", "`robust`: seconds (episodes)", "SB3's TD3: seconds (episodes)"]
    return table([*header, "sooner, in the median"], lines)
