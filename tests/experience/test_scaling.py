import numpy as np
import pytest

from ddpg_lightning.config.schema import ScalingConfig
from ddpg_lightning.experience.scaling import Scaling


def scaling_of(observations):
    scaling = Scaling(ScalingConfig(observations=True), observations.shape[1])
    scaling.observe(observations, np.zeros(len(observations)))
    scaling.refresh(1, lambda: observations)
    return scaling


def test_scaling_changes_only_when_refreshed():
    scaling = Scaling(ScalingConfig(observations=True, reward_size=0.1), 1)
    scaling.observe(np.array([[1.0], [1.0]]), np.array([0.0, 0.0]))
    scaling.refresh(1, None)
    scaling.observe(np.array([[5.0], [5.0]]), np.array([-6.0, 2.0]))
    assert scaling.reward_scale == 1
    scaling.refresh(2, None)
    assert scaling.scaled(np.array([[5.0], [2.0]])).tolist() == [[1], [-0.5]]
    assert scaling.reward_scale == pytest.approx(0.05)


def test_a_constant_that_wobbles_by_rounding_is_hidden():
    assert scaling_of(np.array([[1.0, 1.0], [1 + 2e-7, 1.002]])).scale == pytest.approx([0, 1000])


@pytest.mark.parametrize("outlier", [9999, -1e9, 3e38])
def test_outliers_leave_the_scale_to_the_others(outlier):
    readings = np.random.default_rng(0).normal(20, 2, (1000, 1))
    readings[::400] = outlier
    scaling = scaling_of(readings)
    assert (scaling.centre[0], scaling.scale[0]) == pytest.approx((20, 0.5), rel=0.05)
    assert np.abs(scaling.scaled(readings)).max() < 100


def test_a_rare_flag_and_a_heavy_tail_are_no_outliers():
    readings = np.column_stack(
        [np.arange(1000) == 7, np.random.default_rng(0).lognormal(size=1000)]
    )
    assert scaling_of(readings).scale == pytest.approx(1 / readings.std(axis=0))


def test_a_one_hot_observation_is_not_searched_for_outliers():
    scaling = Scaling(ScalingConfig(observations=True), 50)
    scaling.observe(np.eye(50), np.zeros(50))
    scaling.refresh(1, lambda: pytest.fail("it read the replay"))
    assert scaling.scale == pytest.approx([1 / 0.14] * 50)
