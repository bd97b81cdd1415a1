"""The docs' tables of keys and presets say what the code does, and their links lead somewhere.

To write the tables again, from the schema and the presets: python -m tests.test_docs
"""

import ast
import dataclasses
import inspect
import itertools
import json
import re
import tomllib

import pytest

from ddpg_lightning import load_config
from ddpg_lightning.config import schema
from ddpg_lightning.config.checks import KEYS
from ddpg_lightning.config.loading import PRESETS, value_at
from tests.helpers import ROOT

PAGES = [ROOT / "README.md", ROOT / "policies/README.md", *sorted(ROOT.glob("docs/*.md"))]
REFERENCE_MARK = (
    "<!-- The rest is written from config/schema.py by: python -m tests.test_docs -->\n"
)


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def typed(value):
    if isinstance(value, list):
        return f"[{', '.join(map(typed, value))}]"
    if isinstance(value, float):
        return f"{value:g}"
    return value if value and isinstance(value, str) else json.dumps(value)


def allowed(rules):
    signs = {"least": "≥", "above": ">", "most": "≤"}
    limits = [f"{sign} {rules[rule]:,}" for rule, sign in signs.items() if rule in rules]
    if {"least", "most"} <= rules.keys():
        limits = [f"{rules['least']:,} to {rules['most']:,}"]
    words = [*rules.get("words", ()), *["module:Name"] * rules.get("own", False)]
    return ", ".join(limits + [f"`{word}`" for word in words])


def prose(docstring):
    """Returns it as one line of Markdown, in which each docs/NAME.md is a link."""

    def link(found):
        title = (ROOT / found[0]).read_text().partition("\n")[0].lstrip("# ")
        return f"[{title}]({found[1]})"

    return re.sub(r"docs/([\w-]+\.md)", link, " ".join(docstring.split()))


def meanings():
    """Returns the docstring under each field of the schema, by its class's name and its own."""
    return {
        (section.name, field.target.id): after.value.value
        for section in ast.parse(inspect.getsource(schema)).body
        if isinstance(section, ast.ClassDef)
        for field, after in itertools.pairwise(section.body)
        if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr)
    }


def key_reference():
    defaults, written, rows = load_config(None, ["env.id=any"]), meanings(), {}
    defaults.env.id = ""
    for key, field in KEYS.items():
        *path, name = key.split(".")
        owner = type(value_at(defaults, ".".join(path)) if path else defaults).__name__
        assert (owner, name) in written, f"write a docstring under {key} in config/schema.py"
        value = value_at(defaults, key)
        default = f"{value:_}" if type(value) is int and value > 9999 else typed(value)
        cells = [f"`{key}`", f"`{default}`", allowed(field.metadata), prose(written[owner, name])]
        rows.setdefault(path[0] if path else "Top level", []).append(cells)
    sections = {field.name: field.type for field in dataclasses.fields(defaults)}
    return "".join(
        f"\n### {title}\n\n{prose(sections.get(title, schema.Config).__doc__)}\n\n"
        + table(["key", "default", "values", "meaning"], cells)
        for title, cells in rows.items()
    )


def preset_table():
    configs = [load_config(None, ["env.id=any", f"algorithm={name}"]) for name in PRESETS]
    values = {key: [typed(value_at(config, key)) for config in configs] for key in KEYS}
    del values["algorithm"]
    rows = [[f"`{key}`", *cells] for key, cells in values.items() if len(set(cells)) > 1]
    return table(["key", *(f"`{name}`" for name in PRESETS)], rows)


def with_current_tables(text):
    if REFERENCE_MARK in text:
        return text.partition(REFERENCE_MARK)[0] + REFERENCE_MARK + key_reference()
    return re.sub(r"\| key \| `ddpg` .*\n(\|.*\n)+", lambda _: preset_table(), text)


def test_the_reference_of_keys_is_current():
    assert (ROOT / "docs/config.md").read_text().endswith(REFERENCE_MARK + key_reference())


def test_the_table_of_presets_is_current():
    assert preset_table() in "".join(page.read_text() for page in PAGES)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_each_page_is_in_the_sites_navigation():
    navigation = tomllib.loads((ROOT / "zensical.toml").read_text())["project"]["nav"]
    listed = {ROOT / name for name in re.findall(r"[\w/-]+\.md", str(navigation))}
    assert listed == {*PAGES, ROOT / "CHANGELOG.md"}, "update nav in zensical.toml"


def test_the_changelog_starts_with_the_packages_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert re.search(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[1] == version


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(with_current_tables(page.read_text()))
