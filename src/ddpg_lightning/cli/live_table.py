"""A study's progress: one live table on a terminal, and a line for each run in a file or pipe."""

from datetime import timedelta

from rich.console import Group
from rich.live import Live

from ddpg_lightning.cli.study_output import console, plain_table, say
from ddpg_lightning.studies.progress import Progress
from ddpg_lightning.studies.workers.jobs import Outcome

_COUNTS = ("done", "running", "waiting", "failed", "solved")
_LINES_AROUND_ROWS = 6


class LiveTable:
    def __init__(self) -> None:
        self._live = Live(console=console, auto_refresh=False) if console.is_interactive else None

    def __enter__(self) -> None:
        if self._live:
            self._live.start()

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()

    def update(self, progress: Progress, ended: Outcome | None) -> None:
        if ended and (ended.failure or not self._live):
            ending = "done" if ended.failure is None else "failed"
            say(f"{ended.job.name}: {ending}. {_totals(progress)}")
        if self._live and not ended:
            self._live.update(_table(progress), refresh=True)


def _table(progress: Progress) -> Group:
    tallies = progress.tallies
    # Where not all fit on the screen, those at work come first, then those that failed.
    by_interest = sorted(
        tallies, key=lambda key: (not tallies[key].running, not tallies[key].failed)
    )
    shown = set(by_interest[: max(console.height // 2 - _LINES_AROUND_ROWS, 3)])
    rows = [
        [*key, *(str(getattr(tally, count)) for count in _COUNTS)]
        for key, tally in tallies.items()
        if key in shown
    ]
    if len(rows) < len(tallies):
        rows.append([f"and {len(tallies) - len(rows)} more"])
    header = ["Task", "Variant", *map(str.capitalize, _COUNTS)]
    return Group(plain_table(header, rows, text_columns=2), _totals(progress))


def _totals(progress: Progress) -> str:
    done, running, waiting, failed = (
        sum(getattr(tally, count) for tally in progress.tallies.values()) for count in _COUNTS[:4]
    )
    total = done + running + waiting + failed + progress.runs_to_come
    counts = f"{done:,} of {total:,} done, {running} running, {failed} failed."
    if done + failed == total:
        return counts
    seconds = progress.seconds_left()
    if seconds is None:
        return f"{counts} Time left: unknown until a run ends."
    return f"{counts} Time left: about {timedelta(seconds=round(seconds))}."
