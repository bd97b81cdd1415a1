import pytest
import torch

from ddpg_lightning.config.loading import PRESETS
from tests.helpers import curves, fit, small_parts

# The paper's step sizes are for runs of 450,000 steps.
QUICKER = ["actor.learning_rate=1e-3", "critics.learning_rate=2e-3"]


@pytest.mark.parametrize("preset", PRESETS)
def test_each_preset_learns_a_toy_task(train_small, preset):
    quicker = QUICKER if preset in ("ema_ddpg", "multi_ema_ddpg", "ddpg") else []
    result = train_small(
        f"algorithm={preset}", "stop.threshold=-2", "stop.max_episodes=300", *quicker
    )
    assert result.summary["solved"]
    assert result.summary["backend"] == "fused"


def test_the_torch_back_end_learns(train_small):
    summary = train_small("backend=torch", "stop.threshold=-2", "stop.max_episodes=100").summary
    assert summary["solved"]
    assert summary["backend"] == "torch"


@pytest.mark.parametrize("rule", ["roulette", "argmax"])
def test_both_rules_for_discrete_actions_learn_cart_pole(train_small, rule):
    settings = ["env.id=CartPole-v1", "stop.threshold=100", "env.max_episode_steps=120"]
    result = train_small(
        *settings, f"noise.discrete={rule}", "stop.max_episodes=400", "evaluation.episodes=5"
    )
    assert result.summary["solved"]


@pytest.mark.parametrize("backend", ["torch", "fused"])
def test_the_papers_method_with_its_parts_off_is_ddpg(backend):
    shared = [f"backend={backend}", "stop.max_episodes=5", "noise.sigma=0.2", *QUICKER]
    shared += ["noise.correlations=[0]", "soft_update.tau=0.01", "updates.every_steps=1"]
    parts_off = ["critics.count=1", "ema.share=0", "replay.dual.enabled=false"]
    weights = []
    for settings in (["algorithm=ddpg"], ["algorithm=multi_ema_ddpg", *parts_off]):
        parts = small_parts(*shared, *settings)
        fit(parts)
        assert parts.agent.updates == 40
        weights.append(parts.agent.state_dict())
    torch.testing.assert_close(*weights, rtol=1e-4, atol=1e-5)


def test_the_papers_curves_are_logged(train_small):
    result = train_small("algorithm=delay_multi_ema", "loss.learn_weights=true")
    logged = curves(result.run_dir)
    terms = ["loss/mean_error", "loss/own_error", "loss/disagreement", "value/disagreement"]
    assert all(logged[tag][-1][1] > 0 for tag in [*terms, "replay/second_fill"])
    assert logged["replay/second_share"][-1] == (200, 12 / 64)  # 0.2 × 0.5^(200 / 5000)
    alpha, beta, eta = (logged[f"weights/{name}"][-1][1] for name in ["alpha", "beta", "eta"])
    assert alpha + beta == pytest.approx(1)
    assert eta > 0.051  # the smallest term gains weight


def test_dual_replay_can_join_any_preset(train_small):
    result = train_small("replay.dual.enabled=true", "replay.dual.threshold=0")
    assert curves(result.run_dir)["replay/second_fill"][-1][1] == pytest.approx(200 / 5000)
