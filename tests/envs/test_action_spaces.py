"""Action masks, and Dict and Tuple actions."""

import contextlib
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch

from ddpg_lightning import load_policy
from ddpg_lightning.agent.choices import MaskedChoices
from ddpg_lightning.config.schema import EnvConfig
from ddpg_lightning.envs.simulator import Simulator
from ddpg_lightning.envs.spaces.actions import action_adapter, flat_numbers
from ddpg_lightning.errors import InputError, SimulatorError
from ddpg_lightning.evaluation.players import RandomPlayer
from ddpg_lightning.policy.file import policy_to_bytes
from ddpg_lightning.policy.status import Status
from tests.envs.choosing import MIXED, Masked
from tests.envs.kinds import ACTIONS
from tests.helpers import assert_same_training, batch_of, fit, small, small_parts
from tests.policy.made_up import made_up_policy
from tests.policy.test_actors import c_function

MASKED, MIXED_ID = "tests.envs.choosing:Masked", "tests.envs.choosing:Mixed"
ROOM = "tests.envs.choosing:Room"
QUICK = "stop.max_episodes=5", "evaluation.episodes=2", "updates.per_episode=20"


def assert_exports(command, source):
    for name in "out.onnx", "out.c", "out.fmu":
        code, _, err = command("export", source, name)
        assert code == 0, err
    strict = "-std=c99", "-Wall", "-Wextra", "-Wconversion", "-Werror", "-fsyntax-only"
    subprocess.run(["cc", *strict, "out.c"], check=True)
    return onnxruntime.InferenceSession("out.onnx")


def train_and_resume(command, *settings):
    """The run `whole`, and the same one in two parts."""
    for name, more in ("whole", []), ("parts", ["stop.max_episodes=4"]):
        code, _, err = command("train", *small(*QUICK, *settings, *more), f"run_dir={name}")
        assert code == 0, err
    code, _, err = command("train", "--resume", "parts", "stop.max_episodes=5")
    assert code == 0, err
    assert_same_training("whole", "parts")


@pytest.mark.parametrize("source", ["info", "method", "key"])
def test_chance_plays_every_allowed_action_and_no_other(source):
    player = RandomPlayer(EnvConfig(MASKED, {"source": source, "fixed": [1, 0, 1, 0, 1]}))
    rewards = set()
    player.play([0], lambda _, outcome: rewards.add(outcome.reward))
    assert rewards == {2, 4}


def test_the_simulator_replaces_a_masked_action():
    with contextlib.closing(Simulator(EnvConfig(MASKED, {"fixed": [1, 0, 0, 0, 1]}))) as simulator:
        simulator.reset(0, "an episode")
        assert simulator.step(np.array([3, 0])).reward == 2


@pytest.mark.parametrize(
    ("fixed", "error", "cause"),
    [([1, 1, 1, 0, 0], SimulatorError, "allows no option"), ([1, 1], InputError, "each of 5")],
)
def test_a_wrong_mask_is_named(fixed, error, cause):
    with pytest.raises(error, match=cause):
        RandomPlayer(EnvConfig(MASKED, {"fixed": fixed})).play([0])


def test_masks_can_be_ignored():
    with pytest.raises(SimulatorError, match="a masked action"):
        RandomPlayer(EnvConfig(MASKED, action_masks=False)).play([0])


def test_the_critics_read_the_best_allowed_option():
    steps = batch_of(next_observations=[[0]], masks=[[1, 1, 1]], next_masks=[[1, 0, 1]])
    vectors = torch.tensor([[-0.21, 1.0, -0.2]])
    read = MaskedChoices([slice(0, 3)])(steps, steps.next_observations, vectors)
    assert read.tolist() == [[-1, -1, 1]]


@pytest.mark.parametrize(
    ("mask", "rival", "gradient"),  # 3 σ(0.9), and −3 σ(−0.9)
    [([1, 0, 1], 3.0, 2.1328), ([1, 0, 1], 1.0, -0.8672), ([1, 0, 0], 3.0, 0)],
)
def test_the_actor_learns_to_order_its_choice_and_an_allowed_rival(mask, rival, gradient):
    steps = batch_of(observations=[[0]], masks=[mask])
    vectors = torch.tensor([[0.2, 1.0, -0.1]], requires_grad=True)

    def values_of(actions):
        return ((actions + 1) / 2 @ torch.tensor([2.0, 50.0, rival]))[None]

    value = MaskedChoices([slice(0, 3)]).valued(steps, steps.observations, vectors, values_of)
    value.backward()
    assert value.item() == 2
    assert vectors.grad[0].tolist() == pytest.approx([-gradient, 0, gradient], abs=1e-4)


@pytest.mark.parametrize(("reward", "is_counted"), [(-1, True), (0, False)])
def test_where_each_step_costs_the_same_some_episodes_play_the_options_in_turn(reward, is_counted):
    parts = small_parts(f"env.id={ROOM}", f"env.kwargs.reward={reward}", "warmup_steps=1000")
    fit(parts)
    played = parts.dataset.store.replay.steps.take("action", np.arange(300)).argmax(1)
    turns = np.sort(played.reshape(10, 10, 3))  # of each episode
    in_turn = (turns == [0, 1, 3]).all(axis=(1, 2)).sum()
    assert 0 < in_turn < 10 if is_counted else in_turn == 0


