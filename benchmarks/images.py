"""The table of docs/images.md. Run it from the repository's root, with tasks or with none.

python benchmarks/images.py [Pendulum] [CarRacing] [--sb3]

It makes the rows that are missing, and carries on an interrupted run of ours. --sb3 also trains
Stable-Baselines3's SAC, for as much CPU time as our longest run on the task had.
"""

import sys

from experiments.tasks import ROOT
from publishing.pages import rewrite_pages

sys.path.insert(0, str(ROOT))  # for the examples

if __name__ == "__main__":
    from experiments import pixels
    from publishing.racer import ship_racer

    names = [each for each in sys.argv[1:] if each != "--sb3"]
    if not pixels.TASKS.keys() >= set(names):
        sys.exit(__doc__)
    for name in names or pixels.TASKS:
        pixels.complete(name, with_peer="--sb3" in sys.argv)
        rewrite_pages()
    if "CarRacing" in (names or pixels.TASKS):
        ship_racer()
