import itertools

import pytest

from ddpg_lightning.policy.evaluation import Played
from ddpg_lightning.policy.trial import run_trial
from tests.helpers import fit, small_parts
from tests.toys import Reach


def verdict_on(returns, threshold, best=1000):
    source = itertools.cycle(returns)
    return run_trial(
        lambda n: Played([next(source) for _ in range(n)], [7] * n), threshold, best, 10
    )


@pytest.mark.parametrize(("threshold", "solved"), [(200.9, True), (201.0, False)])
def test_solved_is_the_mean_of_100_less_its_standard_error(threshold, solved):
    # The mean is 202, and its standard error 1.005.
    verdict = verdict_on([212, 192], threshold)
    assert (verdict.solved, verdict.mean, verdict.episodes, verdict.steps) == (
        solved,
        202,
        100,
        700,
    )


def test_a_hopeless_policy_is_dropped_early():
    assert verdict_on([0, 10], threshold=200).episodes == 3


def test_a_policy_becomes_the_best_only_on_a_full_score():
    assert verdict_on([0, 10], threshold=200, best=-5).episodes == 10


def test_no_seed_is_used_twice_in_a_run(monkeypatch):
    seeds, reset = [], Reach.reset
    monkeypatch.setattr(
        Reach, "reset", lambda env, seed: seeds.append(seed) or reset(env, seed=seed)
    )
    parts = small_parts("stop.threshold=-2", "stop.max_episodes=100")
    fit(parts)
    assert parts.threshold_stop.solved
    assert len(set(seeds)) == len(seeds) > 100 + parts.dataset.episodes
