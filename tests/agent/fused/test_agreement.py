"""The fused loop computes what the torch loop computes."""

import copy
import math
import random
from unittest.mock import Mock

import pytest
import torch

from ddpg_lightning.agent.backends.fused import loop
from ddpg_lightning.agent.backends.fused.loop import FusedLoop
from ddpg_lightning.agent.base import descend
from ddpg_lightning.agent.embedding import Encoder
from ddpg_lightning.agent.losses import ActorLoss, CriticLoss
from ddpg_lightning.agent.module import DDPGAgent
from ddpg_lightning.agent.networks import ELU, RELU
from ddpg_lightning.config.schema import Config
from ddpg_lightning.experience.transitions import Transitions
from ddpg_lightning.training.parts import value_head


def make_config(hidden=(24, 16), count=2, batch=20, loss="mse", threads=1):
    config = Config(threads=threads)
    config.network.hidden, config.network.layer_norm = list(hidden), True
    config.critics.count, config.replay.batch_size, config.loss.name = count, batch, loss
    return config


def random_case(seed):
    """A config, with the sizes of an observation and an action."""
    draw = random.Random(seed)
    widths = [3, 7, 8, 9, 16, 33, 64, 65, 72, 100, 128]
    config = make_config(
        hidden=draw.choices(widths, k=seed % 4),
        count=draw.choice([1, 2, 3, 5]),
        batch=draw.choice([1, 2, 15, 17, 64, 65, 130]),
        loss=["mse", "huber", "consensus"][seed % 3],
        threads=draw.choice([None, 1, 2, 3]),
    )
    config.network.layer_norm = draw.random() < 0.5
    config.loss.alpha, config.loss.eta = draw.random(), draw.random()
    config.actor.every = draw.choice([1, 2, 3])
    config.actor.ascends = draw.choice(["first", "mean", "each"])
    config.actor.saturation_penalty = draw.choice([0.0, 0.1])
    sizes = draw.choice([1, 3, 8, 70]), draw.choice([1, 2, 6, 17])
    config.critics.activation = draw.choice(["relu", "elu"])
    config.critics.embedding = draw.choice([0, 3, 20])
    config.critics.bins = draw.choice([None, 24, 67]) if config.loss.name == "mse" else None
    config.require = dict.fromkeys(range(draw.choice([0, 1, 3])))
    return config, sizes


def make_learner(config, sizes=(5, 2), seed=0, **adam):
    torch.manual_seed(seed)
    weights = (config.loss.alpha, 1 - config.loss.alpha, config.loss.eta)
    losses = {
        "mse": CriticLoss(own_error=1.0),
        "huber": CriticLoss(huber=1.0),
        "consensus": CriticLoss(*weights),
    }
    agent = DDPGAgent(
        Mock(input_size=sizes[0], action_size=sizes[1]),
        hidden=config.network.hidden,
        layer_norm=config.network.layer_norm,
        critics=config.critics.count,
        critic_activation=ELU if config.critics.activation == "elu" else RELU,
        embedding_size=config.critics.embedding,
        head=value_head(config),
        cost_critics=len(config.require),
        actor_every=config.actor.every,
        ascends=config.actor.ascends,
        critic_loss=losses[config.loss.name],
        actor_loss=ActorLoss(config.actor.saturation_penalty),
    )
    agent.multipliers = torch.rand(len(config.require))
    networks = [agent.actor, agent.critics, *[agent.cost_critics] * bool(config.require)]
    with torch.no_grad():
        # Away from the start, where gains are 1, shifts 0 and outputs tiny, errors cannot hide.
        for network in networks:
            network.weights += 0.1 * torch.randn_like(network.weights)
    agent.actor_optimizer, agent.critic_optimizer, *rest = (
        torch.optim.Adam([each.weights], fused=True, **adam) for each in networks
    )
    agent.cost_optimizer = rest[0] if rest else None
    return agent


