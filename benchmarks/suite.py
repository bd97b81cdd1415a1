"""Trains `robust` on the eight tasks, seeds 0 to 9, and rewrites the results and the policies.

It needs the mujoco extra. Stop it at any time: it carries on from studies/suite.
"""

from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from learning_parts.pages import rewrite_pages
from learning_parts.plots import draw_lander_curves
from learning_parts.runs import Row, checked_row, read_rows, sweep, write_rows
from learning_parts.shipping import ship_suite
from learning_parts.tasks import RESULTS, ROOT

from ddpg_lightning.storage.run_folder import RunFolder


def curve_rows(run: Path, seed: int) -> list[Row]:
    return [
        {"seed": seed, "episode": row["episode"], "mean": round(float(row["mean"]), 1)}
        for row in read_rows(RunFolder(run).evaluations)
    ]


def main() -> None:
    runs = sweep(ROOT / "studies/suite", "0-9")
    with ProcessPoolExecutor() as pool:
        rows = list(pool.map(checked_row, runs))
    write_rows(RESULTS / "suite.csv", rows)
    curves = []
    for run, row in zip(runs, rows, strict=True):
        if row["env"] == "LunarLanderContinuous-v3":
            curves += curve_rows(run, row["seed"])
    write_rows(RESULTS / "lander_curves.csv", curves)
    ship_suite(runs, rows)
    draw_lander_curves()
    rewrite_pages()


if __name__ == "__main__":
    main()
