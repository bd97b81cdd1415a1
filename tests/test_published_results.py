"""The README's and the docs' tables of learning results are those of the CSV in the repo."""

import importlib

import pytest

from tests.helpers import ROOT


@pytest.fixture
def pages(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module("publishing.pages")


def test_the_tables_are_current(pages):
    for path in pages.PAGES:
        text = path.read_text()
        assert "<!-- table: " in text
        assert pages.with_current_tables(text) == text


def test_an_unsolved_run_counts_as_over_budget(pages):
    def median(*solved):
        rows = [{"episodes": 10 * n, "solved": str(flag)} for n, flag in enumerate(solved, 1)]
        return pages.suite_tables.median(rows, "episodes")

    assert median(True, True, True) == "20"
    assert median(False, True, True) == "30"
    assert median(False, False, True) == "over budget"
