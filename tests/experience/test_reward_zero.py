"""A constant added to every reward changes nothing that the agent learns from."""

import gymnasium
import numpy as np
import pytest
import torch

from ddpg_lightning.config.schema import ScalingConfig
from ddpg_lightning.experience.reward_zero import zero_of
from ddpg_lightning.experience.scaling import Scaling
from ddpg_lightning.experience.transitions import Transitions
from tests.helpers import fit, small_parts
from tests.toys import Reach


class Offset(Reach):
    def __init__(self, offset, is_sparse=False):
        super().__init__()
        self.offset, self.is_sparse = offset, is_sparse

    def step(self, action):
        observation, reward, *rest = super().step(action)
        return (
            observation,
            (float(reward > -0.2) if self.is_sparse else reward) + self.offset,
            *rest,
        )


class Ending(gymnasium.Wrapper):
    def step(self, action):
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward, terminated or truncated, False, info


def trained(offset, *overrides):
    env = [f"env.id={__name__}:Offset", f"env.kwargs.offset={offset}", "evaluation.episodes=1"]
    fit(parts := small_parts(*env, *overrides))
    return parts


@pytest.mark.parametrize(
    ("rewards", "zero"),
    [
        ([3] * 18 + [4, 4], 3),
        ([-1, *[3] * 18, 5], 3),
        ([-100, -9, -4, -2, -1], -1),
        (range(10), 9),
        ([-9, *[-1, 0, 1] * 9, 9], 0),
    ],
)
def test_where_the_zero_lies(rewards, zero):
    assert zero_of(np.array(rewards, float)) == zero
    assert zero_of(8 * np.array(rewards, float) - 1000) == 8 * zero - 1000


def test_a_termination_forgoes_the_zero_for_ever():
    scaling = Scaling(ScalingConfig(), 1)
    scaling.reward_zero, seen = 2.0, np.zeros((3, 1), np.float32)
    # One step, two steps, and a termination, at γ = 0.5.
    batch = Transitions(seen, seen, seen, np.float32([5, 5, 5]), np.float32([0.5, 0.25, 0]), None)
    assert scaling.apply(batch, 0.5).rewards.tolist() == [3, 2, 1]


@pytest.mark.parametrize(
    "setting", ["target.n_step=3", "env.kwargs.is_sparse=true", "policy.action_repeat=3"]
)
def test_the_agent_gets_the_same_batches_at_any_offset(setting):
    warmup = "warmup_steps=99", "stop.max_episodes=5", "updates.per_episode=0"
    plain, raised = (trained(offset, setting, *warmup).dataset for offset in (0, 64))
    one, other = (dataset.sampler().block(0, 1) for dataset in (plain, raised))
    torch.testing.assert_close(one.transitions, other.transitions, rtol=0, atol=1e-3)
    assert one.return_range == pytest.approx(other.return_range, rel=1e-3)
    assert one.hyperparameters == other.hyperparameters


def test_it_learns_under_a_large_offset():
    policy = trained(1000, "stop.max_episodes=30").agent.target_policy()
    actions = [policy(np.float32([position]))[0] for position in (-0.5, 0.5)]
    assert actions == pytest.approx([1, -1], abs=0.1)


@pytest.mark.parametrize("setting", [f"env.wrappers={__name__}:Ending", "gamma=1"])
def test_the_environments_zero_is_kept_where_it_has_a_meaning(setting):
    assert not trained(64, setting, "stop.max_episodes=4").dataset.scaling.reward_zero
