import functools
import gc
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

# Tests run one to a core, where torch's threads would spin against each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")

import pytest
from hypothesis import settings

from ddpg_lightning.cli.main import main
from tests.helpers import ROOT, SMALL, small

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # or each full collection would search all that the tests' modules hold


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty working folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return tmp_path


@pytest.fixture
def command(here, capsys):
    """Runs `ddpg-lightning ...` in this process, which saves importing torch each time."""

    def run(*arguments):
        capsys.readouterr()
        code = main([str(argument) for argument in arguments])
        return Outcome(code, *capsys.readouterr())

    return run


@pytest.fixture
def start(here):
    """Starts train.py or evaluate.py as a real process."""
    started = []

    def run(script, *arguments):
        path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
        process = subprocess.Popen(
            [sys.executable, ROOT / script, *map(str, arguments)],
            env=os.environ | {"PYTHONPATH": path},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        started.append(process)
        return process

    yield run
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def train_small(here):
    from ddpg_lightning import train

    return lambda *overrides: train(small(*overrides), progress=False)


@pytest.fixture(scope="session")
def trained_once(tmp_path_factory):
    from ddpg_lightning import train

    @functools.cache
    def run(*overrides):
        folder = tmp_path_factory.mktemp("trained")
        return train(small(*overrides, f"run_dir={folder}"), progress=False).run_dir

    return run


@pytest.fixture
def trained(trained_once, here):
    """A copy of a run that tests share, as the folder `name`."""
    return lambda *overrides, name="run": shutil.copytree(trained_once(*overrides), Path(name))


@pytest.fixture
def small_config(here):
    Path("small.yaml").write_text("".join(line.replace("=", ": ") + "\n" for line in SMALL))
    return "--config=small.yaml"
