"""Scores a player on each member of a fitted plant that training did not use."""

import dataclasses
import statistics
from collections.abc import Sequence
from functools import partial
from typing import Any

from ddpg_lightning.config.fitted import FITTED_PLANT
from ddpg_lightning.config.plugins import Passed
from ddpg_lightning.evaluation.comparison import paired
from ddpg_lightning.evaluation.players import Player
from ddpg_lightning.evaluation.score import Score
from ddpg_lightning.plant.env import LOGGED_RETURN, Reward, limited_env
from ddpg_lightning.plant.file import read_plant
from ddpg_lightning.plant.plant import Plant
from ddpg_lightning.storage.run_folder import RunFolder
from ddpg_lightning.text import count_of

MOST_EPISODES = 20  # for each member


class OnPlant(Passed):
    """An `env.id` that holds a fitted plant. Files get the name alone."""

    plant: Plant


def plant_id(plant: Plant, reward: Reward, is_penalised: bool) -> OnPlant:
    name = OnPlant(FITTED_PLANT)
    name.plant, name.code = plant, partial(limited_env, plant, reward, is_penalised)
    return name


def play_members(player: Player, seeds: Sequence[int]) -> list[Score]:
    """The player's `env.id` is a fitted plant's. Each member plays the same seeds."""
    env = dataclasses.replace(player.env, metrics=player.env.metrics | {LOGGED_RETURN: "last"})
    if isinstance(env.id, OnPlant):
        plant = env.id.plant
    else:
        plant = read_plant(RunFolder.existing(env.kwargs["run"]).plant)
    envs = (dataclasses.replace(env, kwargs=env.kwargs | {"member": i}) for i in plant.held_out)
    return [dataclasses.replace(player, env=each).play(seeds) for each in envs]


def scores_on_members(player: Player, seeds: Sequence[int]) -> dict[str, Any]:
    """Beside the return that the logs show on the same stretches, where that compares."""
    scores = play_members(player, seeds[:MOST_EPISODES])
    figures = {"episodes": scores[0].episodes, "returns": [each.mean for each in scores]}
    worst = min(scores, key=lambda each: each.mean)
    gap = None if worst.reward_wrappers else paired(worst.returns, worst.values(LOGGED_RETURN))
    return figures | {
        "logged_return": gap and worst.mean - gap.difference,
        "beats_logs": gap and gap.interval and gap.interval[0] > 0,
    }


def model_lines(figures: dict[str, Any]) -> list[str]:
    returns, logged = figures["returns"], figures["logged_return"]
    lines = [
        f"ON THE MODEL, not the plant: the {len(returns)} members that training did not use give "
        f"{statistics.fmean(returns):.5g}, from {min(returns):.5g} to {max(returns):.5g}, over "
        f"{count_of(figures['episodes'], 'episode')} each."
    ]
    if logged is not None:
        verdict = "clearly ahead on each member" if figures["beats_logs"] else "NOT clearly ahead"
        lines.append(f"On the same stretches the logs show {logged:.5g}. The policy is {verdict}.")
    return lines
