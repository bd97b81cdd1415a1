"""Puts the current tables into the docs."""

import re

from experiments.tasks import ROOT
from publishing import (
    choice_tables,
    claim_tables,
    guard_tables,
    image_tables,
    log_tables,
    suite_tables,
    wide_tables,
)

MARKED = re.compile(r"(<!-- table: (\w+) -->\n)(?:\|.*\n)*")
PAGES = [
    path
    for path in (ROOT / "README.md", ROOT / "policies/README.md", *ROOT.glob("docs/*.md"))
    if MARKED.search(path.read_text("utf-8"))
]
TABLES = {
    "suite": suite_tables.suite_table,
    "seeds": suite_tables.seeds_table,
    "policies": suite_tables.policies_table,
    "tutorial": suite_tables.tutorial_table,
    "ablation": claim_tables.ablation_table,
    "article": claim_tables.article_table,
    "choices": choice_tables.choices_table,
    "effort": wide_tables.effort_table,
    "hardcore": claim_tables.hardcore_table,
    "images": image_tables.images_table,
    "insulin": guard_tables.insulin_table,
    "unfamiliar": guard_tables.unfamiliar_table,
    "intel": claim_tables.intel_table,
    "no_velocities": choice_tables.no_velocities_table,
    "logs": log_tables.logs_table,
    "narrow": log_tables.narrow_table,
    "real": log_tables.real_table,
    "other": claim_tables.other_table,
    "paper": claim_tables.paper_table,
    "plants": claim_tables.plants_table,
    "slow": claim_tables.slow_table,
    "starts": claim_tables.starts_table,
    "validation": wide_tables.validation_table,
    "wide": wide_tables.wide_table,
    "workers": claim_tables.workers_table,
}


def with_current_tables(page: str) -> str:
    """A table follows its marker, as in `<!-- table: suite -->`."""
    return MARKED.sub(lambda match: match[1] + TABLES[match[2]]() + "\n", page)


def rewrite_pages() -> None:
    for path in PAGES:
        path.write_text(with_current_tables(path.read_text("utf-8")), "utf-8")