def fit(fused, agent, observations, actions, targets, done):
    """One block, on the fused back end, or on torch where that is None."""
    agent.updates, agent.outputs = done, torch.empty(targets.shape)
    block = Transitions(observations, observations, actions, *[agent.outputs[0]] * 3)
    if agent.encoder:
        flat = agent.slow_encoder(observations.flatten(0, 1), actions.flatten(0, 1))
        actions = flat.unflatten(0, actions.shape[:2])
    if agent.cost_critics:
        agent.fused = fused
        agent.fit_cost_critics(block, actions, targets[0] * agent.multipliers[:, None, None])
        agent.fused = None
    if agent.actor_every > 1:
        agent.advice = observations[..., :1].cos().abs().repeat(1, 1, agent.dataset.action_size + 1)
        agent.advice[..., 0] -= 0.5
    if agent.head.bins > 1:
        targets = agent.head.to_output(targets)
    if fused:
        return fused.fit(agent, observations, actions, targets, agent.outputs)
    return agent.fit_in_torch(block, actions, targets, agent.outputs)


def make_block(config, updates, sizes=(5, 2)):
    """Observations, actions and targets, none of them contiguous."""
    batch, count = config.replay.batch_size, config.critics.count
    rows = torch.randn(updates, batch, sum(sizes) + count)
    observations, actions, targets = rows.split([*sizes, count], dim=2)
    return observations, actions, targets.permute(2, 0, 1)


def state_of(learner):
    pairs = (learner.actor, learner.actor_optimizer), (learner.critics, learner.critic_optimizer)
    pairs += ((learner.cost_critics, learner.cost_optimizer),) if learner.cost_critics else ()
    return [{"weights": n.weights.detach(), **optimizer.state[n.weights]} for n, optimizer in pairs]


def assert_close(actual, expected, tolerance=1e-4):
    """Each number is within a share of the largest."""
    bound = tolerance * expected.abs().max().item()
    torch.testing.assert_close(actual, expected, rtol=0, atol=bound)


def assert_same_state(actual, expected):
    for ours, theirs in zip(state_of(actual), state_of(expected), strict=True):
        assert ours.keys() == theirs.keys()
        torch.testing.assert_close(ours["step"], theirs["step"], rtol=0, atol=0)
        assert_close(ours["weights"], theirs["weights"], 2e-5)
        assert_close(ours["exp_avg"], theirs["exp_avg"])
        assert_close(ours["exp_avg_sq"], theirs["exp_avg_sq"])


@pytest.fixture
def eager_threads(monkeypatch):
    """Share out even the smallest work."""
    monkeypatch.setattr(loop, "LEAST_SHARE", 1)
    monkeypatch.setattr(loop, "LEAST_THREADED_CALL", 0)
    monkeypatch.setattr(loop, "LEAST_UPDATES_APART", 2)


@pytest.mark.usefixtures("eager_threads")
@pytest.mark.parametrize("seed", range(48))
def test_gradients_agree(seed):
    config, sizes = random_case(seed)
    # At β₁ = 0, Adam's first moment is the gradient.
    fused, reference = (make_learner(config, sizes, seed, lr=0, betas=(0.0, 0.9)) for _ in "ab")
    block, done = make_block(config, 1, sizes), config.actor.every * (seed + 1) - 1
    fit(FusedLoop(config.threads), fused, *block, done)
    fit(None, reference, *block, done)
    for ours, theirs in zip(state_of(fused), state_of(reference), strict=True):
        assert_close(ours["exp_avg"], theirs["exp_avg"])


@pytest.mark.usefixtures("eager_threads")
@pytest.mark.parametrize("seed", range(100, 148))
def test_losses_parameters_and_adam_agree_over_several_blocks(seed):
    config, sizes = random_case(seed)
    # A large ε keeps Adam from blowing the rounding error of a tiny gradient up to a whole step.
    adam = {"lr": 2e-3, "betas": (0.8, 0.95), "eps": 1e-3}
    fused, reference = (make_learner(config, sizes, seed, **adam) for _ in "ab")
    fused_loop, done = FusedLoop(config.threads), seed
    for updates in 1, 4, 2:
        block = make_block(config, updates, sizes)
        expected = fit(None, reference, *block, done)
        actual = fit(fused_loop, fused, *block, done)
        torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-5)
        assert_close(fused.outputs, reference.outputs)
        done += updates
    assert_same_state(fused, reference)


