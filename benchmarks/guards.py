"""Guards and statuses, for docs/case-studies.md. Run it from the repository's root.

python benchmarks/guards.py insulin       trains the insulin pump with its guard, and without
python benchmarks/guards.py unfamiliar    measures the status for an unfamiliar observation
"""

import sys
from functools import partial

from experiments import insulin, unfamiliar
from experiments.sweeping import complete
from experiments.tasks import ROOT
from publishing.pages import rewrite_pages

sys.path.insert(0, str(ROOT))  # for the examples

if __name__ == "__main__":
    if sys.argv[1:] == ["insulin"]:
        complete("insulin", insulin.VARIANTS, insulin.measure)
        insulin.measure_rules()
    elif sys.argv[1:] == ["unfamiliar"]:
        for task in unfamiliar.TASKS:
            complete("unfamiliar", [task.variant], partial(unfamiliar.measure, task=task))
    else:
        sys.exit(__doc__)
    rewrite_pages()
