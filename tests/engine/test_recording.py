"""What people write in torch is recorded, and makes the updates that eager torch makes."""

import functools
import random

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.parametrizations import weight_norm

from ddpg_lightning.engine.fused import FusedEngine
from tests.engine.comparing import assert_engines_agree, block_of, objective_of


class Of(nn.Module):
    """A function of some layers and an input."""

    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


def recurrent(x, cell):
    state = None
    for piece in x[:, :4].split(2, dim=1):
        state = cell(piece, state)
    return state[0] if isinstance(state, tuple) else state


def attention(x, layer):
    query, key, value = layer(x[:, :4].reshape(-1, 2, 2)).chunk(3, dim=-1)
    mixed = (query @ key.transpose(1, 2)).softmax(-1) @ value
    return mixed.mean(dim=1)


def elementwise(function):
    return lambda _: Of(function)


ACTIVATIONS = [
    nn.ReLU, nn.ELU, nn.SiLU, nn.GELU, nn.Tanh, nn.Sigmoid, nn.Mish, nn.Softplus, nn.LeakyReLU,
    nn.Hardswish, nn.SELU, nn.CELU, nn.ReLU6, nn.Hardtanh, nn.Softsign, nn.LogSigmoid,
    nn.Hardsigmoid, nn.PReLU, nn.Tanhshrink,
]  # fmt: skip
# Each keeps the width, which is 4 or more.
LAYERS = {
    **{kind.__name__: lambda _, kind=kind: kind() for kind in ACTIVATIONS},
    "GELU by tanh": lambda _: nn.GELU("tanh"),
    "ReLU in place": lambda n: nn.Sequential(nn.Linear(n, n), nn.ReLU(inplace=True)),
    "SiLU in place": lambda n: nn.Sequential(nn.Linear(n, n), nn.SiLU(inplace=True)),
    "Linear": lambda n: nn.Linear(n, n),
    "no bias": lambda n: nn.Linear(n, n, bias=False),
    "LayerNorm": nn.LayerNorm,
    "plain LayerNorm": lambda n: nn.LayerNorm(n, elementwise_affine=False),
    "RMSNorm": nn.RMSNorm,
    "GroupNorm": lambda n: nn.GroupNorm(1, n),
    "unit length": elementwise(F.normalize),
    "mean size": elementwise(lambda x: x / x.abs().mean(-1, keepdim=True).clamp(min=1e-8)),
    "standardised": elementwise(lambda x: (x - x.mean(1, True)) / (x.std(1, keepdim=True) + 0.1)),
    "over the batch": lambda n: nn.BatchNorm1d(n, track_running_stats=False),
    "weight norm": lambda n: weight_norm(nn.Linear(n, n)),
    "unit weights": lambda n: Of(lambda x, a: F.linear(x, F.normalize(a.weight)), nn.Linear(n, n)),
    "residual": lambda n: Of(lambda x, a, b: x + b(a(x).relu()), nn.Linear(n, 9), nn.Linear(9, n)),
    "gated": lambda n: nn.Sequential(nn.Linear(n, 2 * n), nn.GLU()),
    "dense": lambda n: Of(lambda x, a: a(torch.cat([x, x.tanh()], 1)), nn.Linear(2 * n, n)),
    "twice": lambda n: Of(lambda x, a: a(a(x).tanh()), nn.Linear(n, n)),
    "GRU cell": lambda n: Of(recurrent, nn.GRUCell(2, n)),
    "LSTM cell": lambda n: Of(recurrent, nn.LSTMCell(2, n)),
    "attention": lambda n: Of(attention, nn.Linear(2, 3 * n)),
    "softmax": elementwise(lambda x: x.softmax(-1)),
    "log softmax": elementwise(lambda x: x.log_softmax(-1)),
    "clamp": elementwise(lambda x: x.clamp(-0.5, 0.7)),
    "minimum": elementwise(lambda x: torch.min(x, x.flip(1) + 0.1)),
    "largest": elementwise(lambda x: x - x.max(dim=1, keepdim=True).values),
    "periodic": elementwise(lambda x: (3 * x).sin() + x.cos()),
    "symlog": elementwise(lambda x: x.sign() * x.abs().log1p()),
    "asinh": elementwise(lambda x: (x / 2).asinh().sinh().asinh()),
    "powers": elementwise(lambda x: (x.abs() + 0.5) ** 0.7 - (x / 3) ** 3),
    "where": elementwise(lambda x: torch.where((x > 0) & (x < 1), x, (x.clamp(max=1)).expm1())),
    "cumulative": elementwise(lambda x: x.cumsum(1) / 3),
    "columns": elementwise(lambda x: x + x[:, [2, 0]].sum(1, keepdim=True)),
    "joined batches": lambda n: Of(
        lambda x, a: torch.mul(*a(torch.cat([x, x.tanh()])).chunk(2)), nn.Linear(n, n)
    ),
    "transformer": lambda n: Of(
        lambda x, a, b: b(a(x[:, :4].reshape(-1, 2, 2)).flatten(1)),
        nn.TransformerEncoderLayer(2, 1, 3, dropout=0, batch_first=True, norm_first=True),
        nn.Linear(4, n),
    ),
    "LSTM": lambda n: Of(lambda x, a: a(x[:, :4].T[..., None])[0][-1], nn.LSTM(1, n)),
    "padded": elementwise(lambda x: F.pad(x, (1, 0))[:, :-1] + x),
    "frozen statistics": lambda n: Of(
        lambda x, a: a(x.detach()) + x, nn.BatchNorm1d(n).requires_grad_(False).eval()
    ),
    "other samples": elementwise(lambda x: x + x.roll(1, 0)),
}


