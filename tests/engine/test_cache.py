"""Compiled code is reused between processes, wherever a cache can be kept."""

import os
import subprocess
import sys

import pytest

from ddpg_lightning.engine.kernels import compiling
from tests.helpers import ROOT

# Trains a little, and keeps a digest of the result and whether the code came from the cache.
TRAIN = """
import hashlib, torch
from ddpg_lightning.engine.fused import FusedEngine
from tests.engine.comparing import block_of, trained

torch.manual_seed(0)
network = torch.nn.Sequential(torch.nn.Linear(8, 130), torch.nn.ELU(), torch.nn.Linear(130, 130))
engine = FusedEngine(8, is_strict=True)
_, moves = trained(engine, network, lambda f, x, y: f(x).square().mean(), block_of(8, 200, 8))
digest = hashlib.sha256(moves.numpy().tobytes()).hexdigest()
loaded = len(engine.setup.team.work.dispatcher.stats.cache_hits)
"""
JOB = "def double(x: int) -> int:\n    return 2 * x\n"
# Compiles that job once it is told to go, and prints its answer and whether it came from the cache.
BUILD_ON_SIGNAL = """
import job
from ddpg_lightning.engine.kernels.compiling import compiled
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
    assert finish(start("-c", TRAIN + "print(digest, loaded)", folder=ROOT)).split() == [
        here["digest"],
        "1",
    ]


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
    """Without AVX, an x86 CPU has registers of four floats."""
    chosen = "test_kernels or (a_random_network and 1)"
    arguments = (
        "-m",
        "pytest",
        "tests/engine",
        "-k",
        chosen,
        "--noconftest",
        "-p",
        "no:cacheprovider",
    )
    variables = {"NUMBA_ENABLE_AVX": 0, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1}
    lanes = "from ddpg_lightning.engine.kernels.simd import LANES; print(LANES)"
    assert finish(start("-c", lanes, **variables)) == "4\n"
    assert "passed" in finish(start(*arguments, folder=ROOT, **variables))
