"""`robust`'s rule for γ."""

import numpy as np
import pytest

from ddpg_lightning import load_config
from ddpg_lightning.experience.recipe import RunStatistics, Settings, horizon_growth, recipe
from ddpg_lightning.experience.replay import Layout, Replay
from ddpg_lightning.experience.tuning import measure

RARE, DENSE = [0.0] * 49 + [1.0], np.linspace(0, 1, 50)


def gammas(rewards, terminates, actuators, *overrides, has_hindsight=False):
    """At the start, halfway, and past the end."""
    config = load_config(None, ["env.id=any", *overrides])
    replay = Replay(Layout(1, actuators, np.float32), 100, np.random.default_rng(0))
    replay.add(np.zeros((50, 1)), np.zeros((50, actuators)), rewards, np.zeros(1), terminates)
    run = measure(RunStatistics(action_size=actuators), replay, None)
    run = run._replace(has_hindsight=has_hindsight, longest_episode=50)
    for steps in 0, 150_000, 400_000:
        yield recipe(Settings(config.gamma, config.anneal), run._replace(steps=steps)).gamma


@pytest.mark.parametrize(
    ("rewards", "terminates", "actuators", "expected"),
    [
        (RARE, False, 2, [0.93, 0.973542, 0.99]),
        (RARE, False, 1, [0.99] * 3),
        (DENSE, False, 6, [0.99] * 3),
        (DENSE, True, 2, [0.99] * 3),
        (DENSE, True, 3, [0.99, 0.995, 0.9975]),
        ([*DENSE[1:], -5], True, 3, [0.99, 0.995, 0.9975]),
        ([*DENSE[1:], -100], True, 3, [0.99] * 3),
    ],
)
def test_it_follows_the_task(rewards, terminates, actuators, expected):
    assert list(gammas(rewards, terminates, actuators)) == pytest.approx(expected)


def test_the_horizon_grows_only_where_terminations_are_usual():
    assert [horizon_growth(share) for share in (0.3, 0.5, 0.9)] == pytest.approx([1, 2.5, 4])


def test_under_hindsight_it_follows_the_episodes_length():
    expected = [0.96, 0.971716, 0.98]
    assert list(gammas(RARE, False, 4, has_hindsight=True)) == pytest.approx(expected)


@pytest.mark.parametrize(("rewards", "terminates"), [(RARE, False), (DENSE, True)])
def test_a_gamma_that_is_set_holds(rewards, terminates):
    assert list(gammas(rewards, terminates, 3, "gamma=0.95")) == [0.95] * 3
