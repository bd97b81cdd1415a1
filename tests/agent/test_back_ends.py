"""Whole runs: both back ends make the same updates, and how the work is cut changes no bit."""

import copy

import pytest
import pytorch_lightning as pl
import torch

from ddpg_lightning import resume, train
from ddpg_lightning.engine import plan, threads
from ddpg_lightning.engine.eager import EagerEngine
from ddpg_lightning.engine.fused import FusedEngine
from ddpg_lightning.engine.kernels import bf16
from tests.helpers import FEW_UPDATES, fit, small_parts

OWN = "tests.agent.own_parts"
BRIEF = "evaluation.episodes=1", "stop.max_episodes=5"
RESIDUAL = "network.critic.name=examples.residual_critic:ResidualCritic"


def trained(*overrides, callbacks=(), least_updates=40):
    """Gives the agent, and how far each of its networks has moved."""
    parts = small_parts(*BRIEF, *overrides)
    before = copy.deepcopy(parts.agent.state_dict())
    fit(parts, *callbacks)
    assert parts.agent.updates >= least_updates
    return parts.agent, {name: x - before[name] for name, x in parts.agent.state_dict().items()}


class LargeEpsilon(pl.Callback):
    """Or Adam would blow the rounding error of a tiny gradient up to a whole step."""

    def on_train_start(self, trainer, agent):
        for optimizer in trainer.optimizers:
            optimizer.param_groups[0]["eps"] = 1e-4


@pytest.fixture
def replays(monkeypatch):
    """The plan and the number of updates of each compiled call."""
    calls, run = [], plan.Plan.run

    def counted(self, done, slot, updates, is_check=False):
        calls.append((self, updates))
        run(self, done, slot, updates, is_check)

    monkeypatch.setattr(plan.Plan, "run", counted)
    return calls


@pytest.mark.parametrize(
    "settings",
    [
        ["critics.embedding=8", "critics.count=3", "replay.batch_size=70"],
        ["algorithm=td3", "target.compression=0.5", "optimizer.max_gradient_norm=0.01"],
        ["algorithm=ddpg", "optimizer.weight_decay=0.5", "replay.batch_size=5"],
        ["algorithm=delay_ddpg", "soft_update.every=16"],
        ["algorithm=delay_multi_ema", "loss.learn_weights=true", "replay.dual.enabled=false"],
        ["algorithm=intel_ac", "network.hidden=[19]", "soft_update.every=16"],
        ["require.movement.max=0.01", "critics.embedding=4"],
        [RESIDUAL, "critics.embedding=4", f"loss.name={OWN}:Expectile"],
        [
            f"network.actor.name={OWN}:DenseActor",
            "actor.loss.name=examples.steady_actor:SteadyActor",
        ],
    ],
    ids=" ".join,
)
def test_the_back_ends_agree(settings, replays):
    # They draw their noise from different generators.
    settings = (
        "target.smoothing=0",
        "noise.entropy=null",
        "precision=float32",
        "updates.per_episode=0",
        *settings,
    )
    agent, moves = trained("backend=fused", *settings, callbacks=[LargeEpsilon()])
    assert agent.backend == "fused"
    assert any(len(each.adams) == len(agent.trainer.optimizers) for each, _ in replays)
    for name, right in trained("backend=torch", *settings, callbacks=[LargeEpsilon()])[1].items():
        assert (moves[name] - right).norm() <= 1e-3 * right.norm(), name


class Watcher(pl.Callback):
    def __init__(self):
        self.lengths = set()

    def on_train_batch_end(self, trainer, agent, outputs, batch, batch_idx):
        self.lengths.add(batch.updates)


@pytest.mark.parametrize(
    "settings",
    [
        ["algorithm=td3", "soft_update.every=3", "replay.batch_size=21"],
        ["algorithm=multi_ema_ddpg", "updates.every_steps=20"],
    ],
    ids=" ".join,
)
def test_short_blocks_are_one_call_and_give_what_they_do_apart(settings, replays):
    _, joined = trained(*settings)
    assert max(updates for _, updates in replays) == 20
    _, apart = trained(*settings, callbacks=[watcher := Watcher()])
    assert max(watcher.lengths) <= 3
    torch.testing.assert_close(apart, joined, rtol=0, atol=0)


def test_one_step_at_a_time_gives_what_a_whole_block_does(monkeypatch, replays):
    settings = "critics.embedding=8", "require.movement.max=0.01"
    _, together = trained(*settings)
    assert any(each.copies and updates == 32 for each, updates in replays)
    replays.clear()
    monkeypatch.setattr(FusedEngine, "run_slots", EagerEngine.run_slots)
    torch.testing.assert_close(trained(*settings)[1], together, rtol=0, atol=0)
    assert {updates for _, updates in replays} == {1}


@pytest.fixture
def threads_used(monkeypatch):
    """The threads that entered the compiled loop. A machine with one core gets two as well."""
    used, make = set(), threads.Team.__init__

    def watched(self, count):
        make(self, count)
        work = self.work
        self.work = lambda *arguments: (used.add(arguments[-1]), work(*arguments))

    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(threads, "usable_cores", lambda: 2)
    monkeypatch.setattr(threads.Team, "__init__", watched)
    return used


def test_the_second_thread_changes_no_bit(threads_used):
    settings = "network.hidden=[128,128]", "critics.embedding=16", "stop.max_episodes=7"
    _, alone = trained(*settings, "threads=1")
    assert threads_used == {0}
    torch.testing.assert_close(trained(*settings)[1], alone, rtol=0, atol=0)
    assert threads_used == {0, 1}


def test_a_batch_cut_into_shares_repeats_and_is_near_a_whole_one(monkeypatch, threads_used):
    settings = "algorithm=ddpg", "replay.batch_size=200"
    _, whole = trained(*settings, "threads=1")
    monkeypatch.setattr(plan, "LEAST_SHARE", 1)
    _, shared = trained(*settings, "threads=3")
    monkeypatch.setattr(plan, "LEAST_THREADED_BLOCK", 1)
    torch.testing.assert_close(trained(*settings, "threads=3")[1], shared, rtol=0, atol=0)
    assert threads_used == {0, 1}
    for name in "actor.weights", "critics.weights":
        assert 0 < (shared[name] - whole[name]).norm() < 0.02 * whole[name].norm()


def test_each_back_end_resumes_the_other(train_small):
    run = train_small(*BRIEF, FEW_UPDATES, "backend=torch").run_dir
    for episodes, backend in (6, "fused"), (7, "torch"):
        summary, _ = resume(run, {"stop.max_episodes": episodes, "backend": backend}, False)
        assert summary["backend"] == backend
    actor, critics, *_ = torch.load(run / "last.ckpt")["optimizer_states"]
    steps = [int(each["state"][0]["step"]) for each in (actor, critics)]
    assert steps == [summary["updates"] // 2, summary["updates"]]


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
