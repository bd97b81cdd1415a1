"""The values that `robust` takes from the task, and the parts that it makes way for."""

import numpy as np
import pytest
import torch
from hypothesis import given, strategies

from ddpg_lightning import load_config
from ddpg_lightning.agent.targets import BuiltInTarget, TargetNetworks
from ddpg_lightning.experience.tuning import are_action_costs, are_sparse
from tests.helpers import BRIEF, batch_of, fit, small_parts


@pytest.mark.parametrize(
    ("rewards", "sparse"),
    [
        ([0] * 19 + [1], True),
        ([0] * 8 + [1] * 2, False),
        ([-1] * 19 + [0], True),
        ([0] * 4 + [1] * 6, False),
        ([-1] * 9 + [-1000], False),
        (range(10), False),
    ],
)
def test_which_rewards_are_sparse(rewards, sparse):
    assert are_sparse(np.float32(rewards)) == sparse


@given(strategies.lists(strategies.integers(-9, 9), min_size=2), strategies.integers(-20, 20))
def test_sparsity_has_no_unit(rewards, octaves):
    assert are_sparse(np.float32(rewards)) == are_sparse(np.float32(rewards) * 2.0**octaves)


def test_a_cost_of_acting_alone_says_nothing_of_the_goal():
    actions, states = np.random.default_rng(0).uniform(-1, 1, (2, 200, 2))
    costs = 5 - 0.1 * np.square(actions).sum(axis=1)
    assert are_action_costs(costs, actions)
    assert not are_action_costs(costs + 0.01 * states[:, 0], actions)


@pytest.mark.parametrize(("rule", "value"), [("mean", 2.0), ("min", 1.5)])
def test_the_two_rules_of_the_adaptive_target(rule, value):
    networks = TargetNetworks(None, lambda x: x, lambda *_: torch.tensor([[1.0], [3.0]]), None)
    batch = batch_of(next_observations=[[0]], rewards=[1], discounts=[0.5])
    assert BuiltInTarget(rule)(batch, networks).item() == value


@pytest.mark.parametrize(
    ("env", "rule", "n_step", "correlations", "uniform_share"),
    [
        ("Reacher-v5", "mean", 1, (0,), 0),
        ("Hopper-v5", "min", 3, (0,), 0),
        ("MountainCar-v0", "mean", 1, (0, 0.8, 0.97), 0.1),
    ],
)
def test_a_run_reads_its_task(env, rule, n_step, correlations, uniform_share):
    parts = small_parts(
        f"env.id={env}", "stop.max_episodes=3", "evaluation.episodes=1", "warmup_steps=9"
    )
    fit(parts)
    dataset, explorer = parts.dataset, parts.dataset.collector.explorer
    assert (dataset.hyperparameters.target_rule, dataset.hyperparameters.n_step) == (rule, n_step)
    assert (explorer.noise.correlations, explorer.uniform_share) == (correlations, uniform_share)
    assert hasattr(parts.agent, "noise_sigmas") == (uniform_share == 0)


def test_bins_that_a_file_asks_for_are_not_dropped_in_silence():
    with pytest.raises(ValueError, match="a loss of its own"):
        load_config({"env.id": "any", "critics.bins": 48, "loss.name": "huber"})


def test_values_start_near_zero_where_every_reward_is_a_cost(here):
    parts = small_parts("stop.max_episodes=4", "updates={per_episode: 0, per_step: 0.1}")
    fit(parts)
    values = parts.agent.values(torch.zeros(1, 1), torch.zeros(1, 1))
    assert 0 < parts.agent.updates < 3
    assert values.abs().max() < 0.1 * abs(parts.agent.head.support.mean())


@pytest.mark.parametrize(
    ("layer", "overrides", "entropy"),
    [
        ({}, [], -1),
        ({}, ["noise.sigma=0.3"], None),
        ({}, ["noise.sigma=0.3", "noise.entropy=-2"], -2),
        ({"noise": {"entropy": -2, "sigma": 0.2}}, ["noise.sigma_octaves=1"], None),
        ({"version": 3, "noise": {"sigma": 0.2}}, [], None),
    ],
)
def test_a_noise_that_is_set_replaces_the_learned_one(layer, overrides, entropy):
    assert load_config(layer | {"env": {"id": "any"}}, overrides).noise.entropy == entropy


def test_the_critics_read_the_change_that_an_action_will_make(here):
    parts = small_parts("env.id=Pendulum-v1", "stop.max_episodes=3", "warmup_episodes=1")
    fit(parts)
    torques = torch.tensor([[-1.0], [1.0]])
    features = parts.agent.embedding.features(torch.zeros(2, 3), torques)
    # After the torque come the changes of cos, sin and speed. The two torques' speeds differ by
    # 0.6, which is about one deviation of that change.
    assert (features[1] - features[0])[3] == pytest.approx(1, abs=0.35)


def test_init_from_keeps_the_other_runs_kind_of_critics(trained, train_small):
    run = trained("critics={bins: null, activation: relu}", BRIEF)
    carried = train_small(f"init_from={run}", "stop.max_episodes=4").run_dir
    assert load_config(carried / "config.yaml").critics == load_config(run / "config.yaml").critics


def test_effort_widens_the_critics_and_not_the_policy():
    parts = small_parts(
        "effort=4", "network.hidden=[128, 128]", "critics.embedding=64", "updates.per_episode=0"
    )
    fit(parts)
    agent = parts.agent
    assert [layer.outputs for layer in agent.critics.layers] == [192, 192, 48]
    assert [layer.outputs for layer in agent.actor.layers] == [128, 128, 1]
    assert (agent.encoder.f.layers[-1].outputs, agent.updates) == (96, 280)


def test_a_deepmind_control_task_trains_by_id(train_small):
    pytest.importorskip("labmaze")
    settings = "env.id=dm_control/cartpole-swingup-v0", "env.max_episode_steps=50"
    summary = train_small(*settings, "stop.max_episodes=2", "evaluation.episodes=1").summary
    assert (summary["steps"], summary["seeds_repeat"]) == (100, True)
