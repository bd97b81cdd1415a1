"""Compiled code is reused between processes, wherever a cache can be kept."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from ddpg_lightning.agent.backends.fused import compiling

# Trains a little, and keeps a digest of the result and how many jobs came from the cache.
TRAIN = """
import hashlib, types, torch
from ddpg_lightning.agent.backends.fused import compiling, loop
from ddpg_lightning.agent.losses import ActorLoss, CriticLoss
from ddpg_lightning.agent.networks import Actor, Critics, mlp

torch.manual_seed(0)
actor, critics = Actor(mlp(8, [130, 130], 2, True)), Critics(mlp(10, [130, 130], 1, True))
agent = types.SimpleNamespace(
    actor=actor, actor_loss=ActorLoss(), actor_optimizer=torch.optim.Adam([actor.weights]),
    critics=critics, critic_loss=CriticLoss(own_error=1.0),
    critic_optimizer=torch.optim.Adam([critics.weights]), updates=0, actor_every=1, ascends="mean",
    multipliers=torch.zeros(0), advice=None,
    slow_encoder=None, head=types.SimpleNamespace(support=torch.zeros(1)),
)
fused = loop.FusedLoop(threads=2)
observations, actions = torch.randn(8, 200, 8), torch.randn(8, 200, 2)
losses = fused.fit(agent, observations, actions, torch.randn(1, 8, 200), torch.empty(1, 8, 200))
values = fused.values(critics, observations[0], fused.actions(actor, observations[0]))
digest = hashlib.sha256(values.numpy().tobytes() + repr(losses).encode()).hexdigest()
used = [compiling.compiled(job).dispatcher.stats for job in (loop.fit_block, loop.predict)]
loaded = sum(len(stats.cache_hits) for stats in used)
"""
JOB = "def double(x: int) -> int:\n    return 2 * x\n"
# Compiles that job once it is told to go, and prints its answer and whether it came from the cache.
BUILD_ON_SIGNAL = """
import job
from ddpg_lightning.agent.backends.fused.compiling import compiled
print("ready", flush=True)
input()
double = compiled(job.double)
print(double(21), bool(double.dispatcher.stats.cache_hits))
"""


def start(*arguments, folder=None, **variables):
    return subprocess.Popen(
        [sys.executable, *arguments],
        cwd=folder,
        env=os.environ | {name: str(value) for name, value in variables.items()},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def finish(process):
    output, _ = process.communicate(timeout=300)
    assert process.returncode == 0, output
    return output


def test_another_process_loads_the_kernels_from_the_cache_and_gets_the_same_bits():
    here = {}
    exec(TRAIN, here)
    assert finish(start("-c", TRAIN + "print(digest, loaded)")).split() == [here["digest"], "2"]


def test_runs_that_start_together_on_a_read_only_install_share_a_cache(tmp_path, monkeypatch):
    (tmp_path / "job.py").write_text(JOB)
    # A file in the cache folder's place stops even root, whom permissions do not.
    (tmp_path / "__pycache__").touch()
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    home = dict.fromkeys(["HOME", "XDG_CACHE_HOME"], tmp_path / "home")
    runs = [start("-c", BUILD_ON_SIGNAL, folder=tmp_path, **home) for _ in range(3)]
    assert [run.stdout.readline() for run in runs] == 3 * ["ready\n"]

    def let_go(*together):
        for run in together:
            print(file=run.stdin, flush=True)
        return sorted(finish(run).split() for run in together)

    first, second = let_go(*runs[:2])
    assert first == ["42", "False"]
    assert second[0] == "42"
    assert let_go(runs[2]) == [["42", "True"]]
    assert list((tmp_path / "home").rglob("*.nbc"))


@pytest.fixture
def build(tmp_path, monkeypatch):
    """Compile a one-line job anew, as another process would, and say if it came from the cache."""
    monkeypatch.setattr(compiling.numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    source = tmp_path / "job.py"
    source.write_text(JOB)

    def build():
        namespace = {"__name__": compiling.__name__}
        exec(compile(source.read_text(), source, "exec"), namespace)
        job = compiling.compiled(namespace["double"])
        assert job(21) == 42
        return bool(job.dispatcher.stats.cache_hits)

    return build


def test_a_change_to_any_kernel_file_is_noticed(build, tmp_path, monkeypatch):
    kernels = tmp_path / "kernels"
    kernels.mkdir()
    monkeypatch.setattr(compiling, "__file__", str(kernels / "compiling.py"))
    monkeypatch.setattr(compiling, "fingerprint", compiling.fingerprint.__wrapped__)
    (kernels / "callee.py").write_text("A = 1")
    assert [build(), build()] == [False, True]
    (kernels / "callee.py").write_text("A = 2")
    assert [build(), build()] == [False, True]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("kept_bytes", [0, 60])
def test_a_damaged_cache_is_rebuilt(build, tmp_path, suffix, kept_bytes):
    build()
    (damaged,) = tmp_path.rglob(f"*.{suffix}")
    damaged.write_bytes(damaged.read_bytes()[:kept_bytes])
    assert [build(), build()] == [False, True]


def test_with_nowhere_to_write_it_compiles_each_time(build, tmp_path, monkeypatch):
    for blocked in "cache", "__pycache__", "home":
        (tmp_path / blocked).touch()
    for variable in "HOME", "XDG_CACHE_HOME":
        monkeypatch.setenv(variable, str(tmp_path / "home"))
    assert [build(), build()] == [False, False]


def test_the_narrowest_vectors_agree_with_torch_too():
    """A generic x86 CPU has registers of four floats."""
    agreement = str(Path(__file__).with_name("test_agreement.py"))
    chosen = "gradients_agree or forward_passes or tanh"
    arguments = "-m", "pytest", agreement, "-k", chosen, "--noconftest", "-p", "no:cacheprovider"
    variables = {"NUMBA_CPU_NAME": "generic", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1}
    assert "passed" in finish(start(*arguments, **variables))
