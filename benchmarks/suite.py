"""Trains `robust` on the eight tasks, seeds 0 to 9, and rewrites the results and the policies.

It needs the mujoco extra. Stop it at any time: it makes the runs that suite.csv lacks.
"""

from experiments.rows import checked_row
from experiments.sweeping import Variant, complete
from experiments.tasks import TASKS
from publishing.pages import rewrite_pages
from publishing.shipping import film_shipped, ship_first

SUITE = [Variant("robust", task.path, [], range(10)) for task in TASKS.values()]


def main() -> None:
    complete("suite", SUITE, checked_row)
    if "lunar" in [variant.config.stem for variant in SUITE if ship_first("suite", variant)]:
        film_shipped("lunar", 0, "landing.gif")
    rewrite_pages()


if __name__ == "__main__":
    main()
