"""Writing a report's files."""

import base64
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

import jinja2

from ddpg_lightning.errors import RunError
from ddpg_lightning.storage.atomic import write_atomically
from ddpg_lightning.studies.naming import folder_name
from ddpg_lightning.studies.report import tables
from ddpg_lightning.studies.report.csv_tables import runs_csv, variants_csv
from ddpg_lightning.studies.report.markdown import render_markdown
from ddpg_lightning.studies.report.plots import learning_curves
from ddpg_lightning.studies.report.results import TaskResult
from ddpg_lightning.text import count_of, one_line


def write_report(tasks: Sequence[TaskResult], folder: Path) -> Path:
    """Returns the page's path."""
    title = one_line(f"Report: {folder.resolve().name}")
    plots = [learning_curves(task) for task in tasks]
    plot_links: list[str | None] = []
    for task, plot in zip(tasks, plots, strict=True):
        name = f"report-{folder_name(task.name)}.png"
        plot_links.append(quote(name) if plot else None)
        if plot:
            write_atomically(folder / name, plot)
    write_atomically(folder / "report.md", render_markdown(title, tasks, plot_links).encode())
    write_atomically(folder / "report.html", _render_page(title, tasks, plots).encode())
    # Last, since Windows cannot replace a file that a spreadsheet holds.
    for name, text in ("report.csv", variants_csv(tasks)), ("report-runs.csv", runs_csv(tasks)):
        try:
            write_atomically(folder / name, text.encode(errors="backslashreplace"))
        except RunError as error:
            advice = "If a spreadsheet has it open, close it and run the command again."
            raise RunError(f"{error}. {advice} report.html is written.") from None
    return folder / "report.html"


def _render_page(title: str, tasks: Sequence[TaskResult], plots: Sequence[bytes | None]) -> str:
    """One page that needs no other file."""
    source = Path(__file__).with_name("page.html").read_text(encoding="utf-8")
    runs = sum(len(variant.runs) for task in tasks for variant in task.variants)
    overview = f"{count_of(runs, 'run')} on {count_of(len(tasks), 'task')}."
    images = [plot and base64.b64encode(plot).decode() for plot in plots]
    page = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined)
    return page.render(title=title, overview=overview, tasks=tasks, images=images, tables=tables)
