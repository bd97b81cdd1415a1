"""The table of docs/hidden-state.md: python benchmarks/hidden_state.py"""

from functools import partial

from experiments.no_velocities import VARIANTS
from experiments.rows import checked_row
from experiments.sweeping import complete
from publishing.pages import rewrite_pages

if __name__ == "__main__":
    complete("no_velocities", VARIANTS, partial(checked_row, seeds=range(100)))
    rewrite_pages()
