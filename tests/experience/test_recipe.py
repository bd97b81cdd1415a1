"""The rules of `robust`, as a pure function."""

import pytest

from ddpg_lightning.config.schema import AnnealConfig
from ddpg_lightning.experience import tuning
from ddpg_lightning.experience.recipe import RunStatistics, Settings, recipe
from tests.helpers import curves, fit, small_parts

RULES = Settings(
    n_step=None,
    target_rule="adaptive",
    smoothing=None,
    actor_learning_rate=None,
    saturation_penalty=1e-3,
    tau=0.3,
    actor_tau="adaptive",
    correlations=None,
    uniform_share=None,
    warmup_steps=None,
    warmup_episodes=5,
    embedding_size=None,
    activation=None,
    precision="auto",
)
FALLS = {"terminates": True}
GOALS = {"has_hindsight": True}
STATIC = GOALS | {"goals_are_static": True}


@pytest.mark.parametrize(
    ("run", "expected"),
    [
        ({}, {"n_step": 1, "target_rule": "mean", "smoothing": 0.1, "uniform_share": 0}),
        ({}, {"correlations": (0,), "warmup_steps": 5000, "warmup_episodes": 5}),
        (FALLS, {"n_step": 3, "target_rule": "min", "actor_learning_rate": 1e-3}),
        ({"learns_noise": True}, {"smoothing": 0}),
        ({"is_continuous": False}, {"uniform_share": 0.1}),
        ({"rewards_are_sparse": True}, {"correlations": (0, 0.8, 0.97), "n_step": 1}),
        (FALLS | {"updates": 40 * 32}, {"actor_tau": 0.3}),
        (FALLS | {"updates": 180 * 32}, {"actor_tau": 0.1}),
        (FALLS | {"updates": 10**6}, {"actor_tau": 0.02}),
        ({"updates": 10**6}, {"actor_tau": 0.3}),
        (GOALS | FALLS, {"n_step": 1, "warmup_steps": 10_000, "extra_updates_until": 30_001}),
        (STATIC, {"saturation_penalty": 0.05, "uniform_share": 0.3}),
        (STATIC, {"warmup_episodes": None, "extra_updates_until": 0}),
        ({"has_teacher": True}, {"warmup_steps": 0, "uniform_share": 0}),
        ({"input_size": 4}, {"model_width": 64, "activation": "elu", "allows_bf16": False}),
        ({"input_size": 400}, {"model_width": 128, "embedding_size": 64, "allows_bf16": True}),
        ({"rewards_are_costs": True}, {"values_start_at_zero": True}),
    ],
)
def test_each_rule(run, expected):
    values = recipe(RULES, RunStatistics(**run))._asdict()
    assert {name: values[name] for name in expected} == expected


def test_a_value_that_is_given_replaces_its_rule():
    given = {"n_step": 2, "smoothing": 0, "uniform_share": 0.5, "actor_tau": 0.7, "warmup_steps": 0}
    values = recipe(RULES._replace(**given), RunStatistics(20, terminates=True))._asdict()
    assert {name: values[name] for name in given} == given


def test_annealing():
    given = Settings(0.999, AnnealConfig(0.9, 600, noise_steps=100, rate_steps=20))
    gammas = [recipe(given, RunStatistics(steps=steps)).gamma for steps in (0, 300, 600, 9999)]
    assert gammas == pytest.approx([0.9, 0.99, 0.999, 0.999])
    values = recipe(given, RunStatistics(steps=300))
    assert (values.noise_scale, values.smoothing) == (0.5, 0.1)
    assert (values.actor_learning_rate, values.critic_learning_rate) == (1e-4, 2.5e-4)


def test_the_values_in_force_are_logged(train_small):
    result = train_small("env.id=CartPole-v1", "stop.max_episodes=6")
    logged, last = curves(result.run_dir), result.summary["hyperparameters"]
    assert (last["n_step"], last["target_rule"], last["gamma"] > 0.99) == (3, "min", True)
    assert [logged["recipe/n_step"][at][1] for at in (0, -1)] == [1, 3]
    assert [logged["recipe/target_is_min"][at][1] for at in (0, -1)] == [0, 1]


def test_the_replay_is_measured_once_an_episode(monkeypatch):
    sizes, measure = [], tuning.measure
    monkeypatch.setattr(tuning, "measure", lambda *a: sizes.append(len(a[1])) or measure(*a))
    fit(small_parts("stop.max_episodes=5", "updates.per_episode=0"))
    assert sizes == [0, 20, 40, 60, 80, 100]


@pytest.mark.parametrize(
    ("setting", "said"),
    [("gamma=0.99", "gamma stays at 0.99"), ("loss.name=huber", "critics.bins is off")],
)
def test_a_key_that_turns_a_rule_off_says_so(caplog, setting, said):
    small_parts(task := "env.id=tests.start.goals:Point")
    assert said not in caplog.text
    small_parts(task, setting)
    assert said in caplog.text
