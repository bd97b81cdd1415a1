"""The docs' tables of keys and presets say what the code does, and their links lead somewhere.

To rewrite the tables: python -m tests.test_docs. Then write a new key's meaning in docs/config.md.
"""

import json
import re

import pytest

from ddpg_lightning import load_config
from ddpg_lightning.config.checks import KEYS
from ddpg_lightning.config.loading import PRESETS, value_at
from tests.helpers import ROOT

PAGES = [ROOT / "README.md", ROOT / "policies/README.md", *sorted(ROOT.glob("docs/*.md"))]


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def typed(value):
    if isinstance(value, list):
        return f"[{', '.join(map(typed, value))}]"
    if isinstance(value, float):
        return f"{value:g}"
    return value if value and isinstance(value, str) else json.dumps(value)


def valid_range(rules):
    signs = {"least": "≥", "above": ">", "most": "≤"}
    return ", ".join(f"{sign} {rules[rule]:,}" for rule, sign in signs.items() if rule in rules)


def meanings():
    """The page's own last column, which is written by hand."""
    page = (ROOT / "docs/config.md").read_text()
    return dict(re.findall(r"^\| `(\S+)` \|.*?\|.*?\| (.+) \|$", page, re.MULTILINE))


def key_table():
    default, written = load_config(None, ["env.id=any"]), meanings()
    default.env.id = ""
    rows = [
        [
            f"`{key}`",
            typed(value_at(default, key)),
            valid_range(field.metadata),
            written.get(key, ""),
        ]
        for key, field in KEYS.items()
    ]
    return table(["key", "default", "range", "meaning"], rows)


def test_every_key_has_a_meaning():
    assert meanings().keys() == KEYS.keys()


def preset_table():
    configs = [load_config(None, ["env.id=any", f"algorithm={name}"]) for name in PRESETS]
    values = {key: [typed(value_at(config, key)) for config in configs] for key in KEYS}
    del values["algorithm"]
    rows = [[f"`{key}`", *cells] for key, cells in values.items() if len(set(cells)) > 1]
    return table(["key", *(f"`{name}`" for name in PRESETS)], rows)


@pytest.mark.parametrize(
    ("page", "make"), [("config.md", key_table), ("algorithms.md", preset_table)]
)
def test_a_table_is_current(page, make):
    assert make() in (ROOT / "docs" / page).read_text()


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


if __name__ == "__main__":
    for name, table in [("config.md", key_table()), ("algorithms.md", preset_table())]:
        path = ROOT / "docs" / name
        before, _, rest = path.read_text().partition("| key | ")
        path.write_text(before + table + "\n" + rest.partition("\n\n")[2])
