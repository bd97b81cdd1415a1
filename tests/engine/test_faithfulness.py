"""A recording never gives another result than the code: what it cannot follow runs eagerly."""

import dataclasses
import inspect
import itertools
import random

import numpy as np
import pytest
import torch
from torch import nn

from ddpg_lightning.engine import observed, operators
from ddpg_lightning.engine.eager import EagerEngine
from ddpg_lightning.engine.fused import FusedEngine
from ddpg_lightning.errors import InputError
from tests.engine.comparing import block_of, objective_of

CALLS = 0


class Loss:
    weight = 1.0

    def __init__(self):
        self.calls, self.history, self.state = 0, [], {"calls": 0}
        self.rng, self.ticks = np.random.default_rng(0), itertools.count()
        self.mean, self.precise = torch.zeros(()), torch.zeros((), dtype=torch.float64)

    def __call__(self, network, x, y):
        error = (network(x)[:, 0] - y).square().mean()
        return self.factor(error) * error

    def factor(self, error):
        return self.weight


class LateSwitch(Loss):
    def factor(self, error):
        self.calls += 1  # the cause
        return 1.0 if self.calls < 5 else -1.0


class ClassCounter(Loss):
    def factor(self, error):
        self.weight *= 0.5  # the cause
        return self.weight


class GlobalCounter(Loss):
    def __init__(self):
        global CALLS
        CALLS = 0

    def factor(self, error):
        global CALLS
        CALLS += 1  # the cause
        return 1.0 if CALLS < 5 else -1.0


class InADict(Loss):
    def factor(self, error):
        self.state["calls"] += 1  # the cause
        return 1.0 if self.state["calls"] < 5 else -1.0


class InAList(Loss):
    def factor(self, error):
        self.history.append(0)  # the cause
        return 1.0 if len(self.history) < 5 else -1.0


class InAClosure(Loss):
    def __init__(self):
        calls = 0

        def factor(error):
            nonlocal calls
            calls += 1  # the cause
            return 1.0 if calls < 5 else -1.0

        self.factor = factor


class Item(Loss):
    def factor(self, error):
        return 1 / error.item()  # the cause


class Branch(Loss):
    def factor(self, error):
        return 2.0 if error > 1.2 else 1.0  # the cause


class ThroughNumPy(Loss):
    def factor(self, error):
        return float(np.tanh(error.detach().numpy()))  # the cause


class Caught(Loss):
    def factor(self, error):
        try:
            return 1 / error.tolist()  # the cause
        except Exception:
            return 1.0


class RunningMean(Loss):
    def factor(self, error):
        self.mean.lerp_(error.detach(), 0.5)  # the cause
        return 1 / self.mean


class Remembered(Loss):
    def factor(self, error):
        self.mean = (self.mean + error.detach()) / 2  # the cause
        return 1 / self.mean


class UnknownOperator(Loss):
    def factor(self, error):
        return torch.lgamma(error.detach() + 3)  # the cause


class Double(Loss):
    def factor(self, error):
        return error.detach().double().float()  # the cause


class PythonDraw(Loss):
    def factor(self, error):
        return 1.0 + (random.random() < 1e-9)  # the cause


class NumPyDraw(Loss):
    def factor(self, error):
        return self.rng.random()  # the cause


@dataclasses.dataclass(slots=True)
class Schedule:
    calls: int = 0


class InASlotOfAnArgument(Loss):
    def __init__(self):
        self.schedules = ({"first": Schedule()},)

    def advanced(self, schedule):
        schedule.calls += 1  # the cause
        return schedule.calls

    def factor(self, error):
        return 1.0 if self.advanced(self.schedules[0]["first"]) < 5 else -1.0


class NewData(Loss):
    def factor(self, error):
        self.mean.data = (self.mean + error.detach()) / 2  # the cause
        return 1 / self.mean


class Ticks(Loss):
    def factor(self, error):
        return 1.0 + (next(self.ticks) > 3)  # the cause