@pytest.mark.usefixtures("eager_threads")
@pytest.mark.parametrize("seed", range(200, 224))
def test_forward_passes_agree(seed):
    config, sizes = random_case(seed)
    learner, fused = make_learner(config, sizes), FusedLoop(config.threads)
    support = learner.head.support if learner.head.bins > 1 else None
    for count in 1, 63, 1000:
        observations, actions = torch.randn(count, sum(sizes)).split(sizes, dim=1)
        embedded = learner.embedded(learner.slow_encoder, observations, actions)
        if learner.encoder:
            assert_close(fused.embedded(learner.slow_encoder, observations, actions), embedded)
        actions = embedded
        for ours, theirs in [
            (fused.actions(learner.actor, observations), learner.actor(observations).tanh()),
            (
                fused.values(learner.critics, observations, actions, support),
                learner.head.to_value(learner.critics(observations, actions)),
            ),
        ]:
            torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=2e-5)


@pytest.mark.parametrize("seed", range(12))
def test_the_encoders_gradients_agree(seed):
    config, sizes = random_case(seed)
    torch.manual_seed(seed)
    ours = Encoder(*sizes, size=[2, 9, 40][seed % 3])
    theirs = copy.deepcopy(ours)
    fused, reference = (
        torch.optim.Adam(each.parameters(), 1e-3, (0.5, 0.9), eps=1e-3, fused=True)
        for each in (ours, theirs)
    )
    steps = [torch.randn(3, config.replay.batch_size, size) for size in (*sizes, sizes[0])]
    FusedLoop(1).fit_encoder(ours, fused, *steps)
    for batch in zip(*steps, strict=True):
        descend(reference, theirs.loss(*batch))
    for first, second in zip(ours.parameters(), theirs.parameters(), strict=True):
        assert_close(first, second, 2e-5)
        assert_close(fused.state[first]["exp_avg"], reference.state[second]["exp_avg"], 1e-3)
        assert fused.state[first]["step"] == 3


def test_actions_are_tanh_to_float32_precision_and_never_leave_its_range():
    config = make_config(hidden=())
    actor = make_learner(config, (1, 1)).actor
    actor.weights.data = torch.tensor([[1.0, 0.0]])
    sizes = torch.cat([torch.linspace(0, 12, 50_000), torch.logspace(-20, 38, 500)])
    z = torch.cat([sizes, -sizes, torch.tensor([math.inf, -math.inf, math.nan])]).unsqueeze(1)
    actions = FusedLoop(config.threads).actions(actor, z)
    expected = z.double().tanh().float()
    torch.testing.assert_close(actions, expected, rtol=5e-7, atol=0, equal_nan=True)
    assert actions[:-1].abs().max() == 1


def test_tensors_are_read_right_whatever_their_strides():
    config = make_config(batch=70)
    observations = torch.randn(5, 70, 6).permute(2, 1, 0)[::2]
    actions, targets = torch.randn(3, 70, 1).expand(3, 70, 2), torch.randn(3, 70).expand(2, 3, 70)
    block, results = (observations, actions, targets), []
    for tensors in block, [tensor.contiguous() for tensor in block]:
        learner, fused = make_learner(config), FusedLoop(config.threads)
        losses = fit(fused, learner, *tensors, 0)
        values = fused.values(learner.critics, tensors[0][1], tensors[1][1])
        results.append((losses, values, state_of(learner)))
    torch.testing.assert_close(*results, rtol=0, atol=0)


def test_a_forward_pass_returns_a_tensor_of_its_own():
    config = make_config()
    actor, fused = make_learner(config).actor, FusedLoop(config.threads)
    first = fused.actions(actor, torch.randn(4, 5))
    kept = first.clone()
    fused.actions(actor, torch.randn(4, 5))
    assert torch.equal(first, kept)


def test_the_worked_example_of_eq_16():
    config = make_config(hidden=(), batch=1, loss="consensus")
    config.loss.alpha, config.loss.eta = 0.6, 0.05
    learner = make_learner(config, (1, 1), betas=(0.0, 0.9))
    learner.critics.weights.data = torch.tensor([[0.0, 0.0, 1.0], [0.0, 0.0, 3.0]])
    zero, targets = torch.zeros(1, 1, 1), torch.tensor([2.0, 6.0]).view(2, 1, 1)
    losses = fit(FusedLoop(config.threads), learner, zero, zero, targets, 0)
    assert losses.critic == pytest.approx((2.85 + 6.05) / 2)
    assert losses[2:] == pytest.approx((4, 5, 1))
    bias_gradients = state_of(learner)[1]["exp_avg"][:, 2]
    assert bias_gradients.tolist() == pytest.approx([-2.05, -3.55])


