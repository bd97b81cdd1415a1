"""Machines unlike the one that runs the tests."""

import json
import sys
from pathlib import Path

import pytest
import torch

from ddpg_lightning.envs.wrapping import find_wrapper
from ddpg_lightning.text import shell_command
from tests.helpers import FEW_UPDATES, small_parts


@pytest.mark.parametrize("observations", ["pascals", "bytes"])
def test_no_float64_reaches_the_device(observations):
    """Apple's GPUs have none."""
    settings = "env.id=tests.envs.kinds:Cue", f"env.kwargs.observations={observations}"
    block = next(iter(small_parts(*settings, "warmup_steps=0").dataset))
    assert {tensor.dtype for tensor in block.transitions if tensor is not None} == {
        torch.float32,
        torch.int64,
    }


def test_without_numbas_compiler_torch_trains(start, small_config, monkeypatch):
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    process = start("train.py", small_config, "stop.max_episodes=4", FEW_UPDATES, "run_dir=run")
    assert "NUMBA_DISABLE_JIT is set" in process.communicate()[1]
    assert json.loads(Path("run/summary.json").read_text())["backend"] == "torch"


@pytest.mark.parametrize(
    ("word", "typed"),
    [
        (r"runs\lander-1", r"runs\lander-1"),
        (r"C:\My Runs\a", r'"C:\My Runs\a"'),
        ("network.hidden=[32, 32]", '"network.hidden=[32, 32]"'),
        ("it's $5", "'it''s $5'"),
    ],
)
def test_a_printed_command_suits_windows(monkeypatch, word, typed):
    monkeypatch.setattr(sys, "platform", "win32")
    assert shell_command("--resume", word) == f"--resume {typed}"


def test_a_wrapper_that_gymnasium_loads_lazily_is_found(monkeypatch):
    monkeypatch.setattr("gymnasium.wrappers.__getattr__", lambda name: f"loaded {name}")
    assert find_wrapper("NumpyToTorch") == "loaded NumpyToTorch"


def test_mujocos_notice_appears_once_at_most(start, small_config):
    settings = "env.id=HalfCheetah-v5", "env.max_episode_steps=5", "stop.max_episodes=1"
    out, err = start("train.py", small_config, *settings, "env.rebuild=true").communicate()
    assert "Not solved" in out
    assert (out + err).lower().count("deprecat") <= 1
    assert not Path("MUJOCO_LOG.TXT").exists()
