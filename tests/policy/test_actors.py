"""An actor of the user's own acts alike in torch, NumPy, compiled code, ONNX and C."""

import ctypes
import subprocess
from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils.parametrizations import weight_norm

from ddpg_lightning import InputError
from ddpg_lightning.agent.actor_operations import ActorReader
from ddpg_lightning.config.schema import EnvConfig
from ddpg_lightning.envs.spaces.actions import action_adapter
from ddpg_lightning.envs.spaces.observations import ObservationAdapter
from ddpg_lightning.policy.compiled import quickest_actor
from ddpg_lightning.policy.export.c_file import policy_to_c
from ddpg_lightning.policy.export.onnx_file import policy_to_onnx
from ddpg_lightning.policy.file import policy_from_bytes, policy_to_bytes
from ddpg_lightning.policy.operations import Operation, chain
from ddpg_lightning.policy.policy import Policy

WIDTH = 6
MODULES = [
    *(nn.ReLU(), nn.LeakyReLU(0.2), nn.ELU(0.7), nn.SiLU(), nn.GELU(), nn.GELU("tanh"), nn.Mish()),
    *(nn.Softplus(2), nn.Sigmoid(), nn.Tanh(), nn.Hardswish(), nn.Dropout(0.5), nn.Identity()),
    *(nn.LayerNorm(WIDTH, 0.1), nn.LayerNorm(WIDTH, elementwise_affine=False), nn.RMSNorm(WIDTH)),
]
FUNCTIONS = [
    *(torch.relu, functional.leaky_relu, functional.elu, functional.silu, functional.gelu),
    *(functional.mish, functional.softplus, torch.sigmoid, functional.sigmoid, torch.tanh),
    functional.hardswish,
    lambda x: functional.gelu(x, approximate="tanh"),
    lambda x: functional.layer_norm(x, (WIDTH,)),
    lambda x: functional.rms_norm(x, (WIDTH,), eps=0.5),
    lambda x: functional.dropout(x, 0.5, training=False),
]


class SideBySide(nn.Module):
    def __init__(self, parts):
        super().__init__()
        self.parts, self.first = parts, nn.Linear(3, WIDTH)
        self.last = nn.Linear(WIDTH * len(parts), 2)

    def forward(self, observations):
        x = self.first(observations)
        return self.last(torch.cat([part(x) for part in self.parts], 1)) / 8


class Blocks(nn.Module):
    def __init__(self, observation_size=3, action_size=2, slope=0.1):
        super().__init__()
        self.first = weight_norm(nn.Linear(observation_size, WIDTH))
        self.norm, self.wide = nn.RMSNorm(WIDTH), nn.Linear(WIDTH, 2 * WIDTH, bias=False)
        self.gate, self.last = nn.Linear(WIDTH, 1), nn.Linear(WIDTH, action_size)
        self.gain, self.step = nn.Parameter(torch.ones(WIDTH)), nn.Parameter(torch.tensor(0.5))
        self.slope = slope

    def forward(self, observations):
        x = self.first(observations)
        gate = self.gate(x).sigmoid()
        value, key = self.wide(self.norm(x)).chunk(2, dim=-1)
        y = x + self.gain * value * functional.silu(key)
        y = gate * y + (1 - gate) * functional.leaky_relu(x, self.slope)
        return self.last(self.step * (y - x) + x.tanh())


class Written(nn.Module):
    """Weight normalisation by hand, a buffer, a literal, a slice and an activation in place."""

    def __init__(self):
        super().__init__()
        self.weight, self.last = nn.Parameter(torch.ones(WIDTH, 3)), nn.Linear(WIDTH, 2)
        self.register_buffer("spread", torch.tensor([1.0, 2.0, 4.0]))

    def forward(self, observations):
        x = functional.linear(observations / self.spread, functional.normalize(self.weight))
        x = functional.relu(x, inplace=True) + x
        return self.last(-x) * torch.tensor([0.1, 0.2]) - observations[:, 1:] * 0.1


ACTORS = {
    "modules": lambda: SideBySide(nn.ModuleList(MODULES)),
    "functions": lambda: SideBySide(FUNCTIONS),
    "blocks": Blocks,
    "written": Written,
}


def shaken(actor, seed=0):
    torch.manual_seed(seed)
    for parameter in actor.parameters():
        parameter.data.normal_(0, 0.5)
    return actor.eval()


def policy_of(operations, inputs=3, outputs=2):
    policy = Policy(
        chain(Operation("affine", (np.zeros(inputs), np.ones(inputs))), operations),
        ObservationAdapter(gymnasium.spaces.Box(-np.inf, np.inf, (inputs,))),
        action_adapter(gymnasium.spaces.Box(-1, 1, (outputs,))),
        EnvConfig("Made-v0"),
    )
    return policy_from_bytes(policy_to_bytes(policy), "a test")


