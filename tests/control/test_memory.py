import json
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ddpg_lightning import load_policy, train
from ddpg_lightning.config.schema import PolicyConfig
from ddpg_lightning.envs.spaces.actions import action_adapter
from ddpg_lightning.envs.spaces.observations import ObservationAdapter
from ddpg_lightning.policy.memory import PolicyMemory
from tests.control.plants import Tank
from tests.helpers import fit, small, small_parts

TANK = "env.id=tests.control.plants:Tank"
NAMED = TANK, "env.names=[level, wanted]", "policy.track=[[level, wanted]]", "policy.max_move=0.3"


def memory_of(action_space=Tank.action_space, **settings):
    adapters = ObservationAdapter(Tank.observation_space), action_adapter(action_space)
    return PolicyMemory(PolicyConfig(**settings), *adapters)


def test_a_frame_has_the_error_its_bounded_integral_and_the_last_action():
    memory, shown = memory_of(track=[[0, 1]], max_move=1.0), []
    memory.integral_bounds[:], state = 5, np.zeros(memory.state_size)
    for observation in [1, 4], [2, 5], [6, 5]:
        memory.advance(state, np.array(observation, float), lambda x: shown.append(x.copy()) or 1)
    expected = [[3, 3, 0, 1, 4], [3, 5, 0.5, 2, 5], [-1, 4, 1, 6, 5]]
    np.testing.assert_allclose(shown, expected, atol=1e-5)


@given(st.floats(-1e4, 1e4), st.floats(1, 1e3), st.floats(0.01, 2), st.integers(0, 99))
def test_no_move_passes_the_limit_even_by_rounding(low, width, share, seed):
    space, limit = gymnasium.spaces.Box(low, low + width, (2,)), share * width
    memory, rng = memory_of(space, max_move=[limit, 2 * limit]), np.random.default_rng(seed)
    state = np.zeros(memory.state_size)
    vectors = (
        memory.advance(state, np.zeros(2), lambda _: rng.choice([-1, 1], 2)) for _ in range(30)
    )
    moves = np.abs(np.diff([memory.actions.best(each).astype(float) for each in vectors], axis=0))
    assert (moves <= [limit, 2 * limit]).all()
    assert moves[:, 0].max() > 0.5 * min(limit, width / 2)


def test_the_limit_holds_in_training_too(here):
    applied = []

    class Recording(Tank):
        def reset(self, **arguments):
            applied.append([])
            return super().reset(**arguments)

        def step(self, action):
            applied[-1].append(float(action[0]))
            return super().step(action)

    train(small("policy.max_move=0.3")[1:], env=Recording, progress=False)
    assert 0.29 < max(np.abs(np.diff([0, *each])).max() for each in applied if each) <= 0.3


@pytest.mark.parametrize(
    ("wrapper", "more"),
    [
        ("Raised", []),
        ("RaisedInPlace", []),
        ("RaisedInPlace", ["env.workers=1", "env.rebuild=true"]),
    ],
)
def test_the_limit_refuses_a_wrapper_that_keeps_the_space_and_changes_the_action(
    command, wrapper, more
):
    settings = TANK, "policy.max_move=0.1", f"env.wrappers=tests.control.plants:{wrapper}", *more
    code, _, err = command("train", *small(*settings, "run_dir=run"))
    assert code == 2
    assert f"{wrapper} changes the action, so the limits of policy.max_move" in err
    assert Path("run").exists() == (wrapper == "RaisedInPlace")


def test_the_replay_gives_the_actors_inputs_back(here):
    parts = small_parts(*NAMED, "policy.stack=3", "policy.action_repeat=2", "stop.max_episodes=1")
    fit(parts)
    steps = parts.dataset.sampler().transitions(np.arange(10))
    np.testing.assert_allclose(steps.observations, parts.dataset.episode.inputs, atol=1e-6)
    np.testing.assert_array_equal(steps.next_observations[:-1], steps.observations[1:])


def final_errors(command, run, *conditions):
    arguments = "--json", "--episodes=10", "env.metrics.error=last", *conditions
    return json.loads(
        command("evaluate", run / "last.ckpt", "--env=tests.control.plants:Tank", *arguments).out
    )["metrics"]["error"]["mean"]


def test_the_integral_removes_an_offset(command, train_small):
    settings = TANK, "env.randomize.leak=[-0.8,0.8]", "stop.max_episodes=100"
    conditions = "env.kwargs.leak=0.7", "env.kwargs.length=100"
    plain, tracking = (
        final_errors(command, train_small(*settings, *more).run_dir, *conditions)
        for more in ([], ["policy.track=[0,1]"])
    )
    assert tracking < min(0.05, plain / 2)


def test_a_loaded_policy_and_its_exports_need_no_code_around_them(command, trained):
    run = trained(*NAMED)
    policy, env, total = load_policy(run), Tank(), 0
    observation, _ = env.reset(seed=0)
    for _ in range(20):
        observation, reward, *_ = env.step(policy(observation))
        total += reward
    assert json.loads(command("evaluate", run, "--json", "--episodes=1").out)["mean"] == total
    for name in "tank.c", "tank.onnx":
        assert "acts as the policy does" in command("export", run, name).out
    assert "[1] wanted: " in Path("tank.c").read_text()


def test_init_from_needs_the_same_memory(command, trained):
    code, _, err = command("train", *small(TANK, f"init_from={trained(*NAMED)}"))
    assert (code, "policy.max_move=0.3" in err) == (2, True)
    settings = small(*NAMED, "init_from=run", "require.movement.max=1", "stop.max_episodes=4")
    assert command("train", *settings).code == 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["policy.max_move=0"], "above 0"),
        (["policy.max_move=[1,2]"], "has 2 numbers, but the action has 1 component"),
        (["policy.max_move=1e-9"], "finer than"),
        (["policy.max_move=1", "env.id=CartPole-v1"], "require.movement"),
        (
            ["policy.max_move=1", "env.wrappers={name: Residual, args: {controller: a:b}}"],
            "only the correction",
        ),
        (
            [
                "policy.max_move=1",
                "env.wrappers={name: RescaleAction, args: {min_action: 0, max_action: 1}}",
            ],
            "change the action",
        ),
        (["policy.track=[0,2]"], "has 2 components"),
        (["policy.track=[0,0]"], "twice"),
        (["policy.track=[0,1,1]"], "pairs"),
        (["policy.track=[levl,1]", "env.names=[level,null]"], "Did you mean 'level'"),
        (["env.names=[a]"], "has 1 name, but the observation has 2"),
        (["env.names=[a,a]"], "twice"),
    ],
)
def test_a_wrong_memory_is_refused(command, settings, message):
    code, _, err = command("train", *small(TANK, *settings))
    assert (code, message in err) == (2, True), err
