"""A run is saved in the middle of an episode too."""

import shutil
import signal

import pytest
import pytorch_lightning as pl

from ddpg_lightning import resume, train
from ddpg_lightning.callbacks import checkpoint, signals, slow_simulator
from ddpg_lightning.errors import Interrupted
from ddpg_lightning.storage.checkpoint import read_checkpoint
from tests.helpers import rows, small

LONG = ["env.id=tests.untidy:Slow", "env.kwargs={length: 300, seconds: 0.005}", "run_dir=run"]


class Interrupting(pl.Callback):
    """Once 50 steps of an episode are played: copies the run, as a kill would leave it."""

    def on_tick(self, trainer, agent):
        if not hasattr(self, "steps") and agent.dataset.steps >= 50:
            self.steps = agent.dataset.steps
        elif hasattr(self, "steps") and not hasattr(self, "copy"):
            self.copy = shutil.copytree("run", "killed")
            signal.raise_signal(signal.SIGTERM)


@pytest.mark.parametrize("workers", [0, 2])
def test_the_clock_and_a_signal_keep_an_unfinished_episode(here, monkeypatch, workers):
    monkeypatch.setattr(checkpoint, "PATIENCE_SECONDS", 0)
    monkeypatch.setattr(signals, "EPISODE_SECONDS", 0)
    settings = small(*LONG, f"env.workers={workers}", "checkpoint.every_seconds=0")
    settings = small(*settings, "env.kwargs={length: 100000}", "env.max_episode_steps=100000")
    interrupting = Interrupting()
    with pytest.raises(Interrupted) as stopped:
        train(settings, progress=False, callbacks=[interrupting])
    assert "replayed" not in stopped.value.__notes__[0]
    for run in "killed", "run":
        steps = read_checkpoint(here / run / "last.ckpt")["experience"]["collector"]["steps"]
        assert steps >= interrupting.steps

        class Looking(pl.Callback):
            def on_train_start(self, trainer, agent, steps=steps):
                dataset = agent.dataset
                assert (len(dataset.store.replay), dataset.scaling.count) == (steps, steps)
                assert (dataset.episodes, dataset.collector.unfinished) == (0, workers or 1)
                raise Interrupted(0)

        with pytest.raises(Interrupted):
            resume(run, ["env.workers=0"], progress=False, callbacks=[Looking()])


def test_a_signal_among_the_updates_keeps_the_episode_and_its_row(here, monkeypatch):
    class Signalling(pl.Callback):
        def on_train_batch_end(self, trainer, agent, *_):
            if agent.updates == 96:
                agent.dataset.next_tick = 0
                signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(signals, "EPISODE_SECONDS", 0)
    with pytest.raises(Interrupted):
        train(small("run_dir=run"), progress=False, callbacks=[Signalling()])
    summary = resume("run", progress=False).summary
    assert [row["steps"] for row in rows("run/episodes.csv")] == list(range(20, 201, 20))
    assert summary["updates"] == 7 * 80


def test_workers_update_within_long_episodes(train_small):
    settings = "env.kwargs.length=250", "updates={max_wait: 100, per_episode: 0}", "env.workers=2"
    result = train_small(*settings, "stop.max_episodes=2", "evaluation.episodes=1")
    assert [row["length"] for row in rows(result.run_dir / "episodes.csv")] == [250, 250]
    run = read_checkpoint(result.run_dir / "last.ckpt")["experience"]
    stops = run["replay"]["episodes"]["pieces"]["stop"][0].tolist()
    assert (stops, result.summary["updates"]) == ([100, 200, 300, 400, 450, 500], 440)


def test_a_slow_simulator_gets_advice_once(train_small, monkeypatch, caplog):
    monkeypatch.setattr(slow_simulator, "LEAST_SECONDS", 0.1)
    train_small(*LONG, "stop.max_episodes=1", "evaluation.episodes=1", "warmup_steps=1000")
    (advice,) = [line for line in caplog.messages if "env.workers=4" in line]
    assert "effort=4" in advice
