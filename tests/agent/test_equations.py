import pytest
import torch
from torch import tensor
from torch.testing import assert_close

from ddpg_lightning.agent.heads import CompressedHead
from ddpg_lightning.agent.learned_loss import LearnedConsensusLoss
from ddpg_lightning.agent.losses import ActorLoss, CriticLoss
from ddpg_lightning.agent.networks import Critics, mlp
from ddpg_lightning.agent.targets import BuiltInTarget, TargetNetworks, smoothed
from ddpg_lightning.callbacks.soft_update import ema_rate
from tests.helpers import batch_of, small_parts

PAPER_WEIGHTS = (0.6, 0.4, 0.05)


def test_squared_and_huber_losses():
    values, targets = tensor([[1.0, 2.0], [0.0, 0.0]]), tensor([[1.5, 5.0], [-2.0, 0.0]])
    assert_close(CriticLoss(own_error=1)(values, targets), tensor([4.625, 2.0]))
    assert_close(CriticLoss(huber=1)(values, targets), tensor([1.3125, 0.75]))


def test_eq_16_gives_each_critic_the_gradient_of_its_own_loss():
    values = tensor([[1.0], [3.0]], requires_grad=True)
    losses = CriticLoss(*PAPER_WEIGHTS)(values, tensor([[2.0], [6.0]]))
    losses.sum().backward()
    assert_close(losses, tensor([2.85, 6.05]))
    # The gradient of the sum of both losses would be (-3.3, -4.7).
    assert_close(values.grad, tensor([[-2.05], [-3.55]]))


def test_eq_16_with_one_critic_is_the_squared_error():
    values = tensor([[1.0, 4.0]], requires_grad=True)
    loss = CriticLoss(*PAPER_WEIGHTS)(values, tensor([[3.0, 3.0]]))
    loss.backward()
    assert_close(loss, tensor([2.5]))
    assert_close(values.grad, tensor([[-2.0, 1.0]]))


def test_actor_loss_climbs_the_mean_critic_and_pays_for_saturation():
    values, pre_tanh = tensor([[1.0, 2.0], [3.0, 6.0]]), tensor([[1.0], [-3.0]])
    arguments = batch_of(), lambda _: pre_tanh, lambda *_: values
    assert ActorLoss(0)(*arguments).item() == -3
    assert ActorLoss(0.1)(*arguments).item() == pytest.approx(-2.5)


def test_smoothing_clips_the_noise_and_then_the_sum():
    actions, noise = tensor([0.0, 0.8, -0.2]), tensor([0.9, 0.4, -0.1])
    assert_close(smoothed(actions, noise, 0.5), tensor([0.5, 1.0, -0.3]))
    assert_close(smoothed(actions, noise, None), tensor([0.9, 1.0, -0.3]))


@pytest.mark.parametrize(
    ("rule", "share", "expected"),
    [
        ("separate", 0, [[10.0, 2.0], [19.0, 2.0]]),
        ("min", 0, [10.0, 2.0]),
        ("mean", 0, [14.5, 2.0]),
        ("separate", 0.5, [[23.5, 2.0], [28.0, 2.0]]),
        ("separate", 0.25, [[16.75, 2.0], [23.5, 2.0]]),
    ],
)
def test_td_targets(rule, share, expected):
    networks = TargetNetworks(
        actor=None,
        smoothed_actor=lambda observations: 2 * observations,
        critics=lambda observations, actions: (observations + actions).T * tensor([[1.0], [2.0]]),
        ema_critics=(lambda *_: tensor([[30.0, 0.0], [50.0, 0.0]])) if share else None,
    )
    next_observations = tensor([[10 / 3], [7.0]])  # the second is a termination
    batch = batch_of(next_observations=next_observations, rewards=[1, 2], discounts=[0.9, 0])
    assert_close(BuiltInTarget(rule, share)(batch, networks), tensor(expected))


def test_the_ema_moves_as_far_as_five_soft_updates():
    assert ema_rate(0.01) == pytest.approx(0.0490099501)


def test_learned_weights_start_at_the_papers_and_cannot_collapse():
    loss = LearnedConsensusLoss(PAPER_WEIGHTS)
    assert_close(loss.weights(), tensor(PAPER_WEIGHTS))
    assert_close(loss(tensor([[1.0], [3.0]]), tensor([[2.0], [6.0]])), tensor([2.85, 6.05]))

    # The mean error is 0 here, so plain descent would put all of the weight on it.
    optimizer = torch.optim.Adam(loss.parameters(), 0.1)
    for _ in range(300):
        optimizer.zero_grad()
        loss(tensor([[1.0], [3.0]]), tensor([[9.0], [-5.0]])).sum().backward()
        optimizer.step()
    assert_close(loss.weights(), tensor([0.96, 0.04, 0.005]))


def test_stacked_critics_equal_separate_torch_networks():
    torch.manual_seed(0)
    critics = Critics(mlp(5, [7], 1, layer_norm=True), members=3)
    critics.weights.data.normal_()
    observations, actions = torch.randn(5, 3), torch.randn(5, 2)
    for index, row in enumerate(critics.weights.detach()):
        weight, bias, gain, shift, last_weight, last_bias = row.split([35, 7, 7, 7, 7, 1])
        hidden = torch.cat([observations, actions], dim=1) @ weight.view(5, 7) + bias
        hidden = torch.nn.functional.layer_norm(hidden, [7], gain, shift).relu()
        assert_close(critics(observations, actions)[index], hidden @ last_weight + last_bias)


def test_compression_bends_only_values_below_zero():
    values = torch.tensor([-200.0, -2.0, 0.0, 300.0])
    # 2 asinh(100) = 10.5967 and 2 asinh(1) = 1.7627.
    head = CompressedHead(2)
    outputs = head.to_output(values)
    assert outputs.tolist() == pytest.approx([-10.5967, -1.7627, 0, 300], abs=1e-4)
    assert head.to_value(outputs).tolist() == pytest.approx(values.tolist(), rel=1e-5)
    assert head.to_value(torch.tensor([-1e4])).isfinite()


def test_a_compressed_target_bootstraps_on_plain_values():
    agent = small_parts("target.compression=2").agent
    agent.target_critics.weights.zero_()[:, -1] = -1.7627  # the last bias: Q′ is −2 everywhere
    batch = batch_of(next_observations=[[0]], rewards=[-199], discounts=[0.5])
    targets = agent.head.to_output(agent.td_targets(batch))
    assert targets[:, 0].tolist() == pytest.approx([-10.5967] * 2, abs=1e-4)
