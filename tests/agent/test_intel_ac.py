import math

import numpy as np
import pytest
import torch

from ddpg_lightning import InputError, load_policy
from ddpg_lightning.agent.intel_ac.equations import joint_loss, next_rho
from ddpg_lightning.agent.intel_ac.network import SharedNetwork, SpectralRow
from ddpg_lightning.experience.transitions import Block, Transitions
from tests.helpers import curves, fit, rows, small_parts

INTEL, ONE_FOR_EACH_STEP = "algorithm=intel_ac", "updates.per_episode=0"
SPAN = "scaling.reward_span=256"
BATCH = Transitions(
    observations=torch.tensor([[5.0], [6.0]]),
    next_observations=torch.tensor([[0.0], [math.atanh(0.25)]]),
    actions=torch.zeros(2, 1),
    rewards=torch.tensor([1.0, 0.0]),
    discounts=torch.tensor([0.9, 0.0]),
    indices=torch.arange(2),
)


def test_the_loss():
    actions, target_actions = torch.tensor([[0.5, -1.0]]), torch.tensor([[0.0, 1.0]])
    loss = joint_loss(torch.tensor(0.7), actions, target_actions, torch.tensor([2.0, 4.0]), 0.25)
    assert loss.item() == pytest.approx(0.934375)  # 0.7 + 0.75 · (0.125 + 1.5) / 2 − 0.125 · 3


@pytest.mark.parametrize(("loss", "rho"), [(0, 0.625), (1, 0.46697), (2, 0.37958), (1e200, 0.375)])
def test_rho(loss, rho):
    assert next_rho(0.5, loss) == pytest.approx(rho, abs=1e-5)


def test_the_target_averages_a_plain_and_a_noisy_action_at_the_next_state():
    agent = small_parts(INTEL).agent
    agent.target_network.forward = lambda observations: observations
    agent.target_network.value = lambda observations, actions: 10 * actions[:, 0]
    agent.with_noise = lambda actions: actions + 0.5
    batch = BATCH._replace(discounts=torch.tensor([0.9, 0.5])).columns()
    targets, actions = agent.targets(batch).values()
    assert actions.flatten().tolist() == pytest.approx([0, 0.25])
    assert targets.tolist() == pytest.approx([3.25, 2.5])


@pytest.mark.parametrize("backend", ["torch", "fused"])
def test_an_update_of_constant_networks(backend):
    agent = small_parts(INTEL, "soft_update.every=1", f"backend={backend}").agent
    agent.configure_optimizers()
    agent.engine = agent.choose_engine(torch.device("cpu"))
    for network, value, action in [(agent.network, 1, 0.5), (agent.target_network, 2, 0)]:
        for parameter in network.parameters():
            parameter.data.zero_()
        network.value_head[-1].bias.data.fill_(value)
        network.action_head[-1].bias.data.fill_(math.atanh(action))
    losses = agent.fit_block(Block(BATCH.rows(None), 0, agent.hyperparameters, (0, 0)))
    # y is (2.8, 0) and Q is 1.
    assert (losses["critic"].item(), losses["actor"].item()) == pytest.approx((0.9, -2))
    assert agent.rho == pytest.approx(0.486215)
    # Adam's first step is its step size: here toward the target's action.
    assert agent.network.action_head[-1].bias.item() == pytest.approx(math.atanh(0.5) - 4e-4)
    assert agent.target_network.value_head[-1].bias.item() == 2


def test_one_pass_gives_what_three_do():
    torch.manual_seed(0)
    network = SharedNetwork(3, 2, width=8)
    before, actions, after = torch.randn(5, 3), torch.randn(5, 2), torch.randn(5, 3)
    apart = network.value(before, actions), network(before), network(after)
    torch.testing.assert_close(network.value_and_actions(before, actions, after), apart)


def test_the_network():
    network = SharedNetwork(3, 2, width=8)
    shapes = [tuple(each.shape) for each in network.parameters() if each.ndim == 2]
    encoders, trunk = [(8, 3), (8, 8), (8, 2), (8, 8)], [(8, 8), (16, 16)]
    assert shapes == [*encoders, *trunk, (8, 32), (2, 8), (8, 32), (1, 8)]
    layer, reference = SpectralRow(8), torch.nn.Linear(8, 1)
    reference.load_state_dict(layer.state_dict())
    inputs = torch.randn(4, 8, generator=torch.Generator().manual_seed(0))
    expected = torch.nn.utils.parametrizations.spectral_norm(reference)(inputs)
    torch.testing.assert_close(layer(inputs), expected)


