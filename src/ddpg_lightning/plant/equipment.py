"""Plays episodes on the one instance of a real environment."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from ddpg_lightning.config.schema import EnvConfig, PolicyConfig
from ddpg_lightning.envs.simulator import Simulator
from ddpg_lightning.envs.streams import random_stream
from ddpg_lightning.errors import InputError, closed_on_error
from ddpg_lightning.evaluation.baselines import guarding_for
from ddpg_lightning.evaluation.players import Player
from ddpg_lightning.experience.noise import GaussianNoise
from ddpg_lightning.plant.step_log import StepLog
from ddpg_lightning.text import did_you_mean, nearest

# Exploration has this share of `noise.sigma`, and is cut off at this many deviations.
NOISE_SHARE, NOISE_CUT, CORRELATION = 0.5, 2.0, 0.7


class Backup(NamedTuple):
    """Takes over for the rest of an episode whose running return falls below the floor."""

    player: Player
    floor: np.ndarray  # for each step. The last holds for any later one


def open_equipment(
    env: EnvConfig, policy: PolicyConfig, baseline: str | None, given: Sequence[str]
) -> Simulator:
    """Builds the instance, and neither resets it nor steps it."""
    env = dataclasses.replace(env, real=False, rebuild=False)
    guarding = guarding_for(policy, env, baseline)
    with closed_on_error(simulator := Simulator(env, is_traced=True, guarding=guarding)):
        parts = [leaf for _, leaf in simulator.observations.leaves]
        are_boxes = all(isinstance(each, spaces.Box) for each in [*parts, simulator.actions.space])
        if simulator.observations.images:
            raise InputError("env.real fits a model, which cannot predict images. Observe numbers.")
        if not are_boxes or simulator.actions.limits()[2]:
            raise InputError(
                "env.real needs observations made of Boxes, and a Box of floats to act"
            )
        names = list(simulator.observations.labels(env.names))
        for name in (each for each in given if each not in names):
            hint = did_you_mean(nearest(name, names)) or " env.names gives names."
            raise InputError(f"data.given: the observation has no '{name}'.{hint}")
    return simulator


def play_episode(
    simulator: Simulator,
    log: StepLog,
    sigma: float,
    max_move: float | list[float] | None,
    player: tuple[int, Player],
    seed: int,
    most_steps: float,
    backup: Backup | None,
) -> dict[str, Any]:
    """Plays and logs one episode. Nothing but acting and logging happens between two steps."""
    low, high, _ = simulator.actions.limits()
    sigma, most_move = NOISE_SHARE * sigma, np.asarray(max_move or np.inf)
    noise = GaussianNoise(len(low), random_stream(seed, "noise"), sigma, 0, [CORRELATION])
    noise.reset()
    total, ends, is_handed_over, last = 0.0, False, False, None
    with simulator.playing(seed, f"real episode {log.begun + 1:,}") as observation:
        log.begin(player[0], observation)
        act = player[1].begin(simulator, seed)
        spare = backup and backup.player.begin(simulator, seed)
        while not ends and simulator.steps < most_steps:
            offset = noise.sample().clip(-NOISE_CUT * sigma, NOISE_CUT * sigma) * (high - low) / 2
            action = np.ravel(act(observation)) + offset
            if spare:  # which is asked at every step, since it may keep a state
                action = np.where(is_handed_over, np.ravel(spare(observation)), action)
            if last is not None:
                action = action.clip(last - most_move, last + most_move)
            outcome = simulator.step(simulator.actions.conformed(action))
            observation, reward, terminated, ends = outcome
            last = np.ravel(simulator.traced.applied).astype(float)  # as any guard has left it
            metrics = simulator.metrics
            values = [metrics.latest[key] if key in metrics.keys else None for key in log.keys]
            log.add([*last, reward, terminated, *values], observation)
            total += reward
            if backup:
                is_handed_over |= total < backup.floor[: simulator.steps][-1]
    log.end()
    figures = {"length": simulator.steps, "return": total, "metrics": simulator.metrics.reduced()}
    ending = {"is_whole": ends, "is_handed_over": bool(is_handed_over)}
    return {"episode": log.begun, "policy": player[0], "seed": seed} | figures | ending
