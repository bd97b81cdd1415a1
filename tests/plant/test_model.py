import numpy as np
import pytest

from ddpg_lightning.plant.excitation import SIGNIFICANT, excitation
from ddpg_lightning.plant.fitting import fit_model
from ddpg_lightning.plant.linear import fit_linear
from ddpg_lightning.plant.model import Ensemble, free_run
from ddpg_lightning.plant.series import Series, features


def at_random(level, rng):
    return rng.uniform(-1, 1)


def played(control=at_random, valve=lambda x: x, delay=0, noise=0.01, seed=0):
    """Ten episodes of a lag behind a valve."""
    rng, episodes = np.random.default_rng(seed), []
    for _ in range(10):
        levels, actions = [rng.uniform(-1, 1)], [0.0] * delay
        for _ in range(80):
            actions.append(control(levels[-1], rng))
            levels.append(
                0.8 * levels[-1] + 0.3 * valve(actions[-1 - delay]) + rng.normal(0, noise)
            )
        episodes.append((np.array(levels)[:, None], np.array(actions[delay:])[:, None]))
    return Series(episodes)


def test_older_steps_are_read_as_means():
    assert features(np.arange(8.0)[:, None]).tolist() == [0, 1, 2, 3, 4.5, 6.5]


def test_a_free_run_feeds_on_its_own_predictions():
    series = Series([(np.array([[1.0], [-1], [1], [-1]]), np.zeros((3, 1)))])
    halving = Ensemble(np.array([[[-0.5], [0], [0]]]), np.zeros((1, 1, 1)))
    assert free_run(halving, series, 1, np.array([0]), 3).ravel().tolist() == [0.5, 0.25, 0.125]


@pytest.mark.parametrize(("delay", "history"), [(0, 1), (3, 4)])
def test_the_history_covers_the_dead_time(delay, history):
    fit = fit_linear(played(delay=delay))
    assert fit.history == history
    assert fit.errors[history] < 0.1


def test_the_networks_learn_what_a_linear_model_cannot():
    fit = fit_model(played(valve=lambda x: 2 * x * x - 1), histories=(1,), horizon=3, updates=600)
    assert fit.error < fit.linear_error / 4 < fit.unchanged_error / 4


@pytest.mark.parametrize("seed", range(3))
def test_excitation_tells_feedback_from_a_test_and_an_effect_from_none(seed):
    def share(control):
        return excitation(played(control, noise=0.1, seed=seed), 0, 1).share

    assert share(lambda level, _: np.clip(-4 * level, -1, 1)) < 0.01
    assert share(lambda level, _: -np.tanh(3 * level)) < 0.05
    assert share(lambda level, rng: -level + rng.normal(0, 0.1)) > 0.3
    assert excitation(played(delay=5, seed=seed), 0, 1).effect > 2 * SIGNIFICANT
    assert excitation(played(valve=lambda _: 0, seed=seed), 0, 1).effect < SIGNIFICANT
