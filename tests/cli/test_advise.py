import json
from pathlib import Path

import pytest

from ddpg_lightning import load_config
from ddpg_lightning.envs.advice import ADVISED_KEYS, discount, typical_length
from tests.helpers import IDLE, assert_carried_on, rows

AUTO = [f"{key}=auto" for key in ADVISED_KEYS]


def advised(command, *arguments):
    code, out, _ = command("advise", *arguments)
    assert code == 0
    Path("advised.yaml").write_text(out)
    return load_config("advised.yaml"), out


def test_the_articles_worked_numbers():
    assert typical_length([68, 142, 72, 99, 73, 89, 197, 59, 88, 59, 92, 93, 64, 81]) == 128
    assert (typical_length([90]), typical_length([91]), typical_length([1])) == (64, 128, 1)
    gammas = [discount(length, weight) for length in (128, 400) for weight in (0.5, 0.1, 0.01)]
    assert gammas == pytest.approx([0.9946, 0.9822, 0.9647, 0.9983, 0.9943, 0.9886], abs=5e-5)


def test_the_lander_gets_the_articles_values(command):
    config, out = advised(command, "LunarLanderContinuous-v3", "replay.batch_size=256")
    assert "S = 128" in out
    assert "Warning" not in out
    assert config.gamma == pytest.approx(0.9822, abs=5e-5)
    assert (config.replay.batch_size, config.replay.capacity) == (256, 32_768)
    assert config.env.max_episode_steps == 1280
    assert (config.noise.sigma, config.target.smoothing) == (0.4, 0.8)


def test_the_cap_never_undercuts_a_task_that_skill_lengthens(command):
    config, out = advised(command, "CartPole-v1")
    assert config.env.max_episode_steps == 500
    assert "Warning: Better policies play longer" in out
    assert "would cut good episodes short" in out


def test_episodes_of_a_fixed_length_keep_it(command):
    config, out = advised(command, "Pendulum-v1", "env.kwargs.g=1.62", "algorithm=td3")
    assert (config.env.max_episode_steps, config.noise.sigma) == (200, 0.1)
    assert (config.env.kwargs, config.algorithm) == ({"g": 1.62}, "td3")
    assert "S measures that limit" in out


def test_what_an_environment_prints_stays_out_of_the_config(command):
    config, out = advised(command, "tests.toys:Chatty")
    assert config.env.id == "tests.toys:Chatty"
    assert "simulator ready" not in out


def test_auto_trains_on_the_advice_and_counts_its_probing(command, small_config):
    advice, _ = advised(command, "CartPole-v1", "replay.batch_size=64")
    settings = [small_config, "env.id=CartPole-v1"]
    assert command("train", *settings, *AUTO, "run_dir=auto").code == 0
    values = json.loads(Path("auto/summary.json").read_text())["auto"]
    assert list(values.values()) == [advice.gamma, 16 * 64, 500, 0.4, 0.8]

    command("train", *settings, *(f"{key}={value}" for key, value in values.items()), "run_dir=set")
    by_auto, by_hand = rows("auto/episodes.csv"), rows("set/episodes.csv")
    assert [row["return"] for row in by_auto] == [row["return"] for row in by_hand]
    assert 1500 < by_auto[0]["steps"] - by_hand[0]["steps"] < 3000  # 100 episodes of about 22
    assert command("evaluate", "auto", "--episodes=2").code == 0


def test_a_run_with_auto_resumes_exactly(command, small_config):
    command("train", small_config, *AUTO, "run_dir=whole")
    command("train", small_config, *AUTO, "run_dir=broken", "stop.max_episodes=5")
    assert command("train", "--resume=broken", "stop.max_episodes=10").code == 0
    assert_carried_on("whole", "broken")


def test_probing_leaves_a_small_budget_steps_to_train_on(train_small):
    summary = train_small(
        "gamma=auto", "stop.max_steps=400", "stop.max_episodes=null", *IDLE
    ).summary
    assert (summary["steps"], summary["episodes"]) == (400, 10)


def test_a_repeated_action_keeps_the_horizon_in_steps(command):
    config, _ = advised(command, "Pendulum-v1", "policy.action_repeat=4")
    # S is 256 steps, which are 64 decisions.
    assert (config.gamma, config.replay.capacity) == (0.964662, 64 * 128)
