"""Says so, before a run, where the policy of `init_from` is no head start on this simulator."""

import contextlib
import logging
import statistics
from functools import partial
from typing import Any

from ddpg_lightning.config.schema import EnvConfig
from ddpg_lightning.envs.checks import CHECK
from ddpg_lightning.envs.pool.pool import Pool
from ddpg_lightning.errors import SimulatorError
from ddpg_lightning.evaluation.players import Player, PolicyPlayer, RandomPlayer
from ddpg_lightning.policy.policy import Policy

log = logging.getLogger(__name__)

SEEDS, MOST_STEPS = range(2), 500


def try_policy(policy: Policy, pool: Pool) -> float | None:
    """Gives the mean size of a step's reward, under it and under random actions."""
    players = PolicyPlayer(EnvConfig(), policy), RandomPlayer(EnvConfig())
    with contextlib.suppress(SimulatorError):  # training will meet that, and deal with it
        ours, chance = (pool.call(partial(rewards_of, player)) for player in players)
        if sum(ours) <= sum(chance):
            log.warning(
                "init_from: in a short trial it scores %.4g here, and random actions %.4g. "
                "Starting from it may be slower than starting anew, with init_from=null.",
                *(sum(each) / len(SEEDS) for each in (ours, chance)),
            )
        return statistics.fmean(map(abs, ours + chance))
    return None


def rewards_of(player: Player, held: Any) -> list[float]:
    simulator, rewards = held["training"], []
    for seed in SEEDS:
        with simulator.playing(seed, CHECK) as observation:
            act, ends = player.begin(simulator, seed), False
            while not ends and simulator.steps < MOST_STEPS:
                observation, reward, _, ends = simulator.step(act(observation))
                rewards.append(reward)
    return rewards
