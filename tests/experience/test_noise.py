import numpy as np
import pytest

from ddpg_lightning.experience.noise import GaussianNoise, WarmupNoise


@pytest.mark.parametrize("correlation", [0, 0.8, 0.97])
def test_noise_has_its_sigma_at_any_correlation(correlation):
    noise = GaussianNoise(200, np.random.default_rng(0), 0.3, 0, [correlation])
    noise.reset()
    drawn = np.array([noise.sample() for _ in range(500)])
    assert drawn.std() == pytest.approx(0.3, rel=0.05)
    assert (drawn[1:] * drawn[:-1]).mean() / drawn.var() == pytest.approx(correlation, abs=0.01)


def test_each_episode_draws_its_sigma_within_the_octaves():
    noise, sigmas = GaussianNoise(5000, np.random.default_rng(0), 0.2, 2, [0]), []
    for _ in range(300):
        noise.reset()
        sigmas.append(noise.sample().std())
    assert np.percentile(sigmas, [0, 50, 100]) == pytest.approx([0.05, 0.2, 0.8], rel=0.2)


def test_the_warm_ups_noise_turns_correlated_once_an_episode_is_long():
    noise = WarmupNoise(2000, np.random.default_rng(0), [0, 0.97])
    early = set()
    for _ in range(8):
        noise.reset()
        drawn = np.array([noise.sample() for _ in range(200)])
        lagged = (drawn[1:] * drawn[:-1]).mean(axis=1)
        early.add(round(lagged[:149].mean()))
        assert lagged[149:].mean() == pytest.approx(0.97, abs=0.1)
    assert early == {0, 1}
