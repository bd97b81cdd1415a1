import json
import statistics

import gymnasium
import pygame
import pytest

from ddpg_lightning import load_policy
from tests.helpers import BRIEF


@pytest.fixture
def run(trained):
    return trained("env.id=Pendulum-v1", "stop.max_episodes=2")


def test_episode_i_is_played_on_seed_s_plus_i(command, run):
    policy, env, expected = load_policy(run), gymnasium.make("Pendulum-v1"), []
    for seed in range(40, 52):
        (observation, _), total = env.reset(seed=seed), 0.0
        for _ in range(200):
            observation, reward, *_ = env.step(policy(observation))
            total += reward
        expected.append(total)

    for source in run, run / "policy.safetensors":
        result = json.loads(command("evaluate", source, "--episodes=12", "--seed=40", "--json").out)
        assert result["returns"] == expected
        assert result["mean"] == pytest.approx(statistics.mean(expected))
        assert result["std"] == pytest.approx(statistics.stdev(expected))
    worst = f"worst episode  {min(expected):,.5g} (seed {40 + expected.index(min(expected))})"
    assert worst in command("evaluate", run, "--episodes=12", "--seed=40").out


def test_a_solved_runs_checkpoint_plays_as_its_policy_does(command, train_small):
    run = train_small("stop.threshold=-2", "stop.max_episodes=100").run_dir
    named = ["--env=tests.toys:Reach", "--json"]
    result = json.loads(command("evaluate", run / "last.ckpt", *named).out)
    # Only the saved policy knows its good episodes.
    assert result == json.loads(command("evaluate", run, "--json").out) | {"unfamiliar_steps": None}
    assert result["mean"] > -2.5


def test_a_bare_file_imports_no_module_unless_asked(command, train_small):
    run = train_small("env.id=tests.toys:Chatty", BRIEF).run_dir
    for name in "policy.safetensors", "last.ckpt":
        code, _, err = command("evaluate", run / name)
        assert code == 2
        assert "--env tests.toys:Chatty" in err
    _, out, err = command("evaluate", run / "last.ckpt", "--env=tests.toys:Chatty", "--json")
    assert len(json.loads(out)["returns"]) == err.count("simulator ready") - 3 == 100


def test_render_draws_each_step(command, train_small, monkeypatch):
    run = train_small("env.id=Pendulum-v1", "env.max_episode_steps=5", BRIEF).run_dir
    frames = []
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setenv("SDL_AUDIODRIVER", "dummy")
    monkeypatch.setattr(pygame.display, "flip", lambda: frames.append(1))
    assert command("evaluate", run, "--render", "--episodes=1").code == 0
    assert len(frames) == 6


def test_bad_input_gives_exit_2(command, run):
    for arguments, message in [
        (["nowhere"], "cannot read nowhere"),
        ([run / "config.yaml"], "is not a policy file"),
        ([run, "--episodes=0"], "--episodes must be"),
        ([run, "--seed=-1"], "--seed must be"),
        ([run, "--env=CartPole-v1"], "the policy's observation space is"),
    ]:
        code, _, err = command("evaluate", *arguments)
        assert (code, len(err.splitlines())) == (2, 1)
        assert message in err
