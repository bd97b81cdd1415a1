"""Compiled code is reused between processes, wherever a cache can be kept."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import ddpg_lightning
from ddpg_lightning.agent.fused import compiling

# Trains a little, and prints a digest of the result and how many jobs came from the cache.
TRAIN = """
import hashlib, json, torch
from ddpg_lightning.agent.fused import compiling, jobs, loop
from ddpg_lightning.agent.inner_loop import Learner
from ddpg_lightning.agent.networks import Actor, Critics
from ddpg_lightning.config.schema import Config

torch.manual_seed(0)
networks = Actor(8, 2, [130, 130], True), Critics(8, 2, [130, 130], True, 1)
learner = Learner(*networks, None, *[torch.optim.Adam([n.weights], fused=True) for n in networks])
fused = loop.FusedLoop(Config(threads=2))
fused.warm_up()
observations, actions = torch.randn(8, 200, 8), torch.randn(8, 200, 2)
losses = fused.fit(learner, observations, actions, torch.randn(1, 8, 200), 0)
values = fused.values(networks[1], observations[0], fused.actions(networks[0], observations[0]))
digest = hashlib.sha256(values.numpy().tobytes() + repr(losses).encode()).hexdigest()
used = [compiling.compiled(job).dispatcher.stats for job in (jobs.fit_block, jobs.predict)]
print(json.dumps({"digest": digest, "loaded": sum(len(stats.cache_hits) for stats in used)}))
"""


def start(folder, *arguments, **variables):
    """Python, with `folder` first on its path and its home inside it."""
    variables = {"HOME": folder / "home", "XDG_CACHE_HOME": folder / "home" / "cache", **variables}
    environment = {name: text for name, text in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    environment |= {name: str(value) for name, value in variables.items()}
    command = [sys.executable, *arguments]
    return subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True)


def finish(process):
    output, _ = process.communicate(timeout=300)
    assert process.returncode == 0
    return output


def test_runs_that_start_together_on_a_read_only_install_share_a_cache_and_a_result(tmp_path):
    package = tmp_path / "ddpg_lightning"
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(ddpg_lightning.__file__).parent, package, ignore=ignored)
    # A file in the cache folder's place stops even root, whom permissions do not.
    (package / "agent" / "fused" / "__pycache__").touch()

    together = [start(tmp_path, "-c", TRAIN) for _ in range(2)]
    cold = [json.loads(finish(process)) for process in together]
    warm = json.loads(finish(start(tmp_path, "-c", TRAIN)))

    assert min(run["loaded"] for run in cold) == 0
    assert warm["loaded"] == 2
    assert list((tmp_path / "home").rglob("*.nbc"))
    assert cold[0]["digest"] == cold[1]["digest"] == warm["digest"]


@pytest.fixture
def build(tmp_path, monkeypatch):
    """Compile a one-line job anew, as another process would, and say if it came from the cache."""
    monkeypatch.setattr(compiling.numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    source = tmp_path / "job.py"
    source.write_text("def double(x: int) -> int:\n    return 2 * x\n")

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


def test_the_narrowest_vectors_agree_with_torch_too(tmp_path):
    """A generic CPU has registers of four floats, as Arm does."""
    agreement = str(Path(__file__).with_name("test_agreement.py"))
    chosen = "gradients_agree or forward_passes or tanh"
    arguments = "-m", "pytest", agreement, "-q", "-k", chosen, "-p", "no:cacheprovider"
    variables = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": tmp_path}
    assert "passed" in finish(start(tmp_path, *arguments, **variables))
