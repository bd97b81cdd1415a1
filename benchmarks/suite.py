"""Trains `robust` on the eight tasks, seeds 0 to 9, and rewrites the results and the policies.

It needs the mujoco extra. Stop it at any time: it carries on from studies/suite.
"""

import statistics
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from learning_parts.pages import rewrite_pages
from learning_parts.plots import draw_lander_curves
from learning_parts.runs import Row, read_rows, row_of, sweep, write_rows
from learning_parts.shipping import ship_policies
from learning_parts.tasks import RESULTS, ROOT

from ddpg_lightning.policy.saved import saved_entrant
from ddpg_lightning.run_folder import RunFolder

FURTHER_SEEDS = range(100)


def checked_row(run: Path) -> Row:
    played = saved_entrant(run)[0].play(FURTHER_SEEDS)
    return row_of(run) | {"further_mean": round(statistics.fmean(played.returns), 1)}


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
    ship_policies(runs, rows)
    draw_lander_curves()
    rewrite_pages()


if __name__ == "__main__":
    main()
