"""Scores a player on each member of a fitted plant that training did not use."""

import dataclasses
import statistics
from collections.abc import Sequence
from functools import partial
from typing import Any

from ddpg_lightning.config.fitted import FITTED_PLANT
from ddpg_lightning.config.plugins import Passed
from ddpg_lightning.envs.metrics import mean_of_given
from ddpg_lightning.evaluation.comparison import Comparison, paired
from ddpg_lightning.evaluation.players import Player
from ddpg_lightning.evaluation.score import Score
from ddpg_lightning.plant.env import LOGGED_RETURN, Reward, limited_env
from ddpg_lightning.plant.file import read_plant
from ddpg_lightning.plant.plant import Plant
from ddpg_lightning.storage.run_folder import RunFolder
from ddpg_lightning.text import count_of, readable, signed_interval

MOST_EPISODES = 20  # for each member


class OnPlant(Passed):
    """An `env.id` that holds a fitted plant. Files get the name alone."""

    plant: Plant


def plant_id(plant: Plant, reward: Reward, is_penalised: bool) -> OnPlant:
    name = OnPlant(FITTED_PLANT)
    name.plant, name.code = plant, partial(limited_env, plant, reward, is_penalised)
    return name


def plant_of(player: Player) -> Plant:
    if isinstance(player.env.id, OnPlant):
        return player.env.id.plant
    return read_plant(RunFolder.existing(player.env.kwargs["run"]).plant)


def separate_seeds(player: Player) -> list[int]:
    """Returns seeds whose stretches of the logs do not overlap, and so are separate evidence."""
    record, limit = plant_of(player).record, player.env.max_episode_steps
    length = limit if isinstance(limit, int) else record.length
    return record.separate_seeds(length)[:MOST_EPISODES]


def is_ahead(gap: Comparison | None) -> bool:
    return bool(gap and gap.interval and gap.interval[0] > 0)


def play_members(player: Player, seeds: Sequence[int]) -> list[Score]:
    """Scores a player on each held-out member of its fitted plant, on the same seeds."""
    env = dataclasses.replace(player.env, metrics=player.env.metrics | {LOGGED_RETURN: "last"})
    plant = plant_of(player)
    envs = (dataclasses.replace(env, kwargs=env.kwargs | {"member": i}) for i in plant.held_out)
    return [dataclasses.replace(player, env=each).play(seeds) for each in envs]


def scores_on_members(player: Player, seeds: Sequence[int]) -> dict[str, Any]:
    """Scores a player on each held-out member, beside the logs' return if that compares."""
    first = play_members(player, seeds[:1])[0]
    compares = not first.reward_wrappers and first.values(LOGGED_RETURN) != [None]
    seeds = separate_seeds(player)[: len(seeds)] if compares else seeds[:MOST_EPISODES]
    scores = play_members(player, seeds)
    figures = {"episodes": scores[0].episodes, "returns": [each.mean for each in scores]}
    if not compares:
        return figures | {"logged_return": None, "beats_logs": None, "lead_interval": None}
    gaps = [paired(each.returns, each.values(LOGGED_RETURN)) for each in scores]
    intervals = [list(gap.interval) for gap in gaps if gap and gap.interval]
    worst = min(scores, key=lambda each: each.mean)
    return figures | {
        "logged_return": mean_of_given(worst.values(LOGGED_RETURN)),
        "beats_logs": all(map(is_ahead, gaps)),
        "lead_interval": min(intervals, default=None),
    }


def beats(player: Player, rival: Player) -> bool:
    """Whether it is clearly ahead on each member. Drawn columns make each seed another episode."""
    seeds: Sequence[int] = separate_seeds(player)
    if player.env.randomize and len(seeds) > 1:
        seeds = range(MOST_EPISODES)
    pairs = zip(play_members(player, seeds), play_members(rival, seeds), strict=True)
    return all(is_ahead(paired(ours.returns, theirs.returns)) for ours, theirs in pairs)


def model_lines(figures: dict[str, Any]) -> list[str]:
    returns, logged = figures["returns"], figures["logged_return"]
    lines = [
        f"ON THE MODEL, not the plant: {len(returns)} held-out models give a mean return of "
        f"{readable(statistics.fmean(returns))} (from {readable(min(returns))} to "
        f"{readable(max(returns))}), over {count_of(figures['episodes'], 'episode')} each."
    ]
    if logged is not None:
        verdict = "clearly ahead on each model" if figures["beats_logs"] else "NOT clearly ahead"
        if figures["episodes"] < 2:
            verdict += ", since one stretch cannot show that"
        elif interval := figures["lead_interval"]:
            verdict += f": its lowest 95% interval is {signed_interval(interval)}"
        lines.append(
            f"On the same stretches the logs show {readable(logged)}. The policy is {verdict}."
        )
    return lines
