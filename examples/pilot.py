"""Gymnasium's heuristic pilot for the lander, as a controller.

python train.py --config configs/lunar.yaml imitate=examples.pilot:pilot
"""

from types import SimpleNamespace

from gymnasium.envs.box2d.lunar_lander import heuristic

# All that it reads of the environment.
CONTINUOUS = SimpleNamespace(unwrapped=SimpleNamespace(continuous=True))


def pilot(observation):
    return heuristic(CONTINUOUS, observation)
