"""`init_from`, and the changed environments that `--resume` refuses."""

import copy
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from ddpg_lightning import InputError, load_policy, resume
from tests.helpers import (
    IDLE,
    assert_carried_on,
    assert_same_training,
    files,
    fit,
    rows,
    small_parts,
)
from tests.toys import Metered

METERED = "env.id=tests.toys:Metered"


@pytest.fixture
def old(trained):
    return trained(METERED, "stop.max_episodes=25", name="old")


def test_a_new_run_has_the_critics_and_no_replay(old):
    saved = torch.load("old/last.ckpt", weights_only=True)["state_dict"]
    parts = small_parts(METERED, "init_from=old", "ema.share=0.5", "seed=5")
    assert torch.equal(parts.agent.critics.weights, saved["critics.weights"])
    assert torch.equal(parts.agent.ema_critics.weights, saved["target_critics.weights"])
    assert (len(parts.dataset.store.replay), parts.dataset.steps) == (0, 0)


@pytest.mark.parametrize("source", ["old", "old/policy.safetensors"])
def test_a_new_run_has_the_saved_policy_and_not_the_latest(old, trained, source):
    shutil.copy(trained(METERED, "stop.max_episodes=6") / "policy.safetensors", old)
    agent = small_parts(METERED, f"init_from={source}").agent
    observations = np.linspace(-1, 1, 9)[:, None]
    expected = load_policy(old).vectors(observations)
    assert np.array_equal(agent.target_policy().vectors(observations), expected)
    assert np.array_equal(list(map(agent.online_actor(), observations)), expected)
    assert not np.allclose(load_policy(old / "last.ckpt").vectors(observations), expected)


def test_a_policy_file_of_another_shape_is_refused(old):
    with pytest.raises(InputError, match=r"needs 'network.hidden=\[32, 32\]'"):
        small_parts(METERED, "init_from=old/policy.safetensors", "network.hidden=[8]")


def test_the_loaded_policy_plays_the_warm_up(old, train_small):
    warm_up = METERED, "warmup_steps=1000", "stop.max_episodes=5", "env.reset_options.start=1"
    loaded = train_small(*warm_up, "init_from=old")
    assert loaded.summary["updates"] == 0
    assert min(row["return"] for row in rows(loaded.run_dir / "episodes.csv")) > -8
    assert min(row["return"] for row in rows(train_small(*warm_up).run_dir / "episodes.csv")) < -15


def test_it_resumes_exactly_once_its_source_is_gone(old, train_small):
    train_small(METERED, "init_from=old", "run_dir=whole")
    train_small(METERED, "init_from=old", "run_dir=parts", "stop.max_episodes=5")
    shutil.rmtree("old")
    resume("parts", ["stop.max_episodes=10"], progress=False)
    assert_carried_on("whole", "parts")


def test_a_source_that_does_not_fit_gives_exit_2(old, command, small_config):
    for arguments, message in [
        (["env.id=tests.toys:Reach"], "observation space is Dict('metres'"),
        (["env.id=tests.toys:Faulty", "env.kwargs.fault=x"], "keys ['metres'], against ['level']"),
        ([METERED, "env.wrappers={name: Residual, args: {controller: tests.toys:idle}}"], "action"),
        ([METERED, "network.hidden=[8]"], "'network.hidden=[32, 32]'"),
    ]:
        code, _, err = command("train", small_config, "init_from=old", *arguments)
        assert (code, message in err) == (2, True), err
    assert not Path("runs").exists()


def test_resuming_refuses_a_changed_config_or_simulator(old, command):
    before = files("old")
    code, _, err = command("train", "--resume=old", "env.kwargs.price=2")
    assert (code, "init_from=old" in err) == (2, True)
    Path("rounded").touch()  # alone it is no change, and it must not hide one
    Path("longer").touch()
    with pytest.raises(InputError, match="no longer ends at step 20"):
        resume("old", ["stop.max_episodes=26"])
    Path("longer").rename("edited")
    with pytest.raises(InputError, match=r"at step 16, the reward was .* init_from=old"):
        resume("old", ["stop.max_episodes=26"])
    assert files("old") == before
    Path("edited").unlink()
    assert resume("old", ["stop.max_episodes=26"]).summary["episodes"] == 26
    Path("edited").touch()
    assert (
        resume("old", ["stop.max_episodes=27", "checkpoint.check_env=false"]).summary["steps"]
        == 540
    )


