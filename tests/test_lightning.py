"""What a Lightning user adds to an ordinary run."""

import csv
import runpy
from pathlib import Path

import numpy as np
import pytest
import pytorch_lightning as pl
from pytorch_lightning.callbacks import EarlyStopping, LearningRateMonitor
from pytorch_lightning.loggers import CSVLogger

from ddpg_lightning import (
    DDPGAgent,
    Evaluation,
    ExperienceDataset,
    InputError,
    SoftUpdate,
    ThresholdStop,
    assemble,
    resume,
    train,
)
from tests.helpers import (
    BRIEF,
    IDLE,
    ROOT,
    SMALL,
    assert_same_run,
    curves,
    fit,
    rows,
    small,
    small_parts,
)
from tests.toys import Generous, Metered, Reach, Tiring

SETTINGS = [each for each in small(*IDLE) if not each.startswith("env.id")]


class Talkative(pl.Callback):
    def on_train_epoch_end(self, trainer, agent):
        agent.log("mine/episodes", float(agent.dataset.episodes))


def test_the_example_with_no_config_solves_its_task(here, capsys):
    script = ROOT / "examples/own_trainer.py"
    runpy.run_path(str(script))
    assert "solved: True" in capsys.readouterr().out
    assert len(script.read_text().splitlines()) <= 25


def test_the_users_curves_land_on_environment_steps(trained):
    callbacks = [Talkative(), LearningRateMonitor("epoch")]
    train(small("run_dir=added"), callbacks=callbacks, logger=CSVLogger("logs"), progress=False)
    logged = curves("added")
    assert logged["mine/episodes"] == [(20 * n, n) for n in range(1, 11)]
    assert [step for step, _ in logged["lr-Adam"]] == list(range(0, 200, 20))
    with open("logs/lightning_logs/version_0/metrics.csv") as file:
        steps = [int(row["step"]) for row in csv.DictReader(file) if row["mine/episodes"]]
    assert steps == list(range(20, 201, 20))
    assert rows("added/episodes.csv") == rows(trained() / "episodes.csv")


def test_a_users_callback_may_stop_a_run(here):
    stopping = EarlyStopping("train/return", mode="max", stopping_threshold=-1000)
    summary = train(SMALL, callbacks=[stopping], progress=False).summary
    assert (summary["stop_reason"], summary["episodes"]) == ("callback", 1)


def test_a_key_adds_a_logger_which_gets_the_config(command, small_config):
    assert command("train", small_config, "logger=csv", "gamma=0.9", BRIEF, "run_dir=run").code == 0
    assert "\ngamma: 0.9\n" in Path("run/metrics/version_0/hparams.yaml").read_text()
    assert "train/return" in Path("run/metrics/version_0/metrics.csv").read_text()


def test_the_order_of_our_callbacks_changes_nothing():
    results = []
    for is_reversed in False, True:
        parts = small_parts("stop.threshold=-2", "stop.max_episodes=100")
        parts.callbacks.sort(key=lambda each: type(each).__name__, reverse=is_reversed)
        fit(parts)
        results.append((parts.threshold_stop.solved, parts.evaluation.best_file))
    assert results[0] == results[1]


def test_classes_stand_for_their_names(here):
    assert assemble(Reach, SETTINGS).config.env.id == "tests.toys:Reach"
    classes = {"baseline": Tiring, "env.wrappers": [Generous], "run_dir": "classes"}
    names = {"baseline": "tests.toys:Tiring", "env.wrappers": "tests.toys:Generous"}
    for added in classes, names | {"run_dir": "names"}:
        train(SETTINGS, added, env=Metered, progress=False)
    assert_same_run("classes", "names")


def test_classes_of_a_notebook_are_passed_again_on_resuming(here):
    class Local(Generous):
        pass

    passed = {"baseline": lambda observation: 0, "env.wrappers": [Local]}
    run = train(SETTINGS, passed, env=Metered, progress=False).run_dir
    with pytest.raises(InputError, match="passed from Python"):
        resume(run, {"stop.max_episodes": 11})
    assert resume(run, passed | {"stop.max_episodes": 11}).summary["episodes"] == 11


@pytest.mark.parametrize("precision", ["bf16-mixed", "64-true"])
def test_a_precision_that_would_be_ignored_is_refused(precision):
    with pytest.raises(InputError, match="float32 only"):
        fit(small_parts(), precision=precision)


def test_several_devices_are_refused():
    agent = small_parts().agent
    agent.trainer = pl.Trainer(accelerator="cpu", devices=2, logger=False)
    with pytest.raises(InputError, match="devices=1"):
        agent.setup("fit")


def test_the_parts_log_and_repeat_with_no_config(here):
    def run(name):
        dataset = ExperienceDataset(Reach, seed=3, warmup_steps=20)
        agent, logger = DDPGAgent(dataset, hidden=[8]), CSVLogger(name)
        callbacks = [SoftUpdate(), Evaluation(), ThresholdStop(np.int64(0))]
        pl.Trainer(accelerator="cpu", max_epochs=3, logger=logger, callbacks=callbacks).fit(
            agent, dataset
        )
        assert "train/return" in Path(logger.log_dir, "metrics.csv").read_text()
        return agent.actor.weights.tolist()

    assert run("first") == run("second")


def test_callbacks_and_loggers_come_in_lightnings_forms(here):
    assert train(small(BRIEF), callbacks=Talkative(), logger=True).summary["steps"] == 60
    with pytest.raises(InputError, match="cannot take a ThresholdStop"):
        train(SMALL, callbacks=[ThresholdStop(0)], logger=None)
