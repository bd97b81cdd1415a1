"""What the study commands print. Users' text is never read as markup or terminal codes."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table

from ddpg_lightning.studies.settings import pairs_text
from ddpg_lightning.studies.variants import Variant
from ddpg_lightning.studies.workers.jobs import RunOutcome, log_of
from ddpg_lightning.text import count_of, one_line

if TYPE_CHECKING:
    from ddpg_lightning.studies.report.results import TaskResult

console = Console(markup=False, emoji=False, highlight=False)
_WIDTH_IN_A_FILE = 200


def say(text: str) -> None:
    console.print(_printable(text), soft_wrap=True)


def _printable(text: str) -> str:
    return one_line(text).encode(console.encoding, "replace").decode(console.encoding)


def plain_table(header: Sequence[str], rows: Sequence[Sequence[str]], text_columns: int) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, title in enumerate(header):
        side: Any = "left" if index < text_columns else "right"
        table.add_column(_printable(title), justify=side, overflow="fold")
    for row in rows:
        table.add_row(*map(_printable, row))
    return table


def print_kept_values(variants: Sequence[Variant]) -> None:
    if kept := dict.fromkeys(pairs_text(variant.kept) for variant in variants if variant.kept):
        say(f"The preset has changed, but this study keeps its old values: {'; '.join(kept)}")


def print_failures(failures: Sequence[RunOutcome]) -> None:
    lines = [f"{count_of(len(failures), 'run')} failed:"] if failures else []
    for outcome in failures:
        lines.append(f"  {outcome.job.name}: {outcome.failure}")
        log = log_of(outcome.job.folder)
        if log.is_file() and log.stat().st_size:
            lines.append(f"    Its output is in {log}")
    for line in lines:
        print(one_line(line), file=sys.stderr)


def print_results(tasks: Sequence["TaskResult"]) -> None:
    from ddpg_lightning.studies.report.tables import conditions, variants_table

    if not console.is_terminal:
        console.width = _WIDTH_IN_A_FILE
    for task in tasks:
        table = variants_table(task)
        say("")
        say(f"{task.name}. {conditions(task)}")
        console.print(plain_table(table.header, table.rows, table.text_columns))
        for note in task.notes:
            say(note)
    say("")
