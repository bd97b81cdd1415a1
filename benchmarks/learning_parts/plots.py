"""The README's picture."""

from learning_parts.runs import read_rows
from learning_parts.tasks import RESULTS, ROOT
from matplotlib.figure import Figure


def draw_lander_curves() -> None:
    rows = read_rows(RESULTS / "lander_curves.csv")
    figure = Figure(figsize=(8, 3.6), dpi=110, layout="constrained")
    axes = figure.subplots()
    for seed in sorted({row["seed"] for row in rows}, key=int):
        points = [(int(row["episode"]), float(row["mean"])) for row in rows if row["seed"] == seed]
        episodes, means = zip(*points, strict=True)
        axes.plot(episodes, means, linewidth=1.2, marker="o", markevery=[-1], label=f"seed {seed}")
    axes.axhline(200, color="#555", linestyle="--", linewidth=1, label="threshold")
    axes.set(xlabel="Training episodes", ylabel="Evaluation return")
    axes.set_title("LunarLanderContinuous-v3: each run stops at its dot")
    axes.set_xlim(left=0)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right center", frameon=False, fontsize="small")
    figure.savefig(ROOT / "docs/images/lander.png")