def train(engine, loss, between=lambda network: None, blocks=2):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(3, 8), nn.Dropout(0.0), nn.Tanh(), nn.Linear(8, 1))
    objective = objective_of(network, loss)
    for done in range(0, 4 * blocks, 4):
        engine.run([objective], block_of(4, 10, 3, done), done)
        between(network)
    return nn.utils.parameters_to_vector(network.parameters()).detach()


def cause(kind):
    lines, first = inspect.getsourcelines(kind)
    return f"{__file__}:{first + next(i for i, line in enumerate(lines) if 'the cause' in line)} "


@pytest.mark.parametrize("kind", Loss.__subclasses__())
def test_what_cannot_be_recorded_runs_eagerly_and_its_line_is_named(kind, caplog):
    assert torch.equal(train(FusedEngine(4), kind()), train(EagerEngine(4), kind()))
    (message,) = caplog.messages
    assert cause(kind) in message


def test_an_optimisers_hook_is_called_at_each_update():
    objective, calls = objective_of(nn.Linear(3, 1), Loss()), []
    objective.optimizer.register_step_post_hook(lambda *_: calls.append(0))
    FusedEngine(4).run([objective], block_of(4, 10, 3), 0)
    assert len(calls) == 4


def test_a_strict_engine_refuses_it():
    with pytest.raises(InputError, match="reads a tensor's value into Python"):
        train(FusedEngine(4, is_strict=True), Item())


def test_a_fault_of_the_function_itself_is_raised_as_it_is():
    with pytest.raises(ZeroDivisionError):
        train(FusedEngine(4), lambda *_: 1 / 0)


def new_weights(loss, network):
    network[0].weight.data = torch.ones(8, 3)


CHANGES = {
    "a number": lambda loss, network: setattr(loss, "weight", -0.5),
    "a tensor's value": lambda loss, network: loss.mean.fill_(-2),
    "another tensor": lambda loss, network: setattr(loss, "mean", torch.tensor(-2.0)),
    "a layer's setting": lambda loss, network: setattr(network[1], "p", 1.0),
    "a frozen layer": lambda loss, network: network[0].requires_grad_(False),
    "a float64 tensor": lambda loss, network: loss.precise.fill_(-2),
    "another layer": lambda loss, network: network.__setitem__(2, nn.Sigmoid()),
    "a hook": lambda loss, network: network[0].register_forward_hook(lambda *both: both[2] / 9),
    "a gradient's hook": lambda loss, network: network[0].weight.register_hook(torch.neg),
    "a weight's memory": new_weights,
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_between_blocks_is_followed(name):
    def weights(engine, change):
        loss = Loss()
        loss.factor = lambda error: loss.weight + loss.mean + loss.precise.float()
        return train(engine, loss, lambda network: change(loss, network))

    right = weights(EagerEngine(4), CHANGES[name])
    torch.testing.assert_close(weights(FusedEngine(4, is_strict=True), CHANGES[name]), right)
    assert not torch.allclose(right, weights(EagerEngine(4), lambda *_: None), atol=1e-3)


def test_a_value_that_changes_with_every_block_is_not_recorded_for_ever(caplog):
    def weights(engine):
        loss = Loss()
        return train(engine, loss, lambda _: setattr(loss, "weight", loss.weight / 2), blocks=6)

    torch.testing.assert_close(weights(FusedEngine(4)), weights(EagerEngine(4)))
    assert "'weight'" in caplog.text


def test_a_wrong_kernel_is_caught_before_its_first_update(monkeypatch, caplog):
    monkeypatch.setitem(operators.RULES, "tanh", lambda x: x.clamp(-1, 1))
    assert torch.equal(train(FusedEngine(4), Loss()), train(EagerEngine(4), Loss()))
    assert "other numbers" in caplog.text


def test_a_later_check_catches_what_no_variable_shows(monkeypatch, caplog, tmp_path):
    monkeypatch.setattr(observed, "CHECK_INTERVALS", (4, 4))
    file, loss = tmp_path / "weight", Loss()
    file.write_text("1")
    loss.factor = lambda error: float(file.read_text())
    train(engine := FusedEngine(4), loss, lambda _: file.write_text("2"), blocks=3)
    assert engine.eager
    assert "computes something different" in caplog.text
