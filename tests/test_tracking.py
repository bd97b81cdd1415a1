"""What W&B, MLflow and other loggers are given. W&B runs offline, and MLflow on SQLite."""

import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import gymnasium
import pytest
from pytorch_lightning.loggers import Logger, WandbLogger

from ddpg_lightning import resume, train
from tests.helpers import small
from tests.toys import Reach

SECRET = "sk-0123456789"
SHORT = "stop.max_episodes=2"
KEYED = "env.id=tests.test_tracking:Keyed", f"env.kwargs.api_key={SECRET}", SHORT


class Keyed(Reach):
    def __init__(self, api_key, site=None):
        print(f"connecting with {api_key}")
        super().__init__()


class Signed(gymnasium.Wrapper):
    def __init__(self, env, token):
        super().__init__(env)


class Listener(Logger):
    name = version = ""
    heard = None

    def __init__(self, password):
        super().__init__()

    def log_metrics(self, metrics, step=None):
        pass

    def log_hyperparams(self, params):
        Listener.heard = params


def test_loggers_get_the_names_of_arguments_and_not_their_values(train_small):
    run = train_small(
        *KEYED,
        f"env.reset_options.user={SECRET}",
        f"env.randomize.site=[{SECRET}, b, c]",
        f"evaluation.env.kwargs.api_key={SECRET}",
        f"env.wrappers={{name: 'tests.test_tracking:Signed', args: {{token: {SECRET}}}}}",
        f"logger={{name: 'tests.test_tracking:Listener', args: {{password: {SECRET}}}}}",
    ).run_dir
    assert SECRET not in str(Listener.heard)
    assert Listener.heard["env.kwargs"] == {"api_key": "<withheld>"}
    assert Listener.heard["stop.max_episodes"] == 2
    assert (run / "config.yaml").read_text().count(SECRET) == 6


@pytest.fixture
def stand_in_wandb(monkeypatch):
    """Like W&B, it has one current run, until that is finished."""
    wandb = SimpleNamespace(run=None, opened=[])

    def init(id=None, **_):
        wandb.run = mock.Mock(id=id or f"run-{len(wandb.opened)}")
        wandb.run.finish.side_effect = lambda code: setattr(wandb, "run", None)
        wandb.opened.append(wandb.run.id)
        return wandb.run

    wandb.init = init
    monkeypatch.setitem(sys.modules, "wandb", wandb)
    monkeypatch.setitem(sys.modules, "wandb.sdk.lib", SimpleNamespace(RunDisabled=int))
    monkeypatch.setitem(sys.modules, "wandb.wandb_run", SimpleNamespace(Run=int))
    monkeypatch.setattr("pytorch_lightning.loggers.wandb._WANDB_AVAILABLE", True)
    return wandb


def test_each_run_has_one_wandb_run_and_the_callers_own_stays_open(here, stand_in_wandb):
    logger = WandbLogger()
    for name in "ab":
        train(small(SHORT, f"run_dir={name}"), logger=logger, progress=False)
    resume("a", ["stop.max_episodes=3"], logger=WandbLogger(), progress=False)
    assert (stand_in_wandb.opened, stand_in_wandb.run) == (["run-0", "run-1", "run-0"], None)
    own = stand_in_wandb.init("own")
    with pytest.warns(UserWarning, match="already in progress"):
        train(small(SHORT), logger=WandbLogger(), progress=False)
    assert (stand_in_wandb.run, own.log.called) == (own, True)


def test_wandb_gets_no_secret_from_the_command_line_or_the_console(start, here, monkeypatch):
    pytest.importorskip("wandb")
    for name, value in {"MODE": "offline", "ERROR_REPORTING": "false"}.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    monkeypatch.setenv("HOME", str(here))
    for arguments in (
        small(*KEYED, "logger=wandb", "run_dir=run"),
        ["--resume=run", "stop.max_episodes=3"],
    ):
        process = start("train.py", *arguments)
        assert (process.communicate()[1], process.returncode)[1] == 0
    first, second = Path("run/wandb").glob("offline-run-*")
    assert first.name.split("-")[-1] == second.name.split("-")[-1]
    files = [path for run in (first, second) for path in run.rglob("*") if path.is_file()]
    sent = b"".join(path.read_bytes() for path in files)
    assert (b"train/return" in sent, SECRET.encode() in sent) == (True, False)


def test_resuming_continues_the_mlflow_run(train_small, here, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{here}/first.db")
    mlflow = pytest.importorskip("mlflow")

    def runs(store):
        client = mlflow.MlflowClient(f"sqlite:///{here}/{store}.db")
        experiment = client.get_experiment_by_name("ddpg-lightning").experiment_id
        return client, client.search_runs([experiment])

    train_small(*KEYED, "logger=mlflow", "run_dir=run")
    resume("run", ["stop.max_episodes=4"], progress=False)
    client, (run,) = runs("first")
    points = client.get_metric_history(run.info.run_id, "train/return")
    assert sorted(point.step for point in points) == [20, 40, 60, 80]
    assert [each["stop.max_episodes"] for each in (run.data.params, run.data.tags)] == ["2", "4"]
    assert (run.info.status, SECRET in str(run)) == ("FINISHED", False)

    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{here}/second.db")
    resume("run", ["stop.max_episodes=5"], progress=False)
    assert len(runs("second")[1]) == 1