@pytest.mark.parametrize("env", ["Unseeded", "OneOfAKind"])
def test_a_simulator_that_never_repeats_still_resumes(train_small, env):
    run = train_small(f"env.id=tests.toys:{env}", *IDLE).run_dir
    assert resume(run, ["stop.max_episodes=11"]).summary["episodes"] == 11


def test_a_policy_file_leaves_the_rewards_scale_to_the_new_run(old):
    parts = small_parts(METERED, "init_from=old/policy.safetensors", "stop.max_episodes=5")
    fit(parts)
    rewards = parts.dataset.store.replay.steps.arrays["reward"][:100]
    sizes = np.abs(rewards - rewards[:80].max())  # the zero is set after the warm-up's episodes
    assert parts.dataset.scaling.reward_scale * sizes.mean() == pytest.approx(0.1)


@pytest.mark.parametrize(("price", "starts_anew"), [(1e-4, True), (2, False), (1e4, True)])
def test_the_critics_start_anew_for_rewards_of_another_size(old, caplog, price, starts_anew):
    settings = f"env.kwargs.price={price}", "warmup_steps=1000", "warmup_episodes=99"
    parts = small_parts(METERED, "init_from=old", "stop.max_episodes=26", *settings)
    loaded = copy.deepcopy(parts.agent.critics.state_dict())
    fit(parts)
    is_kept = all(map(torch.equal, loaded.values(), parts.agent.critics.state_dict().values()))
    assert (not is_kept, "critics are reset" in caplog.text) == (starts_anew, starts_anew)
    assert (parts.dataset.scaling.reward_count == 520) == starts_anew


def test_no_episode_is_played_before_the_run(old, monkeypatch):
    actions, step = [], Metered.step
    monkeypatch.setattr(Metered, "step", lambda *given: actions.append(given) or step(*given))
    small_parts(METERED)
    usual = len(actions)
    small_parts(METERED, "init_from=old")
    assert len(actions) == 2 * usual


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ("policy.max_move=4", "needs policy.max_move=2"),
        ("policy.max_move=null", "policy.max_move=2"),
        ("policy.action_repeat=2", "needs policy.action_repeat=1"),
        ("policy.stack=2", "needs policy.stack=1"),
    ],
)
def test_a_setting_that_changes_what_the_actor_means_is_refused(trained, changed, message):
    trained(METERED, "policy.max_move=2", "stop.max_episodes=1")
    assert small_parts(METERED, "policy.max_move=[2]", "init_from=run/policy.safetensors")
    with pytest.raises(InputError, match=message):
        small_parts(METERED, "policy.max_move=2", "init_from=run/policy.safetensors", changed)


def test_an_action_does_not_become_a_correction_of_the_same_size(old):
    residual = "env.wrappers={name: Residual, args: {controller: tests.toys:idle, bound: 10}}"
    with pytest.raises(InputError, match="must not have Residual"):
        small_parts(METERED, "init_from=old", residual)


def test_an_actor_of_your_own_carries_on(trained):
    own = "network.actor.name=tests.policy.test_actors:Blocks"
    run = trained(own, "stop.max_episodes=5")
    agent = small_parts(own, "init_from=run/policy.safetensors", "seed=3").agent
    observations = np.linspace(-1, 1, 9)[:, None]
    expected = load_policy(run).vectors(observations)
    assert agent.target_policy().vectors(observations) == pytest.approx(expected, abs=1e-6)


def test_the_check_of_the_rewards_size_outlasts_a_resume(old, train_small):
    settings = METERED, "init_from=old", "env.kwargs.price=1e4"
    train_small(*settings, "run_dir=whole", "stop.max_episodes=27")
    train_small(*settings, "run_dir=parts", "stop.max_episodes=5")
    resume("parts", ["stop.max_episodes=27"], progress=False)
    assert_same_training("whole", "parts")
