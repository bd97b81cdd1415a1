"""Each kind of environment is learned, and the saved policy plays it as well as training said."""

import json

import gymnasium
import pytest

from ddpg_lightning import load_config, load_policy, train
from ddpg_lightning.envs import simulator
from tests.envs.kinds import ACTIONS, OBSERVATIONS, REWARDS, Cue
from tests.helpers import ROOT, curves, rows
from tests.toys import Dials, Licensed

# Each kind of action, of observation and of reward is in one of these at least.
KINDS = [
    *(
        {"actions": actions, "observations": observations, "rewards": rewards}
        for actions, observations, rewards in zip(
            ACTIONS, OBSERVATIONS, [*REWARDS] * 2, strict=True
        )
    ),
    {"length": 1},
    {"reuse": True},
]


def return_of(policy, env, seed):
    (observation, _), total, ended = env.reset(seed=seed), 0.0, False
    while not ended:
        observation, reward, *endings, _ = env.step(policy(observation))
        total, ended = total + reward, any(endings)
    return total


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_a_kind_of_space_or_reward_is_learned(train_small, kind):
    env = Cue(**kind)
    result = train_small(
        "env.id=tests.envs.kinds:Cue",
        f"env.kwargs={json.dumps(kind)}",
        f"stop.threshold={-0.15 * env.reward_size}",
        "gamma=0.9",  # an action here has no later effect, so a long horizon only adds noise
        "stop.max_episodes=1000",
        "evaluation.every_steps=200",
    )
    assert result.summary["solved"]
    policy = load_policy(result.run_dir)
    assert sum(return_of(policy, env, seed) for seed in range(20)) / 20 > -0.2 * env.reward_size


def test_the_default_is_precise_on_a_task_with_no_dynamics(here):
    overrides = {"stop.max_steps": 1000, "threads": 1}
    policy = train(env=Dials, overrides=overrides, progress=False).policy
    # Ignoring the observation gives -6.4.
    assert sum(return_of(policy, Dials(), seed) for seed in range(20)) / 20 > -0.1


def test_an_episode_with_no_limit_is_capped_and_learned(train_small, caplog, monkeypatch):
    monkeypatch.setattr(simulator, "LONGEST_EPISODE", 20_000)
    result = train_small(
        "env.id=tests.toys:Drifting", "stop.max_episodes=1", "evaluation.episodes=1"
    )
    assert "has not ended after 10,000 steps" in caplog.text
    assert result.summary["steps"] == 10_000
    assert result.summary["final_return"] > -2000  # standing still gives -10,000


def test_a_very_long_episode_is_learned_and_cut_by_the_budget(train_small):
    settings = ["env.id=tests.toys:Drifting", "env.max_episode_steps=100_000"]
    settings.append("evaluation.episodes=1")
    result = train_small(*settings, "stop.max_steps=4000")
    (episode,) = rows(result.run_dir / "episodes.csv")
    assert episode["length"] == result.summary["steps"] == 6000
    assert result.summary["stop_reason"] == "max_steps"
    assert result.summary["final_return"] > -10_000  # standing still gives -50,000


def test_a_simulator_with_one_licence_is_learned_and_evaluated(train_small, command):
    settings = ["env.id=tests.toys:Licensed", "env.single_instance=true", "stop.threshold=-2"]
    result = train_small(*settings, "stop.max_episodes=100")
    assert result.summary["solved"]
    assert json.loads(command("evaluate", result.run_dir, "--json").out)["mean"] > -2.5
    assert Licensed.open_now == 0


def test_the_threshold_and_the_time_limit_come_from_the_environment(train_small, monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec(
        "Toy-v0", "tests.toys:Drifting", reward_threshold=-1.5, max_episode_steps=15
    )
    monkeypatch.setitem(gymnasium.registry, "Toy-v0", spec)
    result = train_small("env.id=tests.toys:Toy-v0", "stop.max_episodes=200")
    assert (result.summary["solved"], result.summary["threshold"]) == (True, -1.5)
    assert {length for _, length in curves(result.run_dir)["train/length"]} == {15}


def test_the_example_simulator_is_learned(here):
    config = load_config(ROOT / "examples/heat_pump.yaml", ["stop.threshold=-12"])
    assert train(config, progress=False).summary["solved"]
