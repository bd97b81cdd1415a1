"""The parts, in a Trainer that the user builds."""

import csv

import torch
from pytorch_lightning.callbacks import EarlyStopping, ModelCheckpoint
from pytorch_lightning.loggers import CSVLogger

from ddpg_lightning import TimedCheckpoint, load_policy
from tests.helpers import fit, small_parts


def test_the_users_logger_gets_the_curves_against_environment_steps(here):
    logger = CSVLogger(here)
    fit(small_parts(), logger=logger, max_epochs=5)
    with open(f"{logger.log_dir}/metrics.csv") as file:
        steps = [int(row["step"]) for row in csv.DictReader(file) if row["train/return"]]
    assert steps == [20, 40, 60, 80, 100]


def test_the_stock_early_stopping_stops_training(here):
    parts = small_parts("stop.max_episodes=200")
    stopping = EarlyStopping("eval/return", mode="max", stopping_threshold=-2, patience=1000)
    trainer = fit(parts, stopping)
    assert trainer.callback_metrics["eval/return"] > -2
    assert 3 < parts.dataset.episodes < 200


def test_the_stock_checkpoint_saves_each_episode_and_resumes_exactly(here):
    saver = ModelCheckpoint(here, monitor="train/return", mode="max", save_top_k=-1)
    whole = small_parts("warmup_steps=0")
    fit(whole, saver, enable_checkpointing=True)
    assert len(saver.best_k_models) == 10
    assert abs(load_policy(saver.best_model_path)([0.5])[0]) <= 1

    resumed = small_parts("warmup_steps=0")
    saver = ModelCheckpoint(here, monitor="train/return", mode="max", save_top_k=-1)
    fit(resumed, saver, enable_checkpointing=True, ckpt_path=next(here.glob("epoch=4-*.ckpt")))
    assert resumed.dataset.episodes == 10
    torch.testing.assert_close(resumed.agent.state_dict(), whole.agent.state_dict(), rtol=0, atol=0)


def test_our_checkpoint_saves_at_the_trainers_last_epoch(here):
    parts = small_parts()
    fit(parts, TimedCheckpoint(parts.dataset, "own.ckpt"), enable_checkpointing=True, max_epochs=6)
    saved = torch.load("own.ckpt", weights_only=True)
    torch.testing.assert_close(saved["state_dict"], parts.agent.state_dict(), rtol=0, atol=0)
