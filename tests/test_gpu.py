"""Whole runs on a GPU. They are skipped where there is none."""

import json
from pathlib import Path

import pytest

from ddpg_lightning import resume
from tests.agent import test_back_ends
from tests.agent.test_back_ends import OWN, RESIDUAL, LargeEpsilon
from tests.helpers import FEW_UPDATES, assert_same_training, needs_cuda

pytestmark = needs_cuda
GPU = "accelerator=gpu"
BRIEF = FEW_UPDATES, "evaluation.episodes=1", "stop.max_episodes=6"
NOISELESS = "target.smoothing=0", "noise.entropy=null", "precision=float32"
SETTINGS = [
    [],
    ["critics.embedding=8", "critics.count=3", "anneal.rate_steps=50"],
    ["algorithm=td3", "target.compression=0.5", "optimizer.max_gradient_norm=0.01"],
    ["algorithm=ddpg", "optimizer.weight_decay=0.5"],
    ["algorithm=delay_ddpg", "soft_update.every=16"],
    ["algorithm=multi_ema_ddpg"],
    ["algorithm=delay_multi_ema", "loss.learn_weights=true", "soft_update.every=16"],
    ["algorithm=intel_ac", "network.hidden=[19]", "soft_update.every=16"],
    ["require.movement.max=0.01"],
    [RESIDUAL, f"network.actor.name={OWN}:DenseActor"],
    ["env.id=tests.envs.cameras:Dot", "warmup_steps=20", "replay.batch_size=32"],
]
WITH_DRAWS = [
    ["dynamics.horizon=2"],
    ["env.id=tests.envs.choosing:Masked", "warmup_steps=10"],
    ["imitate=tests.toys:idle", "stop.max_episodes=12"],
    [f"network.critic.name={OWN}:DropoutCritic", "env.workers=2"],
]


def trained(*overrides):
    """Gives the back end, and how far each network has moved."""
    agent, moves = test_back_ends.trained(
        *BRIEF, *overrides, callbacks=[LargeEpsilon()], least_updates=20
    )
    return agent.backend, moves


def assert_near(moves, right_moves):
    for name, right in right_moves.items():
        assert (moves[name] - right).norm() <= 1e-2 * right.norm(), name


@pytest.mark.parametrize("settings", SETTINGS, ids=" ".join)
def test_the_gpu_learns_what_the_cpu_does(settings):
    backend, moves = trained(GPU, *NOISELESS, *settings)
    assert backend == "cuda_graphs"
    assert_near(moves, trained("backend=torch", *NOISELESS, *settings)[1])


@pytest.mark.parametrize("settings", [[], *WITH_DRAWS], ids=" ".join)
def test_graphs_learn_what_eager_torch_does_with_the_same_noise(settings):
    backend, moves = trained(GPU, *settings)
    assert backend == "cuda_graphs"
    assert_near(moves, trained(GPU, "backend=torch", *settings)[1])


def test_a_resumed_run_is_the_same_run(train_small):
    settings = GPU, *BRIEF, "anneal.rate_steps=50"
    train_small(*settings, "run_dir=whole")
    train_small(*settings, "stop.max_episodes=4", "run_dir=parts")
    resume("parts", ["stop.max_episodes=6"], progress=False)
    assert_same_training("whole", "parts")


def test_a_run_moves_between_machines_with_and_without_a_gpu(train_small, start, monkeypatch):
    train_small(GPU, *BRIEF, "run_dir=run")
    with monkeypatch.context() as patch:
        patch.setenv("CUDA_VISIBLE_DEVICES", "")
        process = start("train.py", "--resume=run", "accelerator=cpu", "stop.max_episodes=7")
        errors = process.communicate()[1]
    assert json.loads(Path("run/summary.json").read_text())["backend"] == "fused", errors
    summary, _ = resume("run", [GPU, "stop.max_episodes=8"], progress=False)
    assert (summary["backend"], summary["episodes"]) == ("cuda_graphs", 8)
