"""Writing a report's files."""

import base64
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

import jinja2

from ddpg_lightning.errors import RunError
from ddpg_lightning.storage.atomic import write_atomically
from ddpg_lightning.storage.outputs import is_recorded, own_outputs, record_outputs
from ddpg_lightning.studies.naming import folder_name
from ddpg_lightning.studies.report import tables
from ddpg_lightning.studies.report.csv_tables import runs_csv, variants_csv
from ddpg_lightning.studies.report.markdown import render_markdown
from ddpg_lightning.studies.report.plots import learning_curves
from ddpg_lightning.studies.report.results import TaskResult
from ddpg_lightning.text import count_of, one_line

# The head of page.html.
_PAGE_MARK = b"img-src data:; style-src 'unsafe-inline'\">\n<title>Report: "


def write_report(tasks: Sequence[TaskResult], folder: Path) -> Path:
    """Writes the page, the tables and the plots, and returns the page's path."""
    title, page = one_line(f"Report: {folder.resolve().name}"), folder / "report.html"
    plots = [learning_curves(task) for task in tasks]
    names = [f"report-{folder_name(task.name)}.png" for task in tasks]
    links = [quote(name) if plot else None for name, plot in zip(names, plots, strict=True)]
    files = {name: plot for name, plot in zip(names, plots, strict=True) if plot}
    files["report.md"] = render_markdown(title, tasks, links).encode()
    files[page.name] = _render_page(title, tasks, plots).encode()
    # Last, since Windows cannot replace a file that a spreadsheet holds.
    files["report.csv"] = variants_csv(tasks).encode(errors="backslashreplace")
    files["report-runs.csv"] = runs_csv(tasks).encode(errors="backslashreplace")
    paths = [folder / name for name in files]
    if not is_recorded(page) and page.is_file() and _PAGE_MARK in page.read_bytes():
        record_outputs(*paths)  # an earlier release wrote them
    with own_outputs(*paths, remedy="Write the report in another folder"):
        for path in paths:
            try:
                write_atomically(path, files[path.name])
            except RunError as error:
                if path.suffix != ".csv":
                    raise
                remedy = "If a spreadsheet has it open, close it and run the command again."
                raise RunError(f"{error}. {remedy} report.html is written.") from None
    return page


def _render_page(title: str, tasks: Sequence[TaskResult], plots: Sequence[bytes | None]) -> str:
    """Returns the report as one self-contained HTML page."""
    source = Path(__file__).with_name("page.html").read_text(encoding="utf-8")
    runs = sum(len(variant.runs) for task in tasks for variant in task.variants)
    overview = f"{count_of(runs, 'run')} on {count_of(len(tasks), 'task')}."
    images = [plot and base64.b64encode(plot).decode() for plot in plots]
    page = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined)
    return page.render(title=title, overview=overview, tasks=tasks, images=images, tables=tables)
