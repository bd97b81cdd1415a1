import itertools
import math

import numpy as np
import pytest

from ddpg_lightning.evaluation.candidate import RETURN, Candidate, Rank
from ddpg_lightning.evaluation.disasters import Disasters
from ddpg_lightning.evaluation.solve_test import SolveTest, clear_lead
from tests.helpers import fit, small_parts
from tests.toys import Reach


def disasters_in(returns, lengths=None):
    disasters = Disasters()
    for total, length in zip(returns, lengths or [100] * len(returns), strict=True):
        disasters.add("training", total, length, terminated=bool(lengths))
    return disasters


def candidate_of(returns, threshold, best=1000, number=1, seen=()):
    disasters = {RETURN: disasters_in(seen)}
    candidate = Candidate(threshold, SolveTest(number), 10, Rank(0, best), disasters=disasters)
    for each in itertools.cycle(returns):
        if not (candidate.is_scoring or candidate.is_testing):
            return candidate
        candidate.agent.returns.append(each)
        candidate.count(1)


def test_later_tests_are_longer_and_stricter():
    tests = [SolveTest(number) for number in (1, 2, 10)]
    assert [test.fewest_episodes for test in tests] == [174, 211, 306]
    assert [test.z for test in tests] == pytest.approx([2.5758, 2.9352, 3.7430], abs=1e-4)


@pytest.mark.parametrize(("threshold", "solved"), [(199.9, True), (200.1, False)])
def test_solved_is_the_tests_mean_less_z_standard_errors(threshold, solved):
    # The mean is 202, and 2.5758 standard errors are 1.96.
    assert candidate_of([300] * 20 + [212, 192] * 87, threshold).solves is solved


def test_luck_in_the_screening_does_not_count():
    assert not candidate_of([1000] * 20 + [199] * 174, 200).solves


def test_a_hopeless_policy_is_dropped_early():
    assert candidate_of([0, 10], threshold=200).agent.episodes == 3


def test_a_policy_becomes_the_best_only_on_a_full_score():
    assert candidate_of([0, 10], threshold=200, best=-5).agent.episodes == 10


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.normal(94, 30, 600),
        lambda rng: np.where(rng.random(600) < 0.03, -1000.0, 100.0),
    ],
    ids=["just short", "a rare disaster"],
)
def test_looking_many_times_solves_nothing_by_luck(draw):
    def is_fooled(rng):
        number = 1
        for _ in range(60):
            if (candidate := candidate_of(draw(rng).tolist(), 95, number=number)).solves:
                return True
            number += candidate.test.episodes > 0
        return False

    assert sum(is_fooled(np.random.default_rng(seed)) for seed in range(20)) <= 1


def test_a_disaster_in_one_episode_of_200_fools_the_test_only_until_one_is_seen():
    def passes(seen):
        rng = np.random.default_rng(0)
        draws = np.where(rng.random((100, 3000)) < 0.005, -1000, rng.normal(100, 5, (100, 3000)))
        return sum(candidate_of(each.tolist(), 95, seen=seen).solves for each in draws)

    assert passes([100, 100, 100, 100]) > 25  # the true mean is 94.5
    assert passes([100, 100, 100, -1000]) <= 1


def test_a_wide_margin_needs_no_longer_test_after_early_crashes():
    crashes = [-200, -150, -600, 240, 250, 245, 250, -100]
    assert candidate_of([220, 280], 200, seen=crashes).agent.episodes == 194


@pytest.mark.parametrize(
    ("returns", "lengths", "worst"),
    [
        ([-9e4, -2e5, -5e4, -1e4, -100, -9, -8], None, math.inf),  # it only learns
        ([-9e4, -2e5, -5e4, *[-9] * 20, -500], None, -500),
        ([-5000, -30, -35, -20], None, -5000),
        ([-110, -120, -100], [30, 50, 40], -120),  # crashes
        ([-110, -120, -100], [50, 50, 50], math.inf),  # a time limit
    ],
)
def test_what_counts_as_a_disaster(returns, lengths, worst):
    assert disasters_in(returns, lengths).worst(goal=-10) == worst


def test_a_lead_must_be_large_enough_to_matter():
    assert (clear_lead([-10, 0, 10]), clear_lead([-200, -200])) == pytest.approx((0.5, 0.2))
    assert clear_lead([0, 0]) > 0


def test_no_seed_is_used_for_two_scores_or_for_training_too(monkeypatch):
    seeds, reset = [], Reach.reset
    monkeypatch.setattr(
        Reach, "reset", lambda env, seed: seeds.append(seed) or reset(env, seed=seed)
    )
    parts = small_parts("stop.threshold=-2", "stop.max_episodes=100")
    fit(parts)
    assert parts.threshold_stop.solved
    # The first evaluation's first episode is played again, to see that it repeats.
    assert len(set(seeds)) == len(seeds) - 1 > 194 + parts.dataset.episodes
