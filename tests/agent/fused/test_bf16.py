"""Products in bf16 are float32's on rounded operands, and only a run that gains takes them."""

import math

import pytest
import torch

from ddpg_lightning import train
from ddpg_lightning.agent.backends.fused import bf16
from ddpg_lightning.agent.backends.fused.loop import FusedLoop
from ddpg_lightning.agent.networks import Critics, mlp
from tests.agent.fused.test_agreement import fit, make_block, make_config, make_learner, state_of

needs_bf16 = pytest.mark.skipif(not bf16.IS_QUICKER, reason="this processor has no quick bf16")


@needs_bf16
@pytest.mark.parametrize(("inputs", "outputs"), [(32, 32), (151, 48), (194, 64), (420, 208)])
def test_a_layer_rounds_its_operands_but_not_its_bias_or_its_sums(inputs, outputs):
    torch.manual_seed(inputs)
    layer, x = Critics(mlp(inputs, [], outputs, False), starts_small=False), torch.randn(70, inputs)
    layer.in_bf16 = True
    ((_, (weight, bias)),) = layer.cut(layer.weights.detach())
    even = inputs - inputs % 2
    expected = x[:, :even].bfloat16().float() @ weight[:, :even].bfloat16().float()
    expected += x[:, even:] @ weight[:, even:] + bias
    x[3, 5] = expected[0, 3] = math.nan
    actual = FusedLoop(1).values(layer, x[:, :-1], x[:, -1:])
    torch.testing.assert_close(actual, expected, rtol=0, atol=1e-5, equal_nan=True)


@needs_bf16
@pytest.mark.parametrize("hidden", [(32, 48), (128, 128), (208, 416, 70)])
def test_gradients_are_near_those_in_float32(hidden):
    config, sizes = make_config(hidden, batch=70), (33, 4)
    config.critics.embedding, config.critics.bins, config.critics.activation = 32, 48, "elu"
    rounded, exact = (make_learner(config, sizes, lr=0, betas=(0.0, 0.9)) for _ in "ab")
    # The actor keeps float32: rounding would carry some of its ReLUs across their kink.
    rounded.critics.in_bf16 = rounded.slow_encoder.g.in_bf16 = True
    block = make_block(config, 1, sizes)
    for learner in rounded, exact:
        fit(FusedLoop(1), learner, *block, 0)
    for ours, theirs in zip(state_of(rounded), state_of(exact), strict=True):
        assert 1e-4 < (ours["exp_avg"] - theirs["exp_avg"]).norm() / theirs["exp_avg"].norm() < 0.03


@pytest.mark.parametrize(
    ("overrides", "may_round"),
    [
        ({"critics.embedding": 32}, True),
        ({"critics.embedding": 32, "precision": "float32"}, False),
        ({}, False),
    ],
)
def test_a_run_records_its_precision(overrides, may_round, tmp_path):
    brief = {"stop.max_steps": 200, "evaluation.episodes": 1, "run_dir": str(tmp_path / "run")}
    summary, _ = train(env="Pendulum-v1", overrides=brief | overrides, progress=False)
    assert summary["precision"] == ("bf16" if may_round and bf16.IS_QUICKER else "float32")
