"""A loaded policy, as a user's program calls it."""

import json

import gymnasium
import numpy as np
import pytest
from gymnasium.vector.utils import concatenate, create_empty_array

from ddpg_lightning import resume
from ddpg_lightning.policy.compiled import CompiledActor
from tests.envs.kinds import ACTIONS, OBSERVATIONS
from tests.helpers import assert_carried_on, fit, rows, small_parts
from tests.policy.made_up import made_up_policy


@pytest.mark.parametrize("observations", OBSERVATIONS)
@pytest.mark.parametrize("actions", ACTIONS)
def test_a_batch_gets_each_observations_own_action(observations, actions):
    policy, shown = made_up_policy(observations, actions), [*OBSERVATIONS[observations][1]] * 2
    space = policy.observation_space
    batch = concatenate(space, shown, create_empty_array(space, 4))
    singly = [policy(observation) for observation in shown]
    assert all(policy.action_space.contains(action) for action in singly)
    together, state = policy.predict(batch, None, np.ones(4, bool), deterministic=True)
    assert (together.dtype, state) == (policy.action_space.dtype, None)
    assert np.array_equal(together, singly)
    assert np.array_equal(policy(shown), singly)


@pytest.mark.parametrize(
    ("kind", "observation", "message"),
    [
        ("constant parts", [1, 2], r"has shape \(2,\), but must have \(3,\)"),
        ("constant parts", [[1], [2], [3]], r"has shape \(3, 1\)"),
        ("constant parts", np.zeros((1, 1, 3)), "has shape"),
        ("constant parts", [1, np.nan, 3], r"observation\[1\] is NaN"),
        ("constant parts", [[1, 2, 3], [1, 2, np.inf]], "infinite in row 1"),
        ("constant parts", ({"a": 1}, {}), "not an array of numbers"),
        ("discrete", 11, "outside"),
        ("nested", {"a": (0, [0, 1])}, r"observation\['b'\] is missing"),
        ("nested", {"a": (0, [0, 1]), "b": [[1, 0]]}, "do not make one batch"),
    ],
)
def test_a_bad_observation_is_refused(kind, observation, message):
    with pytest.raises(ValueError, match=message):
        made_up_policy(kind, "box")(observation)


def test_a_policy_holds_its_action_and_stacks_its_decisions():
    policy = made_up_policy("box", "box", action_repeat=2, stack=3)
    actions = [policy([step])[0] for step in range(1, 8)]
    stacks = np.array([[1, 1, 1], [1, 1, 3], [1, 3, 5], [3, 5, 7]], float)
    assert actions == np.repeat(policy.vectors(stacks)[:, 0], 2)[:7].tolist()
    policy.reset()
    assert policy([1]) == actions[0]
    _, state = policy.predict([[1], [1]])
    with pytest.warns(UserWarning, match="no state"):
        policy.predict([[1], [1]])
    action, _ = policy.predict([[5], [5]], state, episode_start=[False, True])
    assert action[:, 0].tolist() == [actions[0], policy.vectors(np.full(3, 5.0))[0]]


def test_repeat_stack_and_clipping_leave_steps_and_scores_the_simulators(command, train_small):
    hard = "env.id=Pendulum-v1", "policy.action_repeat=3", "policy.stack=2", "scaling.reward_min=-1"
    result = train_small(*hard, "stop.max_episodes=3", "run_dir=whole")
    episodes = rows("whole/episodes.csv")
    assert [row["steps"] for row in episodes] == [200, 400, 600]
    assert max(row["return"] for row in episodes) < -200

    env, total = gymnasium.make("Pendulum-v1"), 0.0
    observation, _ = env.reset(seed=0)
    for _ in range(200):
        observation, reward, *_ = env.step(result.policy(observation))
        total += reward
    assert (
        json.loads(command("evaluate", "whole", "--json", "--episodes=3").out)["returns"][0]
        == total
    )
    train_small(*hard, "stop.max_episodes=1", "run_dir=parts")
    resume("parts", ["stop.max_episodes=3"])
    assert_carried_on("whole", "parts")


def test_the_replay_holds_decisions_with_their_clipped_rewards():
    settings = "policy.action_repeat=2", "policy.stack=2", "scaling.reward_max=3", "target.n_step=1"
    parts = small_parts("env.id=tests.toys:Counter", "stop.max_episodes=1", *settings)
    fit(parts)
    stored = parts.dataset.sampler().transitions(np.arange(3))
    assert stored.next_observations.tolist() == [[0, 2], [2, 4], [4, 5]]
    assert stored.rewards.tolist() == [3, 6, 6]  # the last was cut short, and is made up
    assert parts.dataset.episode.total_reward == 15


@pytest.mark.parametrize("observations", OBSERVATIONS)
def test_the_compiled_actor_gives_the_policys_own_action(observations):
    policy = made_up_policy(observations, "matrix", stack=2)
    (centre, scale), rng = policy.operations[0].arrays, np.random.default_rng(0)
    inputs = centre + rng.normal(size=(200, len(centre))) / np.where(scale, scale, 1)
    compiled = CompiledActor(policy.operations)
    assert np.array_equal(list(map(compiled, inputs)), policy.vectors(inputs))
