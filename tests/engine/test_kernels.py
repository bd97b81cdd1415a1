"""The instructions' arithmetic, at its edges too."""

import math

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from ddpg_lightning.engine.fused import FusedEngine
from ddpg_lightning.engine.kernels.bf16 import IS_QUICKER
from ddpg_lightning.engine.objective import Forward, MovingAverage
from tests.engine.comparing import assert_engines_agree, block_of, objective_of

SIZES = torch.logspace(-12, 1.9, 300)
NUMBERS = torch.cat([-SIZES, SIZES, torch.tensor([0, 1e30, -1e30, math.inf, -math.inf, math.nan])])
needs_bf16 = pytest.mark.skipif(not IS_QUICKER, reason="this processor has no quick bf16")


def replayed(function, x, **options):
    step = Forward("out", [lambda batch: {"out": function(batch["x"])}])
    return FusedEngine(1, is_strict=True, **options).run([step], {"x": x[None]}, 0, ["out"])["out"][
        0
    ]


@pytest.mark.parametrize(
    "name",
    [
        "exp",
        "log",
        "log1p",
        "expm1",
        "sqrt",
        "tanh",
        "sigmoid",
        "relu",
        "abs",
        "floor",
        "asinh",
        "sinh",
        "round",
    ],
)
def test_a_function_has_float32s_precision(name):
    function = getattr(torch, name)
    torch.testing.assert_close(
        replayed(function, NUMBERS), function(NUMBERS), rtol=3e-6, atol=1e-30, equal_nan=True
    )


@pytest.mark.parametrize("function", [torch.sin, torch.cos, torch.erf, F.elu])
def test_a_function_is_right_to_a_millionth(function):
    x = NUMBERS[:601]
    torch.testing.assert_close(replayed(function, x), function(x), rtol=0, atol=1e-6)


def test_tanh_never_leaves_its_range():
    assert replayed(torch.tanh, NUMBERS[:-1]).abs().max() == 1


@pytest.mark.parametrize("poison", [math.nan, math.inf])
@pytest.mark.parametrize("column", ["x", "y"])
def test_a_number_that_is_not_finite_shows_in_the_loss(poison, column):
    network = nn.Sequential(nn.Linear(3, 8), nn.LayerNorm(8), nn.ReLU(), nn.Linear(8, 2))
    objective = objective_of(network, lambda f, x, y: F.huber_loss(f(x).amin(1), y))
    block = block_of(2, 70, 3)
    block[column][1, 69] = poison
    losses = FusedEngine(2, is_strict=True).run([objective], block, 0, ["loss"])["loss"]
    assert losses.isfinite().tolist() == [True, False]


def test_idle_moments_reach_zero_without_turning_denormal():
    network, block = nn.Linear(1, 1), {"x": torch.zeros(200, 1, 1), "y": torch.zeros(200, 1)}
    block["x"][0] = 1
    halving = lambda weights: torch.optim.Adam(weights, betas=(0.5, 0.5))  # noqa: E731
    objective, engine = objective_of(network, lambda f, x, y: f(x).sum(), halving), FusedEngine(1)
    engine.run([objective], {name: each[:135] for name, each in block.items()}, 0)
    assert objective.optimizer.state[network.weight]["exp_avg"].item() == 0
    assert 1e-310 * 0.5 > 0  # the thread's own arithmetic is as it was


def test_a_moving_average():
    target, online = nn.Linear(100, 1), nn.Linear(100, 1)
    target.weight.data.fill_(1)
    online.weight.data.fill_(5)
    FusedEngine(7).move([MovingAverage(target, online, 0.25)])
    assert target.weight.unique().tolist() == [2]


@needs_bf16
@pytest.mark.parametrize("is_turned", [False, True])
@pytest.mark.parametrize(("inputs", "outputs"), [(32, 32), (151, 48), (420, 208)])
def test_bf16_rounds_the_operands_but_not_the_bias_or_the_sums(inputs, outputs, is_turned):
    torch.manual_seed(0)
    x, bias = torch.randn(70, inputs), torch.randn(outputs)
    weight = torch.randn(outputs, inputs).T if is_turned else torch.randn(inputs, outputs)
    paired = inputs - inputs % 16
    expected = x[:, :paired].bfloat16().float() @ weight[:paired].bfloat16().float()
    expected += x[:, paired:] @ weight[paired:] + bias
    found = replayed(lambda x: torch.addmm(bias, x, weight), x, in_bf16=True)
    torch.testing.assert_close(found, expected, rtol=0, atol=2e-4)


@needs_bf16
def test_updates_in_bf16_are_near_those_in_float32():
    torch.manual_seed(0)
    sizes = [(3, 211), (211, 48), (48, 211), (211, 1)]
    network = nn.Sequential(*(each for size in sizes for each in (nn.Tanh(), nn.Linear(*size))))
    engine = FusedEngine(32, in_bf16=True, is_strict=True)
    assert_engines_agree(
        network, lambda f, x, y: F.mse_loss(f(x)[:, 0], y), block_of(2, 150, 3), 2e-2, engine
    )
