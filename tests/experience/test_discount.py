"""`robust`'s rule for γ."""

import pytest

from ddpg_lightning import load_config
from ddpg_lightning.experience.recipe import RunStatistics, Settings, recipe


def gammas(*overrides, **run):
    """At the start, halfway, and past the end."""
    config = load_config(None, ["env.id=any", *overrides])
    given = Settings(config.gamma, config.anneal)
    return [
        recipe(given, RunStatistics(longest_episode=50, steps=steps, **run)).gamma
        for steps in (0, 50_000, 400_000)
    ]


def test_under_hindsight_it_follows_the_episodes_length():
    assert gammas(has_hindsight=True) == pytest.approx([0.96, 0.971716, 0.98])


def test_where_episodes_terminate_the_horizon_doubles():
    assert gammas(terminates=True) == pytest.approx([0.99, 0.992929, 0.995])


def test_elsewhere_it_is_constant():
    assert gammas(rewards_are_sparse=True) == [0.99] * 3


def test_a_gamma_that_is_set_holds():
    assert gammas("gamma=0.95", has_hindsight=True) == [0.95] * 3
    assert gammas("gamma=0.95", terminates=True) == [0.95] * 3
