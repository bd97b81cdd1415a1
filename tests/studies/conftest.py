import argparse
import contextlib
import csv
import json
import os
import pty
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import asdict
from functools import cache
from pathlib import Path

import psutil
import pytest

from ddpg_lightning.cli import report, sweep, tune
from ddpg_lightning.config.loading import load_config
from ddpg_lightning.config.yaml_text import dump_yaml
from ddpg_lightning.errors import Interrupted
from ddpg_lightning.studies.workers import local
from ddpg_lightning.studies.workers.jobs import RunOutcome
from ddpg_lightning.studies.workers.main import attempt

PATIENCE = 240
TINY = """\
env: {id: "toy_envs:Aim", max_episode_steps: 5}
algorithm: td3
backend: torch
network: {hidden: [16]}
replay: {batch_size: 16, capacity: 1000}
warmup_steps: 20
updates: {per_step: 0.25}
evaluation: {episodes: 3, every_steps: 40}
stop: {max_episodes: 20}
"""


class Project:
    """A user's working folder, with their environment and a config that trains in a moment."""

    def __init__(self, path):
        self.path = path
        self.environment = dict(os.environ)
        self.started = []
        shutil.copy(Path(__file__).with_name("toy_envs.py"), path)
        (path / "toy_physics.py").write_text(
            "import pathlib\n"
            "SIGN = float(pathlib.Path(__file__).with_name('sign.txt').read_text())\n"
            "def reward_for(action, goal):\n    return SIGN * abs(action - goal)\n"
        )
        (path / "sign.txt").write_text("-1")
        (path / "tiny.yaml").write_text(TINY)
        self.switch = path / "switch"

    def start(self, *arguments, output=subprocess.PIPE):
        process = subprocess.Popen(
            [sys.executable, "-m", "ddpg_lightning", *map(str, arguments)],
            cwd=self.path,
            env=self.environment,
            stdout=output,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        self.started.append(process)
        return process

    def finish(self, process, code=0):
        output, _ = process.communicate(timeout=PATIENCE)
        assert process.returncode == code, output
        assert "Traceback" not in output
        return output

    def run(self, *arguments, code=0):
        return self.finish(self.start(*arguments), code)

    def run_on_a_terminal(self, *arguments):
        screen, terminal = pty.openpty()
        self.environment |= {"TERM": "xterm", "COLUMNS": "150"}
        process = self.start(*arguments, output=terminal)
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError), os.fdopen(screen, "rb") as file:
            while chunk := file.read1():
                shown += chunk
        assert process.wait() == 0, shown
        return shown.decode()

    def wait_until(self, condition, process=None):
        deadline = time.monotonic() + PATIENCE
        while not (result := condition()):
            assert process is None or process.poll() is None, process.communicate()[0]
            assert time.monotonic() < deadline
            time.sleep(0.05)
        return result

    def held_workers(self, count, process):
        """The worker processes whose runs have come to a `hold`."""
        self.wait_until(lambda: len(list(self.switch.iterdir())) >= count, process)
        return [psutil.Process(int(mark.name)) for mark in self.switch.iterdir()]

    def release(self, worker):
        (self.switch / str(worker.pid)).unlink()

    def wait_for_end_of(self, processes):
        def alive(process):
            with contextlib.suppress(psutil.NoSuchProcess):
                return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
            return False

        self.wait_until(lambda: not any(map(alive, processes)))

    def episodes(self, study):
        """Each run's episodes without their times, by seed."""
        found = {}
        for path in (self.path / study).rglob("episodes.csv"):
            rows = csv.DictReader(path.read_text().splitlines())
            found[path.parent.name] = [(row["steps"], row["return"]) for row in rows]
        return found

    def finished(self, study):
        summaries = (self.path / study).rglob("summary.json")
        reasons = {path.parent: json.loads(path.read_text())["stop_reason"] for path in summaries}
        return sorted(run.name for run, reason in reasons.items() if reason != "signal")

    def close(self):
        for process in self.started:
            if process.poll() is None:
                process.kill()
                process.communicate()


@pytest.fixture
def project(tmp_path):
    with contextlib.closing(Project(tmp_path)) as made:
        yield made


@pytest.fixture(scope="session")
def swept(tmp_path_factory):
    """A project whose folder `study` holds seeds 0 to 3 of tiny.yaml, from one real worker."""
    with contextlib.closing(Project(tmp_path_factory.mktemp("swept"))) as made:
        made.screen = made.run_on_a_terminal(
            "sweep", "--config=tiny.yaml", "--seeds=0-3", "--out=study", "--workers=1"
        )
        yield made


class WorkersInProcess:
    """Does what a worker does, without the seconds that a new one spends on imports."""

    capacity = 1
    running = ()
    interrupt_before = None
    """The end of a run's path, at which to behave as if Ctrl-C had come."""

    def __init__(self, count, gpus):
        self.waiting = []

    def submit(self, job):
        self.waiting.append(job)

    def poll(self, seconds):
        job = self.waiting.pop(0)
        if self.interrupt_before and job.folder.match(self.interrupt_before):
            raise Interrupted(signal.SIGINT)
        return [RunOutcome(job, attempt(dump_yaml(job.config), job.folder.absolute()))]

    def close(self):
        pass


@pytest.fixture
def in_process(project, monkeypatch):
    """Runs a command without the cost of a new interpreter. Its errors are raised."""
    monkeypatch.chdir(project.path)
    monkeypatch.syspath_prepend(project.path)
    monkeypatch.setattr(local, "LocalWorkers", WorkersInProcess)

    def run(name, *arguments, interrupt_before=None):
        monkeypatch.setattr(WorkersInProcess, "interrupt_before", interrupt_before)
        command = {"report": report, "sweep": sweep, "tune": tune}[name]
        parser = argparse.ArgumentParser()
        command.add_arguments(parser)
        return command.run(parser.parse_intermixed_args(list(map(str, arguments))))

    return run


@cache
def config_text(overrides):
    return dump_yaml(asdict(load_config(None, overrides)))


@pytest.fixture
def write_run():
    """Writes the files of a run with given results, so that a report's figures are known."""

    def write(folder, seed, *overrides, means=(0, 1), solved_at=None, finished=True, **summary):
        defaults = {"env.id": "Pendulum-v1", "stop.max_episodes": "100", "stop.threshold": "null"}
        settings = defaults | dict(each.split("=", 1) for each in overrides)
        text = config_text(tuple(f"{key}={value}" for key, value in settings.items()))
        folder.mkdir(parents=True)
        (folder / "config.yaml").write_text(text.replace("\nseed: 0\n", f"\nseed: {seed}\n"))
        rows = [f"{n},{200 * n},{n / 2},{mean},0,10,0\n" for n, mean in enumerate(means, start=1)]
        header = "episode,steps,seconds,mean,std,episodes,solved\n"
        (folder / "evaluations.csv").write_text(header + "".join(rows))
        episodes = solved_at or int(settings["stop.max_episodes"])
        results = {
            "version": 1,
            "solved": solved_at is not None,
            "stop_reason": "solved" if solved_at else "max_episodes",
            "threshold": json.loads(settings["stop.threshold"]),
            "episodes": episodes,
            "steps": 200 * episodes,
            "seconds": episodes / 2,
            "final_return": means[-1],
        }
        if finished:
            (folder / "summary.json").write_text(json.dumps(results | summary))
        return folder

    return write
