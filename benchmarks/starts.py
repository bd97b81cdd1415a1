"""The goals and controllers of docs/case-studies.md. Run it from the repository's root.

python benchmarks/starts.py [WORD ...]    the runs whose names hold one of these words, or all
"""

import sys
from functools import partial

from experiments.starts import STARTS, measure, variant_of
from experiments.sweeping import complete
from publishing.pages import rewrite_pages

if __name__ == "__main__":
    for name in STARTS:
        if any(word in name for word in sys.argv[1:] or [""]):
            complete("starts", [variant_of(name)], partial(measure, name=name))
    rewrite_pages()
