import os
from pathlib import Path

import pytest

from tests.helpers import small

# The networks are wide enough for torch to share their work among threads.
TRAIN_THEN_FORK = """
import os, signal, sys
from ddpg_lightning import train
train(sys.argv[1:], progress=False)
if not (child := os.fork()):
    signal.alarm(120)
    print(train(sys.argv[1:], progress=False).summary["episodes"], flush=True)
    os._exit(0)
print(os.waitpid(child, 0)[1])
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="Windows cannot fork")
def test_a_process_forked_right_after_a_run_trains(start, here, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.setenv("OMP_WAIT_POLICY", "passive")  # or they spin against other tests
    Path("forking.py").write_text(TRAIN_THEN_FORK)
    settings = (
        "backend=torch",
        "threads=2",
        "network.hidden=[256, 256]",
        "updates={per_step: 0.1, per_episode: 0}",
    )
    out, err = start(here / "forking.py", *small(*settings, "stop.max_episodes=5")).communicate()
    assert out.split() == ["5", "0"], err
