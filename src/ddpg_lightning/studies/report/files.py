"""Writing a report's files."""

from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from ddpg_lightning.storage.atomic import write_atomically
from ddpg_lightning.studies.naming import folder_name
from ddpg_lightning.studies.report.csv_tables import runs_csv, variants_csv
from ddpg_lightning.studies.report.html_page import render_page
from ddpg_lightning.studies.report.markdown import render_markdown
from ddpg_lightning.studies.report.plots import learning_curves
from ddpg_lightning.studies.report.results import TaskResult
from ddpg_lightning.text import one_line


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
    texts = {
        "report.csv": variants_csv(tasks),
        "report-runs.csv": runs_csv(tasks),
        "report.md": render_markdown(title, tasks, plot_links),
        "report.html": render_page(title, tasks, plots),
    }
    for name, text in texts.items():
        write_atomically(folder / name, text.encode())
    return folder / "report.html"
