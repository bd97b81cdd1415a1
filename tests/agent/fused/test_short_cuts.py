"""Joining blocks, compiling their targets and using a second core change no result."""

import pytest
import pytorch_lightning as pl
import torch

from ddpg_lightning.agent.backends.fused import short_blocks
from tests.helpers import fit, small_parts


class Watcher(pl.Callback):
    def __init__(self):
        self.lengths = set()

    def on_train_batch_end(self, trainer, agent, outputs, batch, batch_idx):
        self.lengths.add(batch.updates)


def weights_after(*overrides, callbacks=()):
    parts = small_parts("evaluation.episodes=1", "stop.max_episodes=6", *overrides)
    fit(parts, *callbacks)
    assert parts.agent.updates > 20
    return parts.agent.state_dict()


@pytest.mark.parametrize(
    "settings",
    [
        ["algorithm=td3", "soft_update.every=3", "replay.batch_size=21"],
        ["algorithm=td3", "target.name=mean", "target.smoothing_clip=0.01"],
        ["algorithm=multi_ema_ddpg"],
    ],
    ids=" ".join,
)
def test_short_blocks(settings, monkeypatch):
    joined, watcher = weights_after(*settings), Watcher()
    torch.testing.assert_close(
        weights_after(*settings, callbacks=[watcher]), joined, rtol=0, atol=0
    )
    assert max(watcher.lengths) <= 3
    monkeypatch.setattr(short_blocks, "prepared", lambda *_: None)
    torch.testing.assert_close(weights_after(*settings), joined, rtol=0, atol=1e-4)


def test_the_default_gives_what_one_thread_does(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    settings = "network.hidden=[128,128]", "critics.embedding=16", "stop.max_episodes=5"
    torch.testing.assert_close(
        weights_after(*settings), weights_after(*settings, "threads=1"), rtol=0, atol=0
    )
