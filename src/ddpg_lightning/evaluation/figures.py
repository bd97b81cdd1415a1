"""The style that the PNG plots share."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from ddpg_lightning.storage.atomic import replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COLOURS = {"agent": "#0072b2", "baseline": "#d55e00"}


@contextlib.contextmanager
def png_figure(path: Path, width: float, height: float) -> Iterator["Figure"]:
    """Gives an empty figure of this size in inches, and then styles its axes and saves it."""
    import matplotlib.style
    from matplotlib.figure import Figure

    with matplotlib.style.context(["default", {"text.parse_math": False}]):
        yield (figure := Figure(figsize=(width, height), dpi=110, layout="constrained"))
        for axes in figure.axes:
            axes.spines[["top", "right"]].set_visible(False)
            axes.grid(alpha=0.3)
        with replacing(path) as file:
            figure.savefig(file, format="png")
