"""Relabelling is on where it gives true transitions, and off where it would not."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from ddpg_lightning import InputError, assemble, resume
from tests.helpers import IDLE, assert_same_training, fit, rows, small

NEAR = 0.15


class Walk(gymnasium.Env):
    length, near = 15, NEAR
    action_space = spaces.Box(-1, 1, (2,))
    observation_space = spaces.Dict(
        {key: spaces.Box(-9, 9, (2,)) for key in ("observation", "achieved_goal", "desired_goal")}
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        (self.place, self.goal), self.steps = self.np_random.uniform(-1, 1, (2, 2)), 0
        return self.seen(), {}

    def seen(self):
        parts = {"observation": self.place, "achieved_goal": self.place, "desired_goal": self.goal}
        return {key: np.float32(each) for key, each in parts.items()}

    def step(self, action):
        self.place, self.steps = np.clip(self.place + 0.2 * action, -1, 1), self.steps + 1
        self.gap = np.linalg.norm(self.place - self.goal)
        info = {"gap": self.gap, "is_success": self.gap <= self.near}
        reward = self.compute_reward(self.place, np.array(self.goal), info) + self.extra(action)
        return self.seen(), reward, self.terminates(), self.steps == self.length, info

    def compute_reward(self, achieved, desired, info):
        return -float(np.linalg.norm(achieved - desired) > self.near)

    def extra(self, action):
        return 0.0

    def terminates(self):
        return False


class Hidden:
    """The goal is no array of the environment, so the check cannot move it."""

    def reset(self, **arguments):
        first = super().reset(**arguments)
        self.goal = tuple(self.goal)
        return first


class GapInInfo(Walk):
    def compute_reward(self, achieved, desired, info):
        return -float(info["gap"] > self.near)


class OwnGoal(Hidden, Walk):
    def compute_reward(self, achieved, desired, info):
        return -float(np.linalg.norm(achieved - self.goal))


class RareBonus(Walk):
    near = 1e-4  # which chance never reaches

    def extra(self, action):
        return 10.0 * (self.gap <= self.near)


class BonusFromInfo(Walk):
    def compute_reward(self, achieved, desired, info):
        return 5.0 * info["is_success"] - np.linalg.norm(achieved - desired)


class Shaped(Walk):
    def extra(self, action):
        return -0.1 * self.gap


class HiddenShaped(Hidden, Shaped):
    pass


class GoalInObservation(Walk):
    def seen(self):
        return super().seen() | {"observation": np.float32(self.goal - self.place)}


class HiddenBonus(Hidden, Walk):
    def extra(self, action):
        return 10.0 * (self.gap <= self.near)


class BonusForStaying(Walk):
    """It shows only after the steps that the check plays."""

    length, near = 30, 0.5

    def extra(self, action):
        return 10.0 * (self.steps > 25 and self.gap <= self.near)


class Costly(Walk):
    def extra(self, action):
        return -0.1 * np.square(action).sum() - 0.3 * abs(self.place[0])


class Parking(Hidden, Walk):
    """A dense reward. Hitting the wall costs, and ends the episode, as parking does."""

    def compute_reward(self, achieved, desired, info):
        return -float(np.linalg.norm(achieved - desired))

    def extra(self, action):
        return -5.0 * (abs(self.place).max() == 1)

    def terminates(self):
        return abs(self.place).max() == 1 or self.gap <= self.near


class NoisySensor(Walk):
    def seen(self):
        noise = np.random.default_rng().normal(size=2)
        return super().seen() | {"observation": np.float32(noise)}


class Unflagged(Parking):
    """With no success flag at all."""

    reset = Walk.reset

    def step(self, action):
        return *super().step(action)[:4], {}


class OneThrow(Walk):
    length = 1

    def step(self, action):
        self.place = np.zeros(2)
        return super().step(5 * action)


def settings(env, *overrides):
    return small(f"env.id={__name__}:{env.__name__}", "evaluation.episodes=1", *overrides)


UNLEARNED = *IDLE, "stop.max_episodes=60"


@pytest.mark.parametrize(
    ("env", "reason"),
    [
        (GapInInfo, "does not follow the goal"),
        (OwnGoal, "does not follow the goal"),
        (RareBonus, "the reward depends on the goal"),
        (BonusFromInfo, "the reward depends on the goal"),
        (Shaped, "the reward depends on the goal"),
        (GoalInObservation, "the observation depends on the goal"),
    ],
)
def test_it_is_refused_before_training(env, reason, caplog):
    assert assemble(settings(env)).dataset.store.hindsight is None
    assert reason in caplog.text
    with pytest.raises(InputError, match=f"replay.hindsight=true cannot be used: .*{reason}"):
        assemble(settings(env, "replay.hindsight=true"))


def test_an_extra_reward_that_cannot_be_checked_needs_the_users_word(caplog):
    assert assemble(settings(HiddenShaped)).dataset.store.hindsight is None
    assert "set replay.hindsight=true" in caplog.text
    assert assemble(settings(HiddenShaped, "replay.hindsight=true")).dataset.store.hindsight


def test_a_refused_run_equals_one_without_it(train_small):
    train_small(*settings(GapInInfo, "run_dir=auto"))
    train_small(*settings(GapInInfo, "run_dir=off", "replay.hindsight=false"))
    assert_same_training("auto", "off")


@pytest.mark.parametrize("env", [Walk, Costly, Parking, NoisySensor, Unflagged])
def test_it_stays_on_where_it_is_right(env):
    fit(parts := assemble(settings(env, *UNLEARNED)))
    guard = parts.dataset.store.hindsight.guard
    assert guard.mismatches == 0
    assert guard.successes > 0 or env is Unflagged


@pytest.mark.parametrize("env", [Parking, Unflagged])
def test_only_reaching_a_goal_is_learned_as_its_ending(env):
    fit(parts := assemble(settings(env, *UNLEARNED)))
    assert -NEAR - 0.02 < parts.dataset.store.hindsight.ending_closeness <= 0


@pytest.mark.parametrize("env", [HiddenBonus, BonusForStaying])
def test_a_mismatch_that_shows_later_stops_it(env, train_small, caplog):
    parts = assemble(settings(env, *UNLEARNED))
    dataset = parts.dataset
    assert dataset.store.hindsight
    fit(parts)
    assert caplog.text.count("relabelling stops") == 1
    assert len(dataset.sampler().relabelled(dataset.store.replay.draw_indices(500), 1)[1]) == 0

    with pytest.raises(InputError, match=r"replay.hindsight=true cannot be used.*Resume"):
        train_small(*settings(env, *UNLEARNED, "replay.hindsight=true", "run_dir=run"))
    resume("run", progress=False)
    assert rows("run/episodes.csv")[-1]["episode"] == 60


@pytest.mark.parametrize("asked", ["auto", "true"])
def test_a_run_that_relabelled_resumes_once_that_is_refused(train_small, monkeypatch, asked):
    train_small(*settings(Walk, f"replay.hindsight={asked}", "run_dir=run", "stop.max_episodes=6"))
    monkeypatch.setattr(Walk, "compute_reward", GapInInfo.compute_reward)
    resume("run", ["stop.max_episodes=8", *["replay.hindsight=false"] * (asked == "true")], False)
    assert len(rows("run/episodes.csv")) == 8


def test_episodes_of_one_step_are_learned_from_at_once():
    defaults = "warmup_steps=null", "stop.max_episodes=500", "evaluation.every_steps=9999"
    fit(parts := assemble(settings(OneThrow, *defaults)))
    policy, env = parts.agent.target_policy(), OneThrow()
    infos = [env.step(policy(env.reset(seed=seed)[0]))[4] for seed in range(100)]
    assert np.mean([info["is_success"] for info in infos]) > 0.95
