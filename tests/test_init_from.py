"""`init_from`, and the changed environments that `--resume` refuses."""

import shutil
from pathlib import Path

import pytest
import torch

from ddpg_lightning import InputError, resume
from tests.helpers import assert_same_run, files, rows, small_parts

METERED = "env.id=tests.toys:Metered"


@pytest.fixture
def old(train_small):
    return train_small(METERED, "stop.max_episodes=25", "run_dir=old")


def test_a_new_run_has_the_networks_and_scaling_and_no_replay(old):
    saved = torch.load("old/last.ckpt", weights_only=True)
    parts = small_parts(METERED, "init_from=old", "ema.share=0.5", "seed=5")
    weights = parts.agent.state_dict()
    assert torch.equal(weights.pop("ema_critics.weights"), weights["target_critics.weights"])
    torch.testing.assert_close(weights, saved["state_dict"], rtol=0, atol=0)
    scaling = saved["ddpg_lightning"]["experience"]["scaling"]
    assert parts.dataset.scaling.scale == scaling["scale"].numpy() != 1
    assert (len(parts.dataset.replay), parts.dataset.steps) == (0, 0)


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
    assert_same_run("whole", "parts")


def test_a_source_that_does_not_fit_gives_exit_2(old, command, small_config):
    for arguments, message in [
        (["env.id=tests.toys:Reach"], "observation space is Dict('metres'"),
        (["env.id=tests.toys:Faulty", "env.kwargs.fault=x"], "keys ['metres'], against ['level']"),
        ([METERED, "env.wrappers={name: Residual, args: {controller: tests.toys:idle}}"], "action"),
        ([METERED, "target.compression=null"], "target.compression=2"),
        ([METERED, "network.hidden=[8]"], "'network.hidden=[32, 32]'"),
    ]:
        code, _, err = command("train", small_config, "init_from=old", *arguments)
        assert (code, message in err) == (2, True), err
    assert "no critics" in command("train", small_config, "init_from=old/policy.safetensors").err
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
    run = train_small(f"env.id=tests.toys:{env}").run_dir
    assert resume(run, ["stop.max_episodes=11"]).summary["episodes"] == 11