def c_function(policy, *options):
    Path("out.c").write_text(policy_to_c(policy, "out", "passed"))
    strict = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", "-Wdouble-promotion"]
    alone = ["-shared", "-fPIC", "-nostdlib", "-ffreestanding", "-fno-stack-protector"]
    # With no start-up files, -Ofast cannot make this process flush small numbers to zero.
    command = ["gcc", *strict, *alone, "-Wl,--no-undefined", *options, "out.c", "-o", "out.so"]
    subprocess.run(command, check=True)
    return ctypes.CDLL(str(Path("out.so").absolute())).out_act


def in_every_form(policy, observations):
    act, in_c = c_function(policy, "-Ofast"), np.zeros_like(policy.vectors(observations))
    for observation, action in zip(observations, in_c, strict=True):
        assert act(observation.ctypes, action.ctypes) == 0
    session = onnxruntime.InferenceSession(policy_to_onnx(policy))
    in_onnx, valid = session.run(["action", "valid"], {"observation": observations})
    assert valid.all()
    in_numpy = policy.vectors(observations.astype(float))
    assert np.array_equal(list(map(quickest_actor(policy.operations), observations)), in_numpy)
    return in_numpy, in_onnx, in_c


@pytest.mark.parametrize("name", ACTORS)
def test_every_form_acts_as_torch_does(here, name):
    reader = ActorReader(ACTORS[name](), 3)
    actor = shaken(ACTORS[name]())
    rng = np.random.default_rng(0)
    observations = np.float32(rng.normal(size=(200, 3)) * np.geomspace(0.01, 30, 200)[:, None])
    expected = actor(torch.tensor(observations)).tanh().detach().numpy()
    assert np.median(np.abs(expected)) < 0.9
    for actions in in_every_form(policy_of(reader.operations(actor)), observations):
        assert actions == pytest.approx(expected, abs=2e-5)


@pytest.mark.parametrize(
    ("kind", "arrays", "values"),
    [
        ("leaky_relu", [0.01], [-0.9, -0.01, 0.5, 90]),
        ("elu", [0.5], [-0.5, -0.3160603, 0.5, 90]),
        ("silu", [], [0, -0.2689414, 0.3112297, 90]),
        ("gelu", [], [0, -0.1586553, 0.3457312, 90]),
        ("gelu_tanh", [], [0, -0.1588080, 0.3457140, 90]),
        ("mish", [], [0, -0.3034015, 0.3752452, 90]),
        ("softplus", [2], [0, 0.0634640, 0.6566308, 90]),
        ("sigmoid", [], [0, 0.2689414, 0.6224593, 1]),
    ],
)
def test_an_activation_has_its_known_values(here, kind, arrays, values):
    identity = Operation("linear", (np.eye(4, dtype=np.float32), np.zeros(4, np.float32)))
    policy = policy_of([identity, Operation(kind, tuple(np.float32([x]) for x in arrays))], 4, 4)
    observations = np.float32([[-90, -1, 0.5, 90]])
    assert policy.vectors(observations)[0] == pytest.approx(values, abs=2e-7)
    for actions in in_every_form(policy, observations)[1:]:
        assert actions[0] == pytest.approx(np.clip(values, -1, 1), abs=5e-7)


def test_loading_restores_an_actor_in_its_own_storage():
    reader, source, actor = ActorReader(Blocks(), 3), shaken(Blocks()), shaken(Blocks(), 1)
    addresses = [parameter.data_ptr() for parameter in actor.parameters()]
    assert reader.load(reader.operations(source), actor)
    observations = torch.randn(5, 3)
    torch.testing.assert_close(actor(observations), source(observations))
    assert addresses == [parameter.data_ptr() for parameter in actor.parameters()]
    other = Blocks(slope=0.3)
    assert not ActorReader(other, 3).load(reader.operations(source), other)


@pytest.mark.parametrize(
    ("part", "message"),
    [
        (torch.sin, "uses 'sin'"),
        (nn.BatchNorm1d(WIDTH), "uses 'BatchNorm1d'"),
        (nn.Softplus(threshold=1), "uses 'softplus'"),
        (lambda x: 1 / x, "uses 'truediv'"),
        (lambda x: x - x.mean(0), "uses 'mean'"),
        (lambda x: torch.add(x, x, alpha=2), "uses 'add'"),
        (lambda x: torch.cat([x, x], 0)[:2], "uses 'cat'"),
        (lambda x: functional.dropout(x, 0.5), "does something"),
        (lambda x: x if x.sum() > 0 else -x, "cannot be traced"),
    ],
)
def test_what_a_policy_cannot_hold_is_refused_by_name(part, message):
    parts = nn.ModuleList([part]) if isinstance(part, nn.Module) else [part]
    with pytest.raises(InputError, match=message):
        ActorReader(SideBySide(parts), 3)
