"""The docs' tables of the experiments in logs.py, made from benchmarks/results."""

import itertools
from collections.abc import Callable

from experiments.rows import Row, read_rows
from experiments.tasks import RESULTS
from publishing.markdown import table

HEADER = ["plant", "figure", *(f"seed {seed}" for seed in range(5))]
Figures = dict[str, Callable[[Row], str]]


def rows_of(*variants: str, plant: str | None = None) -> list[Row]:
    rows = [row for row in read_rows(RESULTS / "logs.csv") if row["variant"] in variants]
    return [row for row in rows if plant in (None, row["plant"])]


def shown(column: str) -> Callable[[Row], str]:
    return lambda row: f"{float(row[column]):.3g}" if row[column] else row["verdict"]


def closed(reference: float) -> Callable[[Row], str]:
    def share(row: Row) -> str:
        start = float(row["controller"])
        return f"{(float(row['return']) - start) / (reference - start):.0%}"

    return share


def lines_of(title: str, rows: list[Row], figures: Figures) -> list[list[str]]:
    by_seed = {int(row["seed"]): row for row in rows}
    titles = itertools.chain([title], itertools.repeat(""))
    return [
        [next(titles), name, *(cell(by_seed[s]) if s in by_seed else "not run" for s in range(5))]
        for name, cell in figures.items()
    ]


def predicted(row: Row) -> str:
    return "{} [{}, {}]".format(*(shown(each)(row) for each in ("predicted", "lowest", "highest")))


def logs_table() -> str:
    lines = []
    for plant in dict.fromkeys(row["plant"] for row in rows_of("broad")):
        rows = rows_of("broad", plant=plant)
        best = max(float(row["return"]) for row in rows_of("reference", "longer", plant=plant))
        figures = {
            f"true return; the controller has {shown('controller')(rows[0])}": shown("return"),
            "predicted [members' range]": predicted,
            f"gap closed to the reference's {best:.3g}": closed(best),
            "seconds": shown("seconds"),
        }
        lines += lines_of(plant, rows, figures)
    return table(HEADER, lines)


def narrow_table() -> str:
    def outcome(row: Row) -> str:
        return shown("return")(row) + ", warned" * (row["verdict"] == "not ahead")

    lines = []
    for variant, steps in ("none", "no steps"), ("narrow", "1% steps"):
        for plant in dict.fromkeys(row["plant"] for row in rows_of(variant)):
            rows = rows_of(variant, plant=plant)
            name = f"true return; the controller has {shown('controller')(rows[0])}"
            lines += lines_of(f"{plant}, {steps}", rows, {name: outcome})
    return table(HEADER, lines)


def real_table() -> str:
    best = max(float(row["return"]) for row in rows_of("changed"))
    figures = {
        "the starting policy": shown("controller"),
        "the saved policy": shown("return"),
        f"gap closed to the reference's {best:.3g}": closed(best),
        "the run's worst episode": shown("worst_episode"),
        "the starting policy's worst": shown("starts_worst"),
        "the largest loss against it in an episode": shown("shortfall"),
        "CPU seconds": shown("seconds"),
    }
    return table(HEADER[1:], [line[1:] for line in lines_of("", rows_of("real"), figures)])
