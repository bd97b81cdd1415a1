"""`imitate`, and `Residual`, start from the controller and do not fall below it."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces

from ddpg_lightning import InputError, resume
from ddpg_lightning.agent.terms.imitation import gradient_size, imitation_loss
from ddpg_lightning.experience.cloning import Cloning, TeacherCloning
from tests.helpers import assert_carried_on, fit, rows, small_parts

HERE = "tests.start.test_imitating"
LEDGE = f"env.id={HERE}:Ledge", "warmup_steps=200", "warmup_episodes=null"
IMITATE = f"imitate={HERE}:slow"


class Ledge(gymnasium.Env):
    """Stay at 0. It drifts away by itself, and past ±1 it falls."""

    observation_space = spaces.Box(-2, 2, (1,))
    action_space = spaces.Box(-5, 5, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.steps = self.np_random.choice([-0.5, 0.5], 1), 0
        return self.place.astype(np.float32), {}

    def step(self, action):
        self.place, self.steps = 1.2 * self.place + 0.1 * action, self.steps + 1
        gap = abs(self.place[0])
        return self.place.astype(np.float32), 1 - gap, bool(gap > 1), self.steps == 25, {}


def slow(observation):
    return -3 * observation


def test_the_terms():
    advice = torch.tensor([[0.5, 0.0, 2.0], [9.0, 9.0, 0.0]])
    assert imitation_loss(torch.ones(2, 2), advice[:, :2], advice[:, 2]) == 1.25
    assert Cloning().weight == 12.5
    assert gradient_size(lambda a: 4 * a[:, 0], torch.zeros(9, 4)) == pytest.approx(2)


def test_cloning_loosens_on_good_episodes_and_tightens_on_bad_ones():
    cloning = TeacherCloning(steps=20, episodes=None, is_continuous=True)
    for steps, total in (10, 9.0), (20, 11.0):
        assert cloning.is_leading
        cloning.end_episode(total, steps, is_noiseless=False)
    for _ in range(10):
        cloning.end_episode(13.0, 20, is_noiseless=False)
    assert cloning.tolerance == pytest.approx(0.05 * np.exp(1.5))
    cloning.end_episode(-100.0, 20, is_noiseless=False)
    assert cloning.tolerance == pytest.approx(0.05005)  # the floor, after 20 steps


def test_one_mishap_of_the_controller_does_not_excuse_a_worse_actor():
    cloning = TeacherCloning(steps=5, episodes=None, is_continuous=True)
    for steps, total in enumerate([100.0, 102.0, 98.0, 101.0, -200.0, *[90.0] * 20], 1):
        cloning.end_episode(total, steps, is_noiseless=False)
    assert cloning.tolerance == pytest.approx(0.05, rel=0.01)


@pytest.mark.parametrize(
    "start",
    [IMITATE, f"env.wrappers=[{{name: Residual, args: {{controller: '{HERE}:slow'}}}}]"],
    ids=["imitate", "Residual"],
)
def test_it_never_falls_and_ends_above_the_controller(train_small, start):
    settings = "stop.max_episodes=50", "evaluation.every_steps=100", "evaluation.episodes=4"
    train_small(*LEDGE, start, f"baseline={HERE}:slow", *settings, "run_dir=run")
    assert {row["length"] for row in rows("run/episodes.csv")} == {25}
    leads = [row["mean"] - row["baseline"] for row in rows("run/evaluations.csv")]
    assert min(leads) > -2  # of about 20
    assert leads[-1] > 1.5


def test_the_controller_sees_from_under_the_wrappers_and_its_moves_are_limited():
    parts = small_parts(
        *LEDGE,
        IMITATE,
        "env.wrappers=TimeAwareObservation",
        "env.max_episode_steps=25",
        "policy.max_move=2",
        "stop.max_episodes=2",
    )
    fit(parts)
    frames, targets = (
        parts.dataset.store.replay.steps.arrays[name][:50] for name in ("observation", "advice")
    )
    wanted = (-3 * frames[:, 1] - 5 * frames[:, 0]) / 2
    assert targets[:, 0] == pytest.approx(wanted.clip(-1, 1), abs=1e-4)


def test_a_run_resumes_exactly_and_can_be_imitated_on_workers(train_small):
    train_small(*LEDGE, IMITATE, "run_dir=whole", "stop.max_episodes=12")
    train_small(*LEDGE, IMITATE, "run_dir=parts", "stop.max_episodes=9")
    resume("parts", ["stop.max_episodes=12"], progress=False)
    assert_carried_on("whole", "parts")
    train_small(*LEDGE, "imitate=whole", "env.workers=1", "run_dir=copy", "stop.max_episodes=4")
    assert {row["length"] for row in rows("copy/episodes.csv")} == {25}
    with pytest.raises(InputError, match="It had none, and this has ClipReward"):
        small_parts(
            *LEDGE, "imitate=whole", "env.wrappers={name: ClipReward, args: {min_reward: 0}}"
        )


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (["imitate=random"], "a controller or a run"),
        (["imitate=nowhere"], "imitate: 'nowhere' is not a run"),
        (
            [IMITATE, "env.wrappers=[{name: RescaleAction, args: {min_action: 0, max_action: 1}}]"],
            "change the action",
        ),
        ([IMITATE, "init_from=run"], "each give the first actor"),
    ],
)
def test_refusals(settings, words, here):
    with pytest.raises(InputError, match=words):
        small_parts(*LEDGE, *settings)
