"""Logs alone and `env.real`, for docs/case-studies.md. Run it from the repository's root.

python benchmarks/logs.py             makes the runs that results/logs.csv lacks
python benchmarks/logs.py narrow      only those of the variants named
"""

import itertools
import sys

from experiments.rows import append_row, read_rows
from experiments.tasks import RESULTS, ROOT
from publishing.pages import rewrite_pages

SEEDS, EVERY_PLANT = range(5), ("reactor", "heat pump", "heaters")
VARIANTS = {
    **dict.fromkeys(["reference", "longer"], ([0], EVERY_PLANT)),
    "changed": ([0], ["reactor"]),
    **dict.fromkeys(["broad", "none"], (SEEDS, EVERY_PLANT)),
    "narrow": (SEEDS, ["heat pump"]),  # which has no set point to change
    "real": (SEEDS, ["reactor"]),  # which needs the folders of `broad`
}

if __name__ == "__main__":
    sys.path.insert(0, str(ROOT))
    from experiments.from_logs import measure

    results = RESULTS / "logs.csv"
    rows = read_rows(results) if results.exists() else []
    done = {(row["variant"], int(row["seed"]), row["plant"]) for row in rows}
    for variant in sys.argv[1:] or VARIANTS:
        for seed, plant in itertools.product(*VARIANTS[variant]):
            if (variant, seed, plant) not in done:
                append_row(results, measure(variant, plant, seed))
    rewrite_pages()
