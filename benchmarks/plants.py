"""The three plants of docs/case-studies.md. Run it from the repository's root.

python benchmarks/plants.py          trains several seeds on each plant
python benchmarks/plants.py tune     tries a grid of gains for the reactor's PI controller
"""

import itertools
import sys
from functools import partial

from experiments.plants import PLANTS, VARIANTS, measure
from experiments.sweeping import complete
from experiments.tasks import ROOT
from publishing.pages import rewrite_pages

GAINS = (100, 150, 250, 400), (10, 25, 60)


def tune_reactor() -> None:
    sys.path.insert(0, str(ROOT))
    from examples.plants.reactor import PI, Reactor

    for gains in itertools.product(*GAINS):
        env, controller, total, is_over = Reactor(), PI(*gains), 0.0, False
        observation, _ = env.reset()
        while not is_over:
            action = controller(observation).clip(env.action_space.low, env.action_space.high)
            observation, reward, _, is_over, _ = env.step(action)
            total += reward
        print(f"PI{gains} returns {total:.2f}")


if __name__ == "__main__":
    if sys.argv[1:] == ["tune"]:
        tune_reactor()
    else:
        for variant in VARIANTS:
            complete("plants", [variant], partial(measure, plant=PLANTS[variant.name]))
        rewrite_pages()
