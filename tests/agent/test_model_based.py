"""The dynamics model and the entropy target."""

import math

import numpy as np
import pytest
import torch

from ddpg_lightning import load_config, resume
from ddpg_lightning.agent.terms.dynamics import AgentParts, Dynamics, model_weight
from ddpg_lightning.agent.terms.entropy import Entropy, NoEntropy, squashed_entropy
from tests.helpers import ROOT, assert_carried_on, curves, fit, small, small_parts

BOTH = "dynamics.horizon=2", "noise.entropy=-1"


def test_entropy_of_a_squashed_gaussian():
    noisy = torch.tensor([0.0, 1.0, 30.0], requires_grad=True)
    entropy = squashed_entropy(torch.tensor(math.log(0.5)), noisy)
    assert entropy.tolist() == pytest.approx([0.7258, -0.1418, -57.8879], abs=1e-4)
    assert torch.autograd.grad(entropy[2], noisy)[0][2] == -2  # however saturated


@pytest.mark.parametrize(("target", "rises"), [(0.5, True), (-2, False)])
def test_the_temperature_rises_while_the_entropy_is_below_its_target(target, rises):
    term, zeros = Entropy(1, 1, target), torch.zeros(64, 1)  # its entropy starts near −0.1
    term.actor_loss({"observations": zeros}, zeros).backward()
    assert (term.temperature.change.grad.item() < 0) == rises


def test_a_rollout_discounts_its_rewards_and_its_last_value():
    learner = AgentParts(torch.zeros_like, NoEntropy(), lambda seen, _: seen[:, 0], None, None)
    term = Dynamics(1, 1, 2, learner)
    term.model.sample = lambda seen, actions: (seen + 4, 1 + actions[:, 0], 0.5)
    value, _ = term.rollout(torch.zeros(1, 1), torch.ones(1, 1), 0.5)
    assert value.item() == 2.75  # 2 + 1/4 + 8/16


def test_the_better_estimate_weighs_more():
    assert model_weight(torch.tensor(1.0), torch.tensor(3.0)).item() == 0.75


def test_the_example_learns_fused_and_comes_to_rely_on_an_exact_model(command):
    example = ROOT / "examples/model_based.yaml"
    settings = small("backend=fused", "stop.threshold=-2", "stop.max_episodes=60", "run_dir=run")
    assert command("train", f"--config={example}", *settings)[0] == 0
    assert curves("run")["dynamics/weight"][-1][1] > 0.6


def test_both_resume_exactly(train_small):
    train_small(*BOTH, "stop.max_episodes=7", "run_dir=whole")
    train_small(*BOTH, "stop.max_episodes=5", "run_dir=parts")
    resume("parts", ["stop.max_episodes=7"], progress=False)
    assert_carried_on("whole", "parts")


@pytest.mark.parametrize("workers", [0, 1])
def test_exploration_has_the_learned_size(workers):
    noise = "noise={entropy: -1, sigma_octaves: 0, uniform_share: 0, correlations: [0]}"
    still = "warmup_steps=0", "updates={per_step: 1e-6, per_episode: 0}"
    parts = small_parts(noise, *still, f"env.workers={workers}", "evaluation.episodes=1")
    parts.agent.entropy.sigmas.weights.data[0, -1] = -0.5
    fit(parts)
    played = np.arctanh(parts.dataset.store.replay.steps.arrays["action"][:200])
    assert played.std() == pytest.approx(math.exp(2.5 * math.tanh(-0.5) - 1.5), rel=0.2)


@pytest.mark.parametrize(
    "settings",
    [
        ["env.id=CartPole-v1", "critics.embedding=4"],
        ["env.id=tests.toys:Metered", "env.metrics={effort: sum}", "require.effort.max=50"],
    ],
)
def test_they_run_fused_beside_other_parts(settings):
    parts = small_parts(*BOTH, *settings, "backend=fused", "stop.max_episodes=5", "warmup_steps=20")
    fit(parts)
    assert parts.agent.updates > 100
    assert 0 < parts.agent.curves()["dynamics/weight"] < 1


@pytest.mark.parametrize(
    "settings",
    [("dynamics.horizon=1", "target.compression=1"), ("noise.entropy=0", "noise.sigma=0")],
)
def test_what_they_cannot_join_is_refused(settings):
    with pytest.raises(ValueError, match=settings[0].split("=")[0]):
        load_config(None, ["env.id=any", *settings])