@pytest.mark.parametrize(("threshold", "goal"), [(-2, -2), ("null", 0)])
def test_the_reward_scale_is_set_once_from_the_untrained_return(train_small, threshold, goal):
    settings = f"stop.threshold={threshold}", "evaluation.every_steps=999", "stop.max_episodes=6"
    run = train_small(INTEL, SPAN, *settings).run_dir
    untrained = np.mean([row["return"] for row in rows(run / "episodes.csv")[:4]])
    scaling = torch.load(run / "last.ckpt")["ddpg_lightning"]["experience"]["scaling"]
    assert scaling["reward_scale"] == pytest.approx(256 / (goal - untrained), rel=1e-4)


@pytest.mark.parametrize(
    ("total", "threshold", "scale"), [(-624, 200, 0.5), (128, 50, 4), (0, None, 1)]
)
def test_the_reward_scale_stays_positive_and_finite(total, threshold, scale):
    scaling = small_parts(INTEL, SPAN).dataset.scaling
    scaling.observe(np.zeros((1, 1)), np.array([total]))
    scaling.reward_goal = threshold
    scaling.refresh(episodes=2, sample=None)
    assert scaling.reward_scale == scale


@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_noise_comes_on_its_share_of_steps(share):
    dataset = small_parts(INTEL, f"noise.share={share}").dataset
    explorer = dataset.collector.explorer
    explorer.reset(dataset.hyperparameters)
    is_noisy = [explorer.explore(np.zeros(1))[0] != 0 for _ in range(2000)]
    assert np.mean(is_noisy) == pytest.approx(share, abs=0.04 * (0 < share < 1))


def test_rho_moves_and_the_target_is_copied_every_64_updates():
    parts = small_parts(INTEL, "warmup_steps=136", ONE_FOR_EACH_STEP)
    fit(parts)
    agent = parts.agent
    assert agent.updates == 64
    assert 0.375 <= agent.rho <= 0.625
    assert agent.rho != 0.5
    torch.testing.assert_close(agent.target_network.state_dict(), agent.network.state_dict())


def test_a_run_is_logged_exported_and_carried_on(command, small_config):
    command("train", small_config, INTEL, "warmup_steps=136", ONE_FOR_EACH_STEP, "run_dir=run")
    rho = [value for _, value in curves("run")["weights/rho"]]
    assert rho[-2] == 0.5 != rho[-1]
    for file in "policy.onnx", "policy.c":
        assert command("export", "run", file).code == 0
    agent, seen = small_parts(INTEL, "init_from=run").agent, np.float32([[0.3]])
    for network in agent.target_network, agent.average:
        expected = network(agent.network_inputs(seen)).tanh().numpy()
        assert load_policy("run")(seen) == pytest.approx(expected, abs=1e-6)


def test_the_policy_is_a_moving_average_of_the_network():
    parts = small_parts(INTEL, "warmup_steps=136", ONE_FOR_EACH_STEP, "soft_update.actor_tau=0.25")
    agent = parts.agent
    first = agent.network.action_head[-1].bias.item()
    fit(parts)
    last = agent.network.action_head[-1].bias.item()
    assert abs(last - first) > 1e-4
    bias = agent.actor_operations(target=True)[-2].arrays[1]
    assert bias == pytest.approx([0.75 * first + 0.25 * last], abs=1e-6)


def test_a_checkpoint_with_no_average_starts_it_from_the_target(train_small):
    run = train_small(INTEL, "soft_update.actor_tau=null").run_dir
    checkpoint, agent = torch.load(run / "last.ckpt"), small_parts(INTEL).agent
    agent.on_load_checkpoint(checkpoint)
    agent.load_state_dict(checkpoint["state_dict"])
    torch.testing.assert_close(agent.average.state_dict(), agent.target_network.state_dict())


def test_the_saturation_penalty_is_on_the_output_before_tanh():
    agent = small_parts(INTEL).agent
    agent.network.action_head[-1].weight.data.zero_()
    agent.network.action_head[-1].bias.data.fill_(3)
    batch = BATCH.columns() | agent.targets(BATCH.columns()) | {"rho": 0.5}
    without, penalised = (agent.loss(batch | {"saturation": x})["joint"].item() for x in (0, 0.01))
    assert penalised - without == pytest.approx(0.09, abs=1e-5)


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        ("network.hidden=[]", "has one width"),
        ("network.hidden=[64, 32]", "has one width"),
        ("scaling={reward_size: 1, reward_span: 256}", "Set one to null"),
    ],
)
def test_what_cannot_work_is_refused(setting, complaint):
    with pytest.raises(InputError, match=complaint):
        small_parts(INTEL, setting)


def test_keys_with_no_effect_are_named(caplog):
    small_parts(INTEL, "critics.count=2", "ema.share=0.5", "target.n_step=2")
    assert "no effect: critics.count, ema.share." in caplog.text
