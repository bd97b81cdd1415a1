"""The docs' pictures of learning results."""

import numpy as np
from experiments import hardcore, paper, wide_tasks
from experiments.rows import read_rows
from experiments.tasks import RESULTS, ROOT
from matplotlib.figure import Figure
from publishing.claim_tables import curves_of, runs_of


def draw_wide_curves() -> None:
    rows, tasks = read_rows(RESULTS / "wide.csv"), wide_tasks.DMC | wide_tasks.GYMNASIUM
    figure = Figure(figsize=(10, 6), dpi=100, layout="constrained")
    *panels, key = figure.subplots(3, 4).flat
    last, handles = wide_tasks.STEPS / 1000, {}
    for panel, (task, published) in zip(panels, tasks.items(), strict=True):
        for run in runs_of(rows, variant=task):
            # The last point is the score, which rests on more episodes.
            curve = [*curves_of([run], "returns")[0][:-1], float(run["score"])]
            steps = np.linspace(0, last, len(curve))
            (handles["robust, each seed"],) = panel.plot(steps, curve, color="C0", linewidth=2)
        for number, (method, scores) in enumerate(zip(wide_tasks.METHODS, published, strict=True)):
            if scores:
                style = {"color": f"C{number + 1}", "marker": "osD^"[number], "markersize": 4}
                (handles[method],) = panel.plot([last / 2, last], scores, ":", **style)
        panel.set_title(task, fontsize="medium")
        panel.spines[["top", "right"]].set_visible(False)
    key.axis("off")
    key.legend(handles.values(), handles.keys(), loc="center", frameon=False)
    figure.supxlabel("Thousands of decisions", fontsize="medium")
    figure.supylabel("Evaluation return", fontsize="medium")
    figure.savefig(ROOT / "docs/images/wide.png")


def running_mean(values: np.ndarray, reach: int) -> list[float]:
    return [values[max(0, at - reach) : at + reach + 1].mean() for at in range(len(values))]


def draw_hardcore_curves() -> None:
    rows = read_rows(RESULTS / "hardcore.csv")
    figure = Figure(figsize=(9, 3.8), dpi=100, layout="constrained")
    own, presets = figure.subplots(1, 2, sharey=True, width_ratios=[3, 2])
    variants = hardcore.OWN.name, *hardcore.PRESET_SETTINGS
    runs = [run for variant in variants for run in runs_of(rows, variant=variant)]
    for number, run in enumerate(runs):
        steps, returns = (curves_of([run], name)[0] for name in ("at_steps", "returns"))
        label = f"seed {run['seed']}" if run["config"] else run["variant"]
        panel, reach = (own, 3) if run["config"] else (presets, 0)
        panel.plot(steps / 1000, returns, ".", color=f"C{number}", alpha=0.35)
        panel.plot(steps / 1000, running_mean(returns, reach), color=f"C{number}", label=label)
    for panel, title in [(own, "configs/hardcore.yaml"), (presets, "Two presets, as they are")]:
        panel.axhline(hardcore.THRESHOLD, color="#555", linestyle="--", linewidth=1)
        panel.set(title=title, xlabel="Thousands of steps", xlim=(0, None))
        panel.spines[["top", "right"]].set_visible(False)
    own.set_ylabel("Evaluation return")
    figure.legend(loc="outside lower center", ncols=len(runs), frameon=False)
    figure.savefig(ROOT / "docs/images/hardcore.png")


def draw_paper_curves() -> None:
    rows = read_rows(RESULTS / "paper.csv")
    figure = Figure(figsize=(9, 5.6), dpi=100, layout="constrained")
    panels = figure.subplots(2, len(paper.STEPS), sharex="col")
    for config, column in zip(paper.STEPS, panels.T, strict=True):
        for name, panel in zip(["returns", "td_errors"], column, strict=True):
            for variant in paper.VARIANTS:
                runs = runs_of(rows, variant=variant, config=config)
                low, middle, high = np.percentile(curves_of(runs, name), [25, 50, 75], axis=0)
                steps = np.arange(1, len(middle) + 1) * paper.EVERY_STEPS / 1000
                panel.plot(steps, middle, label=variant, linewidth=1.3)
                panel.fill_between(steps, low, high, alpha=0.15, linewidth=0)
            panel.spines[["top", "right"]].set_visible(False)
        column[0].set(title=runs[0]["env"], ylabel="Evaluation return")
        column[1].set(xlabel="Thousands of steps", ylabel="Squared TD error", yscale="log")
    figure.legend(handles=panels[0, 0].lines, loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(ROOT / "docs/images/paper.png")
