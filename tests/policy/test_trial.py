import itertools
from types import SimpleNamespace

import pytest

from ddpg_lightning.evaluation.solve_test import Goal, clear_lead, run_trial
from tests.helpers import fit, small_parts
from tests.toys import Reach


def verdict_on(returns, threshold, best=1000):
    source, played = itertools.cycle(returns), []

    def play(count):
        played.extend(itertools.islice(source, count))
        return played[-count:]

    goal = threshold if isinstance(threshold, Goal) else Goal(threshold)
    mean, solved = run_trial(play, goal.is_in_reach, best, 10)
    return SimpleNamespace(mean=mean, solved=solved, episodes=len(played))


@pytest.mark.parametrize(("threshold", "solved"), [(200.9, True), (201.0, False)])
def test_solved_is_the_mean_of_100_less_its_standard_error(threshold, solved):
    # The mean is 202, and its standard error 1.005.
    verdict = verdict_on([212, 192], threshold)
    assert (verdict.solved, verdict.mean, verdict.episodes) == (solved, 202, 100)


@pytest.mark.parametrize(
    ("leads", "ahead"), [([14.1, -5.9], True), ([14, -6], False), ([0], False)]
)
def test_clearly_ahead_is_four_standard_errors(leads, ahead):
    assert verdict_on(leads, clear_lead([7, 7])).solved is ahead


@pytest.mark.parametrize(("lead", "ahead"), [(0.51, True), (0.49, False)])
def test_a_certain_lead_must_also_be_a_twentieth_of_the_baselines_spread(lead, ahead):
    assert verdict_on([lead], clear_lead([-10, 0, 10])).solved is ahead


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


@pytest.mark.parametrize(("lead", "ahead"), [(0.21, True), (0.19, False)])
def test_a_baseline_that_never_varies_must_be_led_by_a_thousandth(lead, ahead):
    assert verdict_on([lead], clear_lead([-200, -200])).solved is ahead
