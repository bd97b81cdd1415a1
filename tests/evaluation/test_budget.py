"""What evaluation may spend."""

import json

import pytest

from tests.helpers import rows

IDLE = ["warmup_steps=1e6", "warmup_episodes=null", "stop.max_episodes=130"]


@pytest.mark.parametrize("threshold", ["null", "5"])
@pytest.mark.parametrize("baseline", ["null", "random"])
def test_it_takes_at_most_a_quarter(train_small, threshold, baseline):
    result = train_small(*IDLE, f"stop.threshold={threshold}", f"baseline={baseline}")
    *scheduled, _ = rows(result.run_dir / "evaluations.csv")
    spent = 0
    for index, row in enumerate(scheduled):
        has_baseline = baseline != "null" and (threshold != "null" or index == 0)
        spent += 20 * row["episodes"] * (1 + has_baseline)
        assert spent <= row["steps"] / 4
    assert spent >= 2600 / 8


def test_the_baseline_plays_each_seed_once(train_small):
    result = train_small("baseline=random", "evaluation.every_steps=50")
    evaluations = rows(result.run_dir / "evaluations.csv")
    assert len({row["baseline"] for row in evaluations}) == 1
    means = [row["mean"] for row in evaluations]
    confirmed = sum(mean > max(means[:index], default=-1e9) for index, mean in enumerate(means))
    # Its two sets of seeds: those that score, and those that confirm a new best.
    baselines_steps = result.summary["eval_steps"] - 200 * (len(evaluations) + confirmed)
    assert baselines_steps == 2 * 200


def test_a_deterministic_episode_is_played_three_times_and_then_once(command, small_config):
    settings = "env.id=tests.untidy:Scripted", "stop.threshold=-2", "stop.max_episodes=99"
    settings += ("env.deterministic=true",)
    out = command("train", small_config, *settings, "evaluation.every_steps=20", "run_dir=run").out
    first, *rest, last = rows("run/evaluations.csv")
    assert (first["episodes"], {row["episodes"] for row in rest}) == (3, {1})
    assert (last["episodes"], last["solved"]) == (10, 1)
    share = (13 + len(rest)) / (15 + 2 * len(rest))
    assert f"every seed gives, against a threshold of -2. Evaluation took {share:.0%}" in out
    scores = json.loads(command("evaluate", "run", "--json").out)
    assert scores["returns"] == pytest.approx([last["mean"]] * 3, rel=1e-12)
    assert (len(set(scores["returns"])), scores["deterministic"]) == (1, True)
    assert len(json.loads(command("evaluate", "run", "--json", "--episodes=7").out)["seeds"]) == 7