def test_each_back_end_resumes_from_the_other_with_new_tensors_and_settings():
    config = make_config()
    mixed, reference = (make_learner(config, eps=1e-3) for _ in "ab")
    for turn, inner_loop in enumerate(2 * [FusedLoop(config.threads), None]):
        block = make_block(config, 3)
        fit(inner_loop, mixed, *block, 3 * turn)
        fit(None, reference, *block, 3 * turn)
        for learner in mixed, reference:
            learner.critics.weights.data = learner.critics.weights.data.clone()
            for optimizer in learner.actor_optimizer, learner.critic_optimizer:
                optimizer.load_state_dict(copy.deepcopy(optimizer.state_dict()))
                optimizer.param_groups[0]["lr"] *= 2
    assert_same_state(mixed, reference)


@pytest.mark.parametrize("loss", ["mse", "huber", "consensus"])
@pytest.mark.parametrize("poison", [math.nan, math.inf])
@pytest.mark.parametrize("part", range(3), ids=["observation", "action", "target"])
@pytest.mark.parametrize("layer_norm", [False, True])
def test_a_number_that_is_not_finite_shows_in_the_loss(loss, poison, part, layer_norm):
    config = make_config(loss=loss)
    config.network.layer_norm = layer_norm
    learner, block = make_learner(config), make_block(config, 1)
    block[part][0, 0, 0] = poison
    assert not math.isfinite(fit(FusedLoop(config.threads), learner, *block, 0).critic)


def test_idle_moments_reach_zero_without_turning_denormal():
    config = make_config(hidden=())
    learner, fused = make_learner(config, betas=(0.5, 0.5)), FusedLoop(config.threads)
    fit(fused, learner, *make_block(config, 1), 0)
    observations, actions, targets = make_block(config, 130)
    fit(fused, learner, 0 * observations, actions, targets, 1)
    state = state_of(learner)[1]
    assert not state["exp_avg"][:, :5].any()
    assert not state["exp_avg_sq"][:, :5].any()


@pytest.mark.usefixtures("eager_threads")
def test_results_do_not_depend_on_which_thread_works_or_on_alignment():
    config = make_config(hidden=(70, 64), batch=200, threads=3)
    results = []
    for helpers in 0, 1, 2, 2:
        learner, fused = make_learner(config), FusedLoop(config.threads)
        fused.team.helpers = helpers
        weights = learner.critics.weights
        shifted = torch.empty(weights.numel() + helpers)[helpers:].view_as(weights)
        weights.data = shifted.copy_(weights.data)
        results.append((fit(fused, learner, *make_block(config, 20), 0), state_of(learner)))
    for losses, state in results[1:]:
        assert losses == results[0][0]
        torch.testing.assert_close(state, results[0][1], rtol=0, atol=0)


def test_warming_up_leaves_the_random_stream_alone():
    before = torch.get_rng_state()
    FusedLoop(1).warm_up()
    assert torch.equal(torch.get_rng_state(), before)


def test_what_the_kernels_cannot_take_is_refused():
    config = make_config()
    learner, fused = make_learner(config), FusedLoop(config.threads)
    observations, actions, targets = make_block(config, 2)
    with pytest.raises(ValueError, match="float64"):
        fused.actions(learner.actor, observations[0].double())
    with pytest.raises(ValueError, match=r"shape \(20, 5\)"):
        fused.values(learner.critics, observations[0, :, :4], actions[0])
    with pytest.raises(ValueError, match=r"shape \(2, 2, 20\)"):
        fit(fused, learner, observations, actions, targets[:1], 0)
    other_critics = make_learner(config)
    other_critics.critics = make_learner(config, (4, 2)).critics
    with pytest.raises(ValueError, match="do not fit"):
        fit(fused, other_critics, observations, actions, targets, 0)
    scattered = make_learner(config)
    scattered.critics.weights.data = scattered.critics.weights.data.T.contiguous().T
    with pytest.raises(ValueError, match="contiguous"):
        fit(fused, scattered, observations, actions, targets, 0)
    with pytest.raises(ValueError, match="plain Adam"):
        fit(fused, make_learner(config, weight_decay=0.1), observations, actions, targets, 0)
