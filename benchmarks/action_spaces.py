"""The table of docs/actions.md. Run it from the repository's root, with tasks or with none.

python benchmarks/action_spaces.py [ReadyJobs] [Generator] [Taxi]
"""

import sys

from experiments import choices
from experiments.sweeping import complete
from publishing.pages import rewrite_pages

if __name__ == "__main__":
    variants = {each.name: each for each in choices.VARIANTS}
    if not variants.keys() >= set(sys.argv[1:]):
        sys.exit(__doc__)
    complete("choices", map(variants.get, sys.argv[1:] or variants), choices.measure)
    rewrite_pages()
