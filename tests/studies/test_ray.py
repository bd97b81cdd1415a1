import contextlib
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from ddpg_lightning.errors import InputError, Interrupted
from ddpg_lightning.storage.checkpoint import read_checkpoint

SWEEP = ("sweep", "--config", "tiny.yaml", "--out", "study")
# A lost node is noticed in seconds, and a busy machine is not taken for one.
QUICK_TO_NOTICE = {
    "RAY_health_check_initial_delay_ms": "0",
    "RAY_health_check_period_ms": "500",
    "RAY_health_check_timeout_ms": "30000",
    "RAY_memory_monitor_refresh_ms": "0",
}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def saved_episodes(run):
    return read_checkpoint(run / "last.ckpt")["experience"]["collector"]["episodes"]


class Cluster:
    """Nodes made by `ray start`, in a folder that holds none of the project's files."""

    def __init__(self, home, project):
        self.home, self.project = home, project
        self.nodes = []
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        # Without this file Ray asks the clouds' metadata addresses, even with statistics off.
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        project.environment |= QUICK_TO_NOTICE | {
            "HOME": str(home),
            "TMPDIR": str(home),
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_USAGE_STATS_ENABLED": "0",
            # Without this it finds its own address by the route to a public name server.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }

    def start_node(self, cpus):
        role = [f"--address={self.address}"]
        if not self.nodes:
            role = ["--head", f"--port={self.port}", "--include-dashboard=false"]
        log = self.home / f"node-{len(self.nodes)}.log"
        command = [sys.executable, "-u", Path(__file__).with_name("ray_on_loopback.py"), "start"]
        command += [*role, "--block", "--node-ip-address=127.0.0.1", f"--num-cpus={cpus}"]
        command += ["--disable-usage-stats", "--object-store-memory=100000000"]
        command += ["--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"]
        with log.open("w") as output:
            node = psutil.Popen(
                command,
                cwd=self.home,
                env=self.project.environment,
                stdout=output,
                stderr=subprocess.STDOUT,
            )
        self.nodes.append(node)
        return node

    def wait_for(self, node):
        log = self.home / f"node-{self.nodes.index(node)}.log"
        self.project.wait_until(lambda: "--block" in log.read_text() or node.poll() is not None)
        assert node.poll() is None, log.read_text()

    def kill(self, node):
        """As a power cut would: every process of the node, with no warning."""
        if node.poll() is not None:
            return
        processes = [node, *node.children(recursive=True)]
        # All are frozen first, so that none lives to report the death of another.
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for process in processes:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.send_signal(number)
        node.wait()

    def close(self):
        for node in reversed(self.nodes):
            self.kill(node)


@pytest.fixture
def cluster(project):
    # Ray's socket paths must be short, which pytest's folders are not.
    with (
        tempfile.TemporaryDirectory(prefix="r", ignore_cleanup_errors=True) as home,
        contextlib.closing(Cluster(Path(home), project)) as made,
    ):
        yield made


def test_a_sweep_outlives_a_node_and_gives_the_local_episodes(
    project, cluster, swept, in_process, monkeypatch
):
    project.switch.mkdir()
    arguments = (*SWEEP, "env.kwargs.fate=hold", "checkpoint.every_seconds=0")
    arguments += (f"env.kwargs.switch={project.switch}",)
    head = cluster.start_node(cpus=1)

    def runs():
        return [path.parent for path in (project.path / "study").rglob("last.ckpt")]

    # Seed 0 is stopped here, so that its checkpoint has to travel to a node.
    monkeypatch.setattr("toy_envs.Aim.hold", lambda _: signal.raise_signal(signal.SIGINT))
    with pytest.raises(Interrupted):
        in_process(*arguments, "--seeds=0")

    cluster.wait_for(head)
    cluster.wait_for(second := cluster.start_node(cpus=1))
    sweep = project.start(*arguments, "--seeds=0-2", "--ray", cluster.address)
    workers = project.held_workers(2, sweep)
    assert all(Path(worker.cwd()).is_relative_to(cluster.home) for worker in workers)
    [survivor] = [worker for worker in workers if head in worker.parents()]
    [lost] = [worker for worker in workers if second in worker.parents()]
    project.wait_until(lambda: project.finished("study") == ["seed-0"], sweep)
    # Two runs are held in their twelfth episode, and the checkpoint before it has come back.
    project.wait_until(lambda: sorted(map(saved_episodes, runs())) == [11, 11, 20], sweep)

    cluster.kill(second)
    project.release(lost)
    # The lost run goes on from its checkpoint. Begun anew, it would be held again.
    project.release(survivor)
    assert "3 of 3 done" in project.finish(sweep)

    sweep = project.start(*arguments, "--seeds=0-3", "--ray", cluster.address)
    [survivor] = project.held_workers(1, sweep)
    family = [survivor, *survivor.children()]
    os.killpg(sweep.pid, signal.SIGINT)
    assert "3 already finished" in project.finish(sweep, code=130)
    project.wait_for_end_of(family)
    assert sorted(map(len, project.episodes("study").values())) == [12, 20, 20, 20]
    assert len(list((project.path / "study").rglob("policy.safetensors"))) == 4

    assert in_process(*arguments, "--seeds=0-3") == 0
    assert project.episodes("study") == swept.episodes("study")

    # Runs that have simulator processes of their own, on the node and here.
    for place, more in ("there", ["--ray", cluster.address]), ("here", ["--workers=1"]):
        settings = "--config=tiny.yaml", f"--out={place}", "--seeds=0", "env.workers=2"
        project.finish(project.start("sweep", *settings, *more))
    assert project.episodes("there") == project.episodes("here") != {}


def test_an_address_without_a_cluster_is_bad_input(in_process, project):
    with pytest.raises(InputError, match="HOST:PORT"):
        in_process(*SWEEP, "--ray", "no-port")
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="No Ray cluster answers"):
            in_process(*SWEEP, "--ray", f"127.0.0.1:{ours.getsockname()[1]}")
    assert not (project.path / "study").exists()
