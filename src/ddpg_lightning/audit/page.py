"""An audit as one page that needs no other file, and runs no script."""

import base64
import re
from pathlib import Path
from typing import Any

import jinja2
import markupsafe

from ddpg_lightning.audit import margins, plots, wording
from ddpg_lightning.audit.findings import Evidence
from ddpg_lightning.audit.summary import headline, summary
from ddpg_lightning.text import count_of, one_line


def page_of(evidence: Evidence) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, finalize=printable, trim_blocks=True
    )
    environment.filters |= {"n": wording.number, "prose": prose, "image": image}
    source = Path(__file__).with_name("page.html").read_text(encoding="utf-8")
    return environment.from_string(source).render(
        **evidence,
        headline=headline(evidence),
        summary=summary(evidence),
        players=[who for who in ("agent", "baseline") if who in evidence["usual"]],
        inputs={each["name"]: each for each in evidence["maps"]["inputs"]},
        collapse=margins.COLLAPSE,
        words=wording,
        plots=plots,
        count_of=count_of,
    )


def printable(value: Any) -> Any:
    return one_line(value) if type(value) is str else value


def prose(text: str) -> markupsafe.Markup:
    """Returns the text escaped for HTML, with what is between backticks as code."""
    escaped = str(markupsafe.escape(one_line(text)))
    return markupsafe.Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", escaped))


def image(svg: bytes) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
