"""report.html: one page that needs no other file."""

import base64
from collections.abc import Sequence
from html import escape
from importlib import resources
from string import Template

from ddpg_lightning.studies.report import tables
from ddpg_lightning.studies.report.results import TaskResult
from ddpg_lightning.text import count_of


def render_page(title: str, tasks: Sequence[TaskResult], plots: Sequence[bytes | None]) -> str:
    template = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    runs = sum(len(variant.runs) for task in tasks for variant in task.variants)
    links = [f'<a href="#task-{n}">{escape(task.name)}</a>' for n, task in enumerate(tasks)]
    return Template(template).substitute(
        title=escape(title),
        overview=f"{count_of(runs, 'run')} on {count_of(len(tasks), 'task')}.",
        contents=f"<nav>{' '.join(links)}</nav>" if len(tasks) > 1 else "",
        tasks="\n".join(map(_section, range(len(tasks)), tasks, plots)),
    )


def _section(number: int, task: TaskResult, plot: bytes | None) -> str:
    parts = [
        f'<h2 id="task-{number}">{escape(task.name)}</h2>',
        f"<p>{escape(tables.conditions(task))}</p>",
        _table(tables.variants_table(task)),
    ]
    if plot:
        source = f"data:image/png;base64,{base64.b64encode(plot).decode()}"
        parts.append(f'<img alt="Learning curves on {escape(task.name)}" src="{source}">')
    if task.comparisons:
        parts.append(_table(tables.comparisons_table(task)))
    if task.notes:
        parts.append(f"<ul>{''.join(f'<li>{escape(note)}</li>' for note in task.notes)}</ul>")
    return "\n".join(parts)


def _table(table: tables.Table) -> str:
    def row(tag: str, cells: list[str]) -> str:
        kinds = ["text"] * table.text_columns + ["figure"] * (len(cells) - table.text_columns)
        pairs = zip(kinds, map(escape, cells), strict=True)
        return "<tr>" + "".join(f'<{tag} class="{k}">{text}</{tag}>' for k, text in pairs) + "</tr>"

    rows = "\n".join([row("th", table.header), *(row("td", cells) for cells in table.rows)])
    return f'<div class="scroll"><table>\n{rows}\n</table></div>'
