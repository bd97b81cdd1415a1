import csv
import statistics

import gymnasium
import pytest

from ddpg_lightning import load_config, load_policy
from ddpg_lightning.evaluation.saved import open_saved
from ddpg_lightning.policy.compiled import quickest_actor
from examples.racer import DrawOnlyDecisions
from tests.helpers import ROOT

SHIPPED = list(csv.DictReader((ROOT / "benchmarks/results/policies.csv").read_text().splitlines()))


def quick_player(file):
    player = open_saved(file).player
    player.env.metrics, player.actor = {}, quickest_actor(list(player.policy.operations))
    return player


@pytest.mark.parametrize("row", SHIPPED, ids=lambda row: row["config"])
def test_a_shipped_policy_still_gets_its_score(row):
    file = ROOT / f"policies/{row['config']}.safetensors"
    # Where episodes are long and alike, the median of a few stands for them all.
    is_steady = row["config"] in ("walker", "cartpole", "inverted_pendulum")
    episodes, middle = (9, statistics.median) if is_steady else (100, statistics.mean)
    player = quick_player(file)
    returns = player.play(range(1000, 1000 + episodes)).returns
    # Another processor's rounding sends a Box2D episode another way.
    assert middle(returns) == pytest.approx(float(row["mean"]), rel=0.04)
    config = load_config(ROOT / f"configs/{row['config']}.yaml")
    assert player.env.id == config.env.id
    assert float(row["mean"]) >= (gymnasium.spec(config.env.id).reward_threshold or -200)
    assert file.stat().st_size < 100_000


def test_the_hardcore_policy_still_gets_its_mean():
    player = quick_player(ROOT / "policies/hardcore.safetensors")
    returns = player.play(range(1000, 1040)).returns
    # A fall costs these 40 courses about 6 points, and another processor has other falls.
    assert statistics.mean(returns) == pytest.approx(305.8, abs=35)
    assert statistics.median(returns) > 300
    assert player.env.id == load_config(ROOT / "configs/hardcore.yaml").env.id


def test_the_racer_still_drives():
    env = DrawOnlyDecisions(gymnasium.make("CarRacing-v3", max_episode_steps=300))
    policy = load_policy(ROOT / "policies/racer.safetensors")
    observation, total = env.reset(seed=1000)[0], 0
    for _ in range(300):
        observation, reward, *_ = env.step(policy(observation))
        total += reward
    assert total > 200


def test_each_file_is_listed():
    names = {path.stem for path in ROOT.glob("policies/*.safetensors")}
    assert names == {row["config"] for row in SHIPPED} | {"hardcore", "racer"}
