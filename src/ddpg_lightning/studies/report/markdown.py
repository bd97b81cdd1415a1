"""report.md: the page's tables, to paste into a README or a pull request."""

import re
from collections.abc import Sequence

from ddpg_lightning.studies.report import tables
from ddpg_lightning.studies.report.results import TaskResult

# An underscore inside a word, and a bracket that no link target follows, are already plain text.
_MARKUP = re.compile(r"[\\`*<>|&~$#!]|(?<![^\W_])_|_(?![^\W_])|(?<=\])[(\[]|:(?=//)")


def render_markdown(
    title: str, tasks: Sequence[TaskResult], plot_paths: Sequence[str | None]
) -> str:
    blocks = [f"# {_escape(title)}"]
    for task, plot_path in zip(tasks, plot_paths, strict=True):
        blocks += [f"## {_escape(task.name)}", tables.conditions(task)]
        blocks.append(_table(tables.variants_table(task)))
        if plot_path:
            blocks.append(f"![Learning curves]({plot_path})")
        if task.comparisons:
            blocks.append(_table(tables.comparisons_table(task)))
        if task.notes:
            blocks.append("\n".join(f"- {note}" for note in task.notes))
    return "\n\n".join(blocks) + "\n"


def _table(table: tables.ReportTable) -> str:
    rule = ["---"] * table.text_columns + ["---:"] * (len(table.header) - table.text_columns)
    header, *body = ([_escape(cell) for cell in row] for row in [table.header, *table.rows])
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *body])


def _escape(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text)