@pytest.mark.parametrize("env", [ROOM, MIXED_ID])
def test_a_run_on_workers_resumes_as_it_would_have_gone_on(command, env):
    train_and_resume(command, f"env.id={env}", "env.workers=1")


@pytest.mark.parametrize(
    "setting",
    [
        *("dynamics.horizon=2", "policy.action_repeat=2", "env.disturb={delay: 1}"),
        "policy.guard=[{if: 'observation[0] > 0', then: {'action[0]': {max: 1}}}]",
    ],
)
def test_what_could_play_or_value_a_masked_action_is_refused(setting):
    with pytest.raises(InputError, match="action_masks=false"):
        small_parts(f"env.id={MASKED}", setting)


def test_a_masked_run_from_training_to_export(command):
    train_and_resume(command, f"env.id={MASKED}", "env.names=[a, b]", "noise.discrete=roulette")
    policy, mask, seen = load_policy("whole"), [0, 1, 0, 1, 0], np.float32([0.5, 0.5])
    assert policy(seen, action_masks=mask).tolist() == [2, 0]
    masks = np.int8([mask, [1, 0, 0, 0, 1]])
    assert policy.predict([seen, seen], action_masks=masks)[0].tolist() == [[2, 0], [1, 1]]
    assert policy.status(seen, [0, 0, 0, 1, 1]) == Status.INVALID
    with pytest.raises(InputError, match="action_masks=mask"):
        policy(seen)
    masks = np.int8([*masks, [1, 1, 1, 0, 0]])
    inputs = {"observation": np.array([seen] * 3), "action_mask": masks}
    actions, valid = assert_exports(command, "whole").run(["action", "valid"], inputs)
    assert (actions[:2].tolist(), valid.tolist()) == ([[2, 0], [1, 1]], [True, True, False])
    act, in_c = c_function(policy), np.zeros((3, 2), np.int64)
    codes = [act(np.float32([*seen, *masks[row]]).ctypes, in_c[row].ctypes) for row in range(3)]
    assert (in_c[:2].tolist(), codes) == ([[2, 0], [1, 1]], [0, 0, 1])
    assert command("evaluate", "whole", "--episodes=2").code == 0


def test_a_mask_in_the_observation_with_a_memory_and_a_worker(command):
    settings = "env.kwargs.source=key", "policy.stack=2", "policy.past_actions=true"
    settings = small(*QUICK, f"env.id={MASKED}", *settings, "env.workers=1", "run_dir=run")
    code, _, err = command("train", *settings)
    assert code == 0, err
    env, policy = Masked("key"), load_policy("run")
    observation = env.reset(seed=0)[0]
    for _ in range(20):
        observation = env.step(policy(observation))[0]
    assert_exports(command, "run")


def test_a_nested_action_and_its_vector():
    adapter = action_adapter(MIXED)
    action = adapter.best(np.array([0, 0.5, -1, -0.5, 1, 0.1, -0.1, 1]))
    assert MIXED.contains(action)
    assert flat_numbers(action).tolist() == [0, 25, 100, 1, 0, 9]
    rng = np.random.default_rng(0)
    for vector in rng.uniform(-1, 1, (50, adapter.size)):
        numbers = flat_numbers(action := adapter.best(vector))
        same = adapter.equivalent(vector, rng), adapter.vector_of(action)
        for again in *map(adapter.best, same), adapter.conformed(numbers.tolist()):
            assert flat_numbers(again) == pytest.approx(numbers)
    with pytest.raises(ValueError, match=r"no action\['power'\]"):
        adapter.conformed({"on": 0})


def test_a_nested_run_from_training_to_export(command):
    train_and_resume(command, f"env.id={MIXED_ID}", "baseline=tests.envs.choosing:steady")
    policy, seen = load_policy("whole"), np.float32([[0.2, 0.7], [0.9, 0.1]])
    assert MIXED.contains(policy(seen[0]))
    batch = policy(seen)
    names = ["action.on", "action.power", "action.rest.0", "action.rest.1"]
    outputs = assert_exports(command, "whole").run(names, {"observation": seen})
    for theirs, ours in zip(outputs, [batch["on"], batch["power"], *batch["rest"]], strict=True):
        assert (theirs.dtype, theirs.shape) == (ours.dtype, ours.shape)
        assert theirs == pytest.approx(ours, abs=0.01)
    in_c = np.zeros(6, np.float32)
    assert c_function(policy)(seen[0].ctypes, in_c.ctypes) == 0
    assert in_c == pytest.approx(flat_numbers(policy(seen[0])), abs=0.01)
    assert command("evaluate", "whole", "--episodes=2", "--trace=trace.csv").code == 0
    assert "action.on,action.power[0]" in Path("trace.csv").read_text()
    code, _, err = command("train", *small(f"env.id={MIXED_ID}", "data=trace.csv"))
    assert (code, "Dict or Tuple action" in err) == (2, True)


def test_a_nested_action_under_a_guard_and_with_a_memory(command, monkeypatch):
    monkeypatch.setitem(ACTIONS, "mixed", (MIXED,))
    limits = {"action.on": {"min": 0.5}, "action.power[1]": {"max": 0.5}}
    guard = [{"if": "observation > -9", "then": limits}]
    policy = made_up_policy("box", "mixed", guard=guard, past_actions=True)
    action = policy([0.25])
    assert (action["on"], action["power"][1] <= 0.5) == (1, True)
    Path("made.safetensors").write_bytes(policy_to_bytes(policy))
    assert_exports(command, "made.safetensors")
