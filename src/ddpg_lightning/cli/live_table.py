"""A study's progress: one live table on a terminal, and a line for each run in a file or pipe."""

import contextlib
from collections.abc import Iterator
from datetime import timedelta

from rich.console import Group
from rich.live import Live

from ddpg_lightning.cli.study_output import console, plain_table, print_failures, say
from ddpg_lightning.errors import Interrupted
from ddpg_lightning.studies.progress import StudyProgress
from ddpg_lightning.studies.workers.jobs import RunOutcome, Workers

_COUNTS = ("done", "running", "waiting", "failed", "solved")
_LINES_AROUND_ROWS = 6


@contextlib.contextmanager
def showing_progress(workers: Workers) -> Iterator[StudyProgress]:
    """Shows a study's progress. On exit it ends all workers, and lists the failures."""
    live = Live(console=console, auto_refresh=False) if console.is_interactive else None

    def show(ended: RunOutcome | None) -> None:
        if ended and (ended.failure or not live):
            ending = "done" if ended.failure is None else "failed"
            say(f"{ended.job.name}: {ending}. {_totals(progress)}")
        if live and not ended:
            live.update(_table(progress), refresh=True)

    progress = StudyProgress(workers, show)
    try:
        with contextlib.closing(workers):
            try:
                with live or contextlib.nullcontext():
                    yield progress
            except Interrupted:
                say("Stopping: the runs under way are saving. Ctrl-C again ends them at once.")
                raise
    except Interrupted as stop:
        raise Interrupted(stop.signal_number, "Stopped. Repeat the command to resume.") from None
    finally:
        print_failures(progress.failures)


def _table(progress: StudyProgress) -> Group:
    counts = progress.counts
    # Where not all fit on the screen, those at work come first, then those that failed.
    by_interest = sorted(counts, key=lambda key: (not counts[key].running, not counts[key].failed))
    shown = set(by_interest[: max(console.height // 2 - _LINES_AROUND_ROWS, 3)])
    rows = [
        [*key, *(str(getattr(runs, count)) for count in _COUNTS)]
        for key, runs in counts.items()
        if key in shown
    ]
    if len(rows) < len(counts):
        rows.append([f"and {len(counts) - len(rows)} more"])
    header = ["Task", "Variant", *map(str.capitalize, _COUNTS)]
    return Group(plain_table(header, rows, text_columns=2), _totals(progress))


def _totals(progress: StudyProgress) -> str:
    done, running, waiting, failed = (
        sum(getattr(runs, count) for runs in progress.counts.values()) for count in _COUNTS[:4]
    )
    total = done + running + waiting + failed + progress.runs_to_come
    counts = f"{done:,} of {total:,} done, {running} running, {failed} failed."
    if done + failed == total:
        return counts
    seconds = progress.seconds_left()
    if seconds is None:
        return f"{counts} Time left: unknown until a run ends."
    return f"{counts} Time left: about {timedelta(seconds=round(seconds))}."
