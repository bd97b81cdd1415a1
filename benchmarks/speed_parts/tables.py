"""Markdown for the figures."""

from collections.abc import Iterable, Sequence
from statistics import median


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def median_and_range(values: Sequence[float]) -> str:
    spread = f" ({min(values):,.0f}–{max(values):,.0f})" if len(values) > 1 else ""
    return f"{median(values):,.0f}{spread}"


def at_least(value: float, target: float | None, unit: str = "×") -> str:
    return judged(value, unit, target, "≥", target is None or value >= target)


def at_most(value: float, target: float | None, unit: str = "×") -> str:
    return judged(value, unit, target, "≤", target is None or value <= target)


def judged(value: float, unit: str, target: float | None, sign: str, is_met: bool) -> str:
    figure = f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}{unit}"
    if target is None:
        return figure
    return f"{figure} (target {sign} {target:g}{unit}{'' if is_met else ', **missed**'})"
