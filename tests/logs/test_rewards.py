"""Logged rewards: from `data.reward`, through `env.wrappers`, and beside the live ones."""

from pathlib import Path

import gymnasium
import numpy as np
import pytest

from ddpg_lightning import InputError, RunError
from tests.logs.tanks import HERE, TANK, USUAL, read, steps, text

pytestmark = pytest.mark.usefixtures("here")
ROWS = steps(2, 3)
PAID = text(ROWS, *USUAL, "terminated")
UNPAID = text(ROWS, *USUAL[:3], "terminated")
REWARDS = np.array([-8.875, -8.75, -8.625, -7.875, -7.75, -7.625])


def test_a_reward_function_sees_each_next_observation(caplog):
    logs = read(UNPAID + "5,9,,\n", f"data.reward={HERE}:distance")
    assert logs.rewards.tolist() == [-8.875, -8.75, -7.875, -7.75, -4]
    assert logs.terminated.tolist() == [False, True]
    assert "the last step of 1 episode is left out" in caplog.text


def test_a_reward_that_needs_no_outcome_keeps_the_terminations(caplog):
    logs = read(PAID, f"data.reward={HERE}:effort")
    assert logs.rewards.tolist() == [-0.5] * 6
    assert logs.terminated.all()
    assert "takes the place of the column 'reward'" in caplog.text


def by_key(observation, action, next_observation):
    return (next_observation["achieved_goal"] - observation["achieved_goal"]).sum(axis=1) + action


def test_a_reward_function_gets_a_dict_of_rows():
    names = [f"{key}_goal[{index}]" for key in ("achieved", "desired") for index in range(8)]
    content = ",".join([*names, "action"]) + "\n" + "0," * 16 + "2\n" + "1," * 16 + "\n"
    bits = "env.id=tests.start.goals:Bits", "env.names=[]", f"data.reward={__name__}:by_key"
    assert read(content, *bits).rewards.tolist() == [10]


def of_one_row(observation, action, next_observation):
    return observation[0]


def undefined(observation, action, next_observation):
    return np.where(observation[:, 0] == 1, np.nan, 0)


@pytest.mark.parametrize(
    ("name", "kind", "words"),
    [
        (f"{__name__}:of_one_row", InputError, "one number for each of 6 rows"),
        (f"{__name__}:undefined", InputError, r"gave nan for the observation \[1. 9.\]"),
        (f"{HERE}:distanse", InputError, "Did you mean 'distance'"),
        ("math:sqrt", RunError, "data.reward raised TypeError"),
    ],
)
def test_a_faulty_reward_function(name, kind, words):
    with pytest.raises(kind, match=words):
        read(UNPAID, f"data.reward={name}")


class InCents(gymnasium.RewardWrapper):
    def reward(self, reward):
        return 100 * reward


class Worn(gymnasium.Wrapper):
    def step(self, action):
        observation, reward, terminated, truncated, info = self.env.step(action)
        reward -= info.get("wear", 0) + 10 * terminated
        return observation, reward, terminated, truncated, info


class Trips(gymnasium.Wrapper):
    def step(self, action):
        observation, reward, terminated, *rest = self.env.step(action)
        return observation, reward, terminated or observation[0] > 1, *rest


class Peeks(gymnasium.RewardWrapper):
    def reward(self, reward):
        return reward - self.unwrapped.age


def under(name):
    return f"env.wrappers={__name__}:{name}"


def test_rewards_pass_through_wrappers(caplog):
    assert read(PAID, under("InCents")).rewards.tolist() == (100 * REWARDS).tolist()
    computed = read(UNPAID, under("InCents"), f"data.reward={HERE}:effort")
    assert computed.rewards.tolist() == [-50] * 6
    worn = read(text(ROWS, *USUAL, "terminated", "time", time="wear"), under("Worn"))
    assert worn.rewards.tolist() == (REWARDS - [0, 2, 14, 0, 2, 14]).tolist()
    assert read(PAID, under("Trips")).lengths.tolist() == [3, 1]
    assert "leaving out 2 steps" in caplog.text


@pytest.mark.parametrize(("name", "words"), [("Worn", r"info\['wear'\]"), ("Peeks", "'age'")])
def test_a_wrapper_that_needs_what_was_not_logged(name, words):
    with pytest.raises(InputError, match=words):
        read(PAID, under(name))


def test_a_written_log_is_wrapped_once(train_small, command):
    train_small(*TANK, under("InCents"), "stop.max_episodes=1", "run_dir=run")
    assert command("evaluate", "run", "--episodes=1", "--trace=one.csv").code == 0
    logs = read(Path("one.csv"), under("InCents"))
    gaps = np.abs(np.diff(logs.observations[1:]).ravel())
    assert logs.rewards[:-1] == pytest.approx(-100 * gaps, abs=1e-3)


def test_a_log_at_its_set_point_makes_no_live_reward_an_outlier(train_small, caplog):
    Path("log.csv").write_text("level,wanted,action,reward\n" + "0.5,0.5,0,-0.0001\n" * 6000)
    train_small(*TANK, "data=log.csv", "stop.max_episodes=3")
    assert "Learning from 5,999 logged steps" in caplog.text
    assert "Warning" not in caplog.text
