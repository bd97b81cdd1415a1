import itertools
import math

import numpy as np
import pytest
from scipy import stats

from ddpg_lightning.studies.report.statistics import (
    interquartile_mean,
    probability_of_beating,
    quartile_curves,
    sudden_drops,
)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([5, 8, 4, 38, 8, 6, 9, 7, 7, 3, 1, 6], (5 + 6 + 6 + 7 + 7 + 8) / 6),
        ([-1000, 1, 2, 6, 1000], 3),
        ([1, 2, 9], 4),
        ([7], 7),
    ],
)
def test_interquartile_mean_drops_a_quarter_from_each_end(values, expected):
    assert interquartile_mean(values).value == pytest.approx(expected)


def test_bootstrap_interval_matches_that_of_all_possible_resamples():
    values = [1, 2, 4, 7, 11]
    exact = [np.mean(sorted(each)[1:4]) for each in itertools.product(values, repeat=5)]
    low, high = interquartile_mean(values).interval
    assert np.percentile(exact, 1.5) <= low <= np.percentile(exact, 3.5)
    assert np.percentile(exact, 96.5) <= high <= np.percentile(exact, 98.5)


def test_interval_does_not_depend_on_the_order_of_runs():
    assert interquartile_mean([3, 1, 4, 15, 9, 2]) == interquartile_mean([1, 2, 3, 4, 9, 15])


def test_four_seeds_give_no_interval():
    assert interquartile_mean([1, 2, 3, 4]).interval is None
    assert probability_of_beating([1, 2, 3, 4], [1, 2, 3, 4, 5]).interval is None


def test_probability_counts_pairs_won_and_half_of_the_ties():
    # 1 wins nothing; 3 beats 2 and ties with 3; 5 beats both.
    assert probability_of_beating([1, 3, 5], [2, 3]).value == pytest.approx(3.5 / 6)
    assert probability_of_beating([-math.inf, 1], [-math.inf]).value == pytest.approx(0.75)


def test_a_clean_sweep_of_five_seeds_is_not_certainty():
    # At p = 0.642 the variance is 0.642 × 0.358 × (1 + 4 × (0.264 + 0.391)) / 25 = 0.0333,
    # and 0.642 + 1.96 × √0.0333 = 1.000.
    won = probability_of_beating([6, 7, 8, 9, 10], [1, 2, 3, 4, 5])
    assert won.value == 1
    assert won.interval == pytest.approx((0.642, 1), abs=0.001)
    lost = probability_of_beating([1, 2, 3, 4, 5], [6, 7, 8, 9, 10])
    assert lost.interval == pytest.approx((1 - won.interval[1], 1 - won.interval[0]))


@pytest.mark.parametrize("shift", [0, 1, 2.5])
def test_probability_interval_covers_the_truth_with_five_seeds(shift):
    rng = np.random.default_rng(1)
    truth = stats.norm.cdf(shift / math.sqrt(2))
    intervals = [
        probability_of_beating(rng.normal(shift, 1, 5), rng.normal(0, 1, 5)).interval
        for _ in range(400)
    ]
    assert np.mean([low <= truth <= high for low, high in intervals]) >= 0.93


@pytest.mark.parametrize(
    ("means", "expected"),
    [
        ([0, 50, 100], 0),
        ([0, 100, 76], 0),
        ([0, 100, 75], 1),
        ([0, 60, 30, 100, 50, 60, 90], 3),
        ([5, 5, 5], 0),
        ([], 0),
    ],
)
def test_sudden_drops(means, expected):
    assert sudden_drops(np.array(means, dtype=float)) == expected


def test_a_run_that_ends_early_stays_in_the_curve():
    early = np.array([0, 10]), np.array([0, 100])
    late = np.array([0, 20]), np.array([0, 20])
    axis, (low, median, high) = quartile_curves([early, late], points=3)
    assert axis.tolist() == [0, 10, 20]
    assert median.tolist() == [0, 55, 60]
    assert (low[-1], high[-1]) == (40, 80)