def two_hot(out, y):
    coordinate = (y + 1.5).clamp(0, 2.999)[:, None]
    below = coordinate.floor()
    shares = torch.cat([1 + below - coordinate, coordinate - below], dim=1)
    wanted = torch.zeros_like(out).scatter_add(1, torch.cat([below, below + 1], 1).long(), shares)
    return F.cross_entropy(out, wanted)


def quantiles(out, y):
    errors = y[:, None] - out
    return ((torch.linspace(0.1, 0.9, 4) - (errors < 0).float()).abs() * errors.abs()).mean()


# Of four outputs, and a target.
LOSSES = {
    "squared": lambda out, y: F.mse_loss(out[:, 0], y),
    "Huber": lambda out, y: F.huber_loss(out.T, y.expand(4, -1), reduction="none").mean(dim=1),
    "smooth L1": lambda out, y: F.smooth_l1_loss(out.mean(1), y, beta=0.5),
    "L1 of the least": lambda out, y: F.l1_loss(out.min(dim=1).values, y),
    "log cosh": lambda out, y: (out.amin(1) - y).cosh().log().mean(),
    "root of the mean": lambda out, y: (out.sum(1) - y).square().mean().sqrt(),
    "worst sample": lambda out, y: (out[:, 1] - y).abs().max(),
    "log sum exp": lambda out, y: (out.logsumexp(1) - y).pow(2).mean() + out.var(),
    "likelihood": lambda out, y: (
        -torch.distributions.Normal(out[:, 0], out[:, 1].sigmoid() + 0.5).log_prob(y).mean()
    ),
    "logistic": lambda out, y: F.binary_cross_entropy_with_logits(out[:, 0], (y > 0).float()),
    "chosen": lambda out, y: (out.gather(1, out.argmax(1, keepdim=True))[:, 0] - y).square().mean(),
    "cosine": lambda out, y: F.cosine_similarity(out, y[:, None] + torch.arange(4)).mean(),
    "truncated": lambda out, y: (out.sort(dim=1).values[:, :3].mean(1) - y).square().mean(),
    "two largest": lambda out, y: (out.topk(2).values.sum(1) - y).square().mean(),
    "two-hot": two_hot,
    "quantiles": quantiles,
}


def applying(loss):
    return lambda network, x, y: loss(network(x), y)


