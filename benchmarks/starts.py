"""The goals, controllers and logs of docs/case-studies.md. Run it from the repository's root.

python benchmarks/starts.py [WORD ...]    the runs whose names hold one of these words, or all
"""

import sys
from functools import partial

from experiments.starts import STARTS, measure, variant_of, write_walker_logs
from experiments.sweeping import complete, seeds_left
from publishing.pages import rewrite_pages

if __name__ == "__main__":
    for name in STARTS:
        if any(word in name for word in sys.argv[1:] or [""]):
            if "logs" in name and seeds_left("starts", variant_of(name)):
                write_walker_logs()
            complete("starts", [variant_of(name)], partial(measure, name=name))
    rewrite_pages()
