"""Scores one player on given seeds, for `evaluate`, as a plain loop would."""

import contextlib
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ddpg_lightning.envs.metrics import refuse_unseen
from ddpg_lightning.envs.pool.held import Held
from ddpg_lightning.envs.pool.pool import Pool, pool_for
from ddpg_lightning.envs.recording import EpisodeRecording
from ddpg_lightning.errors import SimulatorError
from ddpg_lightning.evaluation.jobs import Play, new_instance, repeats
from ddpg_lightning.evaluation.players import Player
from ddpg_lightning.evaluation.score import Score
from ddpg_lightning.evaluation.trace import EpisodeLog

ROLE = "evaluation"
HOPELESS_FAILURES = 10  # with no success
BATCH_ROUNDS = 4


def score_player(
    player: Player,
    seeds: Sequence[int],
    may_stop_early: bool = False,
    checks_repeating: bool = False,
    new_metrics: Sequence[str] = (),
    log: EpisodeLog | None = None,
    **how: Any,
) -> Score:
    """Scores a player. If seeds do not repeat across workers, it starts again on just one."""
    how["is_traced"] = log is not None
    crashes: dict[int, SimulatorError] = {}
    for most_workers in (len(seeds), 1):
        with contextlib.closing(pool_for(player.env, most_workers)) as pool:
            pool.provide(f"{ROLE} player", lambda _: player)
            pool.provide(ROLE, partial(new_instance, ROLE, seeds[0], None, how))
            score, first = play_all(pool, seeds, may_stop_early, log)
            if unseen := [
                name for name in new_metrics if not any(each[name] for each in score.metrics)
            ]:
                pool.call(partial(refuse_unseen_metrics, unseen, score.seeds[0]))
            if checks_repeating or pool.size > 1:
                score.repeats = seeds_repeat(pool, first, score, crashes)
            if score.repeats or pool.size == 1:
                break
    for seed, error in crashes.items():
        score.failures[seed], score.last_error = f"{error}, when it was played again", error
    return score


def play_all(
    pool: Pool, seeds: Sequence[int], may_stop_early: bool, log: EpisodeLog | None
) -> tuple[Score, EpisodeRecording]:
    if log:
        log.clear()
    score, done = Score(), 0
    recordings: list[EpisodeRecording] = []
    # One that is cut short ends it: more would take as long, and mean as little.
    while done < len(seeds) and not (
        score.cut_short or (may_stop_early and score.is_deterministic)
    ):
        count = 1 if pool.size == 1 else pool.size * (BATCH_ROUNDS if done else 1)
        jobs = [
            Play(
                ROLE,
                seed,
                watch=log.new_transcript() if log else None,
                records=not recordings,
                notes_range=True,
            )
            for seed in seeds[done : done + count]
        ]
        for job, result in zip(jobs, pool.run(jobs), strict=True):
            done += 1
            if isinstance(result, SimulatorError):
                score.failures[job.seed], score.last_error = str(result), result
            elif not (score.cut_short or (may_stop_early and score.is_deterministic)):
                score.extend(result.score)
                recordings += filter(None, [result.recording])
                if log:
                    log.add(result.watch)
        if score.last_error and not score.returns and done >= min(len(seeds), HOPELESS_FAILURES):
            raise score.last_error
    return score, recordings[0]


def refuse_unseen_metrics(names: Sequence[str], seed: int, held: Held) -> None:
    if not held[ROLE].episodes:  # a new worker has seen nothing yet
        Play(ROLE, seed)(held)
    refuse_unseen(names, held[ROLE].metrics)


def seeds_repeat(
    pool: Pool, first: EpisodeRecording, score: Score, crashes: dict[int, SimulatorError]
) -> bool:
    """Replays the first, best and worst episodes, which would best show rare randomness."""
    extremes = sorted({min(score.returns), max(score.returns)})
    seeds = [score.seeds[score.returns.index(total)] for total in extremes if len(extremes) > 1]
    seed = first.seed
    try:
        if not pool.call(partial(repeats, ROLE, first)):
            return False
        for seed, total in zip(seeds, extremes, strict=False):
            if not np.isclose(pool.call(Play(ROLE, seed)).score.mean, total, rtol=1e-6, atol=0):
                return False
    except SimulatorError as error:
        crashes[seed] = error
        return False
    return True
