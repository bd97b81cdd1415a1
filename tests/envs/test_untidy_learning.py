"""The default learns the right thing from risks, outliers in readings and in rewards."""

import json
import re

from ddpg_lightning import load_policy


def test_a_losing_gamble_is_not_taken(train_small):
    settings = "env.id=tests.untidy:Shortcut", "warmup_steps=3000", "evaluation.episodes=3"
    run = train_small(*settings, "stop.max_episodes=16").run_dir
    for source in run, run / "last.ckpt":
        assert load_policy(source)([0, 1]).tolist() == [0, 0]


def test_outliers_do_not_ruin_the_scaling(command, train_small):
    settings = "env.id=tests.untidy:LooseWire", "network.hidden=[64, 64]", "stop.max_episodes=80"
    run = train_small(*settings).run_dir
    for source in run, run / "last.ckpt":
        scores = json.loads(command("evaluate", source, "--env=tests.untidy:Echo", "--json").out)
        assert scores["mean"] > -1


def test_an_outlier_reward_is_named_with_a_remedy_that_works(command, train_small, caplog):
    train_small("env.id=tests.untidy:OutlierPenalty", "stop.max_episodes=30")
    (warning,) = caplog.messages
    assert re.search(r"-1,000,000 at step \d+ of training episode \d+", warning)

    (remedy,) = re.findall(r"scaling.reward_min=-[\d.]+\d", warning)
    run = train_small("env.id=tests.untidy:OutlierPenalty", remedy, "stop.max_episodes=80").run_dir
    scores = command("evaluate", run / "last.ckpt", "--env=tests.untidy:Echo", "--json")
    assert json.loads(scores.out)["mean"] > -3