def around(width, *layers):
    return nn.Sequential(nn.Linear(3, width), *layers, nn.Linear(width, 4))


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer(name):
    torch.manual_seed(0)
    network = around(6, LAYERS[name](6))
    assert_engines_agree(network, applying(LOSSES["squared"]), block_of(3, 6, 3))


@pytest.mark.parametrize("name", LOSSES)
def test_a_loss(name):
    torch.manual_seed(0)
    assert_engines_agree(around(5, nn.Tanh()), applying(LOSSES[name]), block_of(3, 70, 3))


@pytest.mark.parametrize("seed", range(30))
def test_a_random_network_and_loss(seed):
    choose = random.Random(seed)
    torch.manual_seed(seed)
    width, batch = choose.choice([4, 7, 16, 33, 64, 70]), choose.choice([2, 7, 16, 33, 64, 130])
    layers = [LAYERS[name](width) for name in choose.sample(list(LAYERS), 4)]
    network = around(width, *layers[:2], nn.Linear(width, width), *layers[2:])
    loss = applying(choose.choice(list(LOSSES.values())))
    assert_engines_agree(network, loss, block_of(2, batch, 3, seed), tolerance=1e-2)


@pytest.mark.parametrize("kind", [torch.optim.Adam, torch.optim.AdamW])
def test_weight_decay_and_clipping(kind):
    torch.manual_seed(0)
    optimizer = functools.partial(kind, lr=1e-2, eps=1e-2, betas=(0.5, 0.99), weight_decay=0.3)
    options = {"optimizer": optimizer, "max_gradient_norm": 0.05}
    assert_engines_agree(around(70), applying(LOSSES["squared"]), block_of(70, 9, 3), **options)


def test_a_penalty_on_the_weights_and_one_on_the_gradient():
    def loss(network, x, y):
        out = network(x := x.clone().requires_grad_())[:, 0]
        (gradient,) = torch.autograd.grad(out.sum(), x, create_graph=True)
        decay = sum(each.square().sum() for each in network.parameters())
        return F.mse_loss(out, y) + gradient.square().mean() + 0.01 * decay

    torch.manual_seed(0)
    assert_engines_agree(around(8, nn.Tanh()), loss, block_of(3, 20, 3))


@pytest.mark.parametrize(
    ("draw", "mean", "deviation"),
    [
        (torch.randn_like, 0, 1),
        (lambda x: torch.randn(x.shape), 0, 1),
        (torch.rand_like, 0.5, 12**-0.5),
        (lambda x: torch.normal(0 * x + 2, 3), 2, 3),
        (lambda x: torch.empty_like(x).uniform_(-1, 3), 1, 4 * 12**-0.5),
        (lambda x: torch.distributions.Normal(0 * x, 2).rsample(), 0, 2),
        (lambda x: torch.bernoulli(0 * x + 0.2), 0.2, 0.4),
        (lambda x: torch.randint(1, 4, x.shape).float(), 2, (2 / 3) ** 0.5),
        (lambda x: 0 * x + torch.arange(3.0)[torch.randperm(3)] * x.sign(), 0, (5 / 3) ** 0.5),
        (lambda x: F.dropout(0 * x + 1, 0.2), 1, 0.5),
        (lambda x: F.gumbel_softmax(0 * x, hard=True), 1 / 3, (2 / 9) ** 0.5),
    ],
)
def test_random_draws_are_new_for_each_sample_and_update(draw, mean, deviation):
    network, engine = nn.Linear(3, 1), FusedEngine(32, is_strict=True)
    objective = objective_of(network, None)
    objective.functions = [
        lambda batch: {"drawn": (drawn := draw(batch["x"])), "loss": network(drawn).mean()}
    ]
    drawn = engine.run([objective], block_of(100, 70, 3), 0, ["drawn"])["drawn"]
    assert drawn.mean() == pytest.approx(mean, abs=0.03 * deviation)
    for axis in 0, 1:
        assert drawn.var(dim=axis).mean().sqrt() == pytest.approx(deviation, rel=0.03)
