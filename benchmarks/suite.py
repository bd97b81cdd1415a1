"""Trains `robust` on the eight tasks, seeds 0 to 9, and rewrites the results and the policies.

It needs the mujoco extra. Stop it at any time: it makes the runs that suite.csv lacks.
"""

from experiments.rows import checked_row, read_rows, write_rows
from experiments.sweeping import Variant, complete
from experiments.tasks import RESULTS, TASKS
from publishing.pages import rewrite_pages
from publishing.plots import draw_lander_curves
from publishing.shipping import film_shipped, ship_best

from ddpg_lightning.storage.run_folder import RunFolder

SUITE = [Variant("robust", task.path, [], range(10)) for task in TASKS.values()]


def write_lander_curves() -> None:
    curves = [
        {"seed": seed, "episode": row["episode"], "mean": round(float(row["mean"]), 1)}
        for seed in SUITE[0].seeds
        for run in SUITE[0].runs("suite", [seed])
        for row in read_rows(RunFolder(run).evaluations)
    ]
    write_rows(RESULTS / "lander_curves.csv", curves)


def main() -> None:
    complete("suite", SUITE, checked_row)
    if "lunar" in [variant.config.stem for variant in SUITE if ship_best("suite", variant)]:
        film_shipped("lunar", 5, "landing.gif")
        write_lander_curves()
    draw_lander_curves()
    rewrite_pages()


if __name__ == "__main__":
    main()
