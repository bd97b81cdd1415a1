"""A relabelled transition is what the environment would have given under that goal."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from ddpg_lightning import InputError, resume
from ddpg_lightning.envs.metrics import MeasuredStep, MetricLog
from ddpg_lightning.experience import other_goals
from tests.helpers import assert_carried_on, fit, rows, small_parts
from tests.start.goals import EFFORT, NEAR

POINT = "env.id=tests.start.goals:Point"
ACHIEVED, DESIRED = slice(-6, -4), slice(-4, -2)


def played(*overrides):
    """With no learning."""
    unlearned = "warmup_steps=9999", "warmup_episodes=null", "stop.max_episodes=40"
    parts = small_parts(POINT, *unlearned, "evaluation.episodes=1", *overrides)
    fit(parts)
    return parts.dataset


@pytest.mark.parametrize(
    "overrides",
    [
        [],
        ["env.kwargs.stops=true"],
        ["env.id=tests.start.goals:Declared", "env.kwargs.stops=true", "stop.max_episodes=2"],
        ["env.id=tests.start.goals:Batched"],
        ["policy.stack=2", "updates.every_steps=3", "replay.capacity=310"],
        ["env.workers=2", "updates.max_wait=7", "stop.max_episodes=10"],
    ],
    ids=["plain", "stops", "declared", "batched", "stacked and wrapped round", "workers"],
)
def test_rewards_and_endings_are_those_of_the_new_goal(overrides):
    dataset = played(*overrides)
    indices = dataset.store.replay.draw_indices(2000)
    (block, changed), real = (
        dataset.sampler().relabelled(indices, n=3),
        dataset.sampler().transitions(indices),
    )
    before, after, actions, rewards, discounts = (each[changed] for each in block[:5])
    assert len(changed) == pytest.approx(1600, abs=80)
    assert (before[:, DESIRED] == after[:, DESIRED]).all()
    assert (before[:, 2:4] == before[:, DESIRED]).all()  # in the oldest frame too
    assert (before[:, DESIRED] != real.observations[changed, DESIRED]).all()
    assert after[:, ACHIEVED] == pytest.approx(before[:, ACHIEVED] + 0.2 * actions, abs=1e-5)
    is_near = np.linalg.norm(after[:, ACHIEVED] - after[:, DESIRED], axis=1) < NEAR
    assert 0.1 < is_near.mean() < 0.9
    assert rewards == pytest.approx(is_near - 1 - EFFORT * abs(actions).sum(axis=1), abs=1e-5)
    stops = "env.kwargs.stops=true" in overrides
    assert discounts == pytest.approx(dataset.gamma * ~(is_near & stops))


def test_a_held_action_is_paid_for_each_of_its_steps():
    dataset = played("policy.action_repeat=2", "stop.max_episodes=5")
    block, changed = dataset.sampler().relabelled(dataset.store.replay.draw_indices(500), 1)
    before, _, actions, rewards = (each[changed] for each in block[:4])
    gaps = [before[:, ACHIEVED] + 0.2 * k * actions - before[:, DESIRED] for k in (1, 2)]
    far = (np.linalg.norm(gaps, axis=2) >= NEAR).sum(axis=0)
    assert rewards == pytest.approx(-far - 2 * EFFORT * abs(actions).sum(axis=1), abs=1e-5)


def test_a_goal_that_never_varies_is_scaled_as_the_achieved_ones_are():
    dataset = played("env.kwargs.is_fixed=true", "stop.max_episodes=5")
    dataset.refresh()
    scaling = dataset.scaling
    assert scaling.scale[DESIRED].min() > 0
    assert (scaling.scale[DESIRED] == scaling.scale[ACHIEVED]).all()
    assert (scaling.centre[DESIRED] == scaling.centre[ACHIEVED]).all()


def test_it_solves_the_bits_with_no_setting(command, caplog):
    settings = (
        "env.id=tests.start.goals:Bits",
        "stop.max_steps=2500",
        "network.hidden=[64,64]",
        "critics.embedding=0",
        "evaluation.every_steps=9999",
    )
    assert command("train", *settings, "run_dir=run").code == 0
    assert caplog.text.count("hindsight") == 1
    assert rows("run/evaluations.csv")[-1]["is_success"] > 0.3
    scores = json.loads(
        command("evaluate", "run/policy.safetensors", "--json", "--env", settings[0][7:]).out
    )
    assert scores["metrics"]["is_success"]["mean"] > 0.6


@pytest.mark.parametrize(
    ("info", "figure"),
    [({"success": True}, 1), ({"success": True, "is_success": 0}, 0), ({"success": "yes"}, None)],
)
def test_success_may_be_spelt_as_the_mazes_do(info, figure):
    log = MetricLog({}, unasked={"is_success": "last"})
    log.add(MeasuredStep(None, None, info, False), None)
    assert log.reduced() == {"is_success": figure}


@pytest.mark.parametrize(
    ("info", "is_success"),
    [({"is_success": True}, True), ({"success": 1}, True), ({"success": 0}, False), ({}, False)],
)
def test_a_termination_with_no_success_flag_is_not_taken_for_the_goal(info, is_success):
    goal_reward = SimpleNamespace(reward=lambda achieved, desired, _: -abs(achieved - desired))
    step = other_goals.GoalStep(0, 2, 0, info, -2, True)
    assert other_goals.paid_for(step, goal_reward).is_success == is_success


def test_a_run_resumes_exactly(train_small):
    settings = POINT, "env.kwargs.stops=true", "require.push.max=0.5", "env.metrics.push=mean"
    train_small(*settings, "run_dir=whole")
    train_small(*settings, "run_dir=parts", "stop.max_episodes=6")
    resume("parts", ["stop.max_episodes=10"], progress=False)
    assert_carried_on("whole", "parts")


def test_a_run_that_began_without_it_goes_on_without_it(here):
    first = small_parts(POINT, "replay.hindsight=false", "stop.max_episodes=5")
    fit(first).save_checkpoint("old.ckpt")
    fit(whole := small_parts(POINT, "replay.hindsight=false"))
    fit(resumed := small_parts(POINT), ckpt_path="old.ckpt")
    assert torch.equal(whole.agent.actor.weights, resumed.agent.actor.weights)


@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ("env.wrappers=tests.start.goals:Doubled", "the reward depends on the goal"),
        ("env.wrappers=tests.start.goals:Tenth", "the reward depends on the goal"),
        ("env.wrappers=tests.start.goals:Stretched", "changes the goals"),
        ("env.wrappers=FlattenObservation", "changes the goals"),
        ("policy.track=[0,2]", "policy.track"),
    ],
)
def test_it_stays_off_where_it_would_be_wrong(setting, reason, caplog):
    assert small_parts(POINT, setting).dataset.store.hindsight is None
    assert reason in caplog.text
    with pytest.raises(InputError, match=reason):
        small_parts(POINT, setting, "replay.hindsight=true")
