"""A CUDA graph never gives another result than the code. These tests need a GPU."""

import pytest
import torch
from torch import nn

from ddpg_lightning.engine import observed
from ddpg_lightning.engine.cuda_graphs import CudaGraphEngine
from ddpg_lightning.engine.eager import EagerEngine
from tests.engine.comparing import block_of, objective_of
from tests.engine.test_faithfulness import CHANGES, Loss, ThroughNumPy
from tests.helpers import needs_cuda

pytestmark = needs_cuda
CUDA = torch.device("cuda")


def graphs():
    return CudaGraphEngine(4, CUDA)


def train(engine, loss, between=lambda network, optimizer: None, blocks=3, dropout=0.0):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(3, 8), nn.Dropout(dropout), nn.Tanh(), nn.Linear(8, 1)).cuda()
    vars(loss).update({name: x.cuda() for name, x in vars(loss).items() if torch.is_tensor(x)})
    objective = objective_of(network, loss, lambda x: torch.optim.AdamW(x, eps=1e-2, fused=True))
    losses = []
    for done in range(0, 4 * blocks, 4):
        block = {name: each.cuda() for name, each in block_of(4, 10, 3, done).items()}
        losses.append(engine.run([objective], block, done, ["loss"])["loss"])
        between(network, objective.optimizer)
    return torch.cat([nn.utils.parameters_to_vector(network.parameters()).detach(), *losses])


def test_each_replay_draws_what_eager_torch_would():
    found = train(engine := graphs(), Loss(), dropout=0.5)
    torch.testing.assert_close(found, train(EagerEngine(4), Loss(), dropout=0.5))
    assert engine.backend == "cuda_graphs"


@pytest.mark.parametrize("kind", [each for each in Loss.__subclasses__() if each != ThroughNumPy])
def test_a_loss_with_state_gives_the_eager_result(kind):
    torch.testing.assert_close(train(graphs(), kind()), train(EagerEngine(4), kind()))


ON_CPU = torch.ones(())
UNCAPTURABLE = {
    "a tensor on the CPU": lambda error: ON_CPU,
    "a draw on the CPU": lambda error: torch.rand(()),
    "a copy to the GPU": lambda error: torch.ones(2).to(error).mean(),
    "a tensor from a list": lambda error: error.new_tensor([1.0, 2.0]).mean(),
    "a shape that depends on values": lambda error: (x := error.detach().repeat(2))[x > 0].mean(),
}


@pytest.mark.parametrize("name", UNCAPTURABLE)
def test_what_cannot_be_captured_runs_eagerly(name, caplog):
    loss = Loss()
    loss.factor = UNCAPTURABLE[name]
    found = train(engine := graphs(), loss, dropout=0.5)
    torch.testing.assert_close(found, train(EagerEngine(4), loss, dropout=0.5))
    assert engine.backend == "mixed"
    assert "runs in eager torch" in caplog.text


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_between_blocks_is_followed(name):
    def result(engine):
        def change(network, _):
            with CUDA:
                CHANGES[name](loss, network)

        loss = Loss()
        loss.factor = lambda error: loss.weight + loss.mean + loss.precise.float()
        return train(engine, loss, change, blocks=2)

    torch.testing.assert_close(result(engine := graphs()), result(EagerEngine(4)))
    assert engine.backend == "cuda_graphs"


@pytest.mark.parametrize("setting", [{"lr": 0.1}, {"weight_decay": 9.0}, {"betas": (0.1, 0.5)}])
def test_a_new_setting_of_the_optimiser_is_followed(setting):
    def change(_, optimizer):
        assert type(optimizer.param_groups[0]["lr"]) is float
        optimizer.param_groups[0].update(setting)

    right = train(EagerEngine(4), Loss(), change)
    torch.testing.assert_close(train(engine := graphs(), Loss(), change), right)
    assert engine.backend == "cuda_graphs"
    assert not torch.allclose(right, train(EagerEngine(4), Loss()))


def test_a_later_capture_catches_what_no_variable_shows(monkeypatch, caplog, tmp_path):
    monkeypatch.setattr(observed, "CHECK_INTERVALS", (4, 4))
    file, loss = tmp_path / "weight", Loss()
    file.write_text("1")
    loss.factor = lambda error: float(file.read_text())
    train(graphs(), loss, lambda *_: file.write_text("2"))
    assert "computes something different" in caplog.text
