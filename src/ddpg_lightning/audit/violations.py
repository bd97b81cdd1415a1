"""The agent beside the baseline under the run's own conditions: returns, metrics and bounds."""

import statistics
from collections.abc import Sequence
from typing import Any, NamedTuple

from ddpg_lightning.audit.playing import (
    AGENT,
    BASELINE,
    AuditBudget,
    Case,
    PlayedCase,
    joined,
    tried,
)
from ddpg_lightning.config.bounds import Bound
from ddpg_lightning.envs.metrics import mean_figures
from ddpg_lightning.envs.wrapping import unshared_names
from ddpg_lightning.errors import InputError
from ddpg_lightning.evaluation.comparison import Comparison, paired
from ddpg_lightning.evaluation.score import Score
from ddpg_lightning.evaluation.verdicts import verdict_on

TRACED, FEWEST, MOST = 3, 20, 400  # episodes. With none of 400 outside, the limit is under 1%
BATCH = 50


class Usual(NamedTuple):
    episodes: list[PlayedCase]  # the agent's, by seed. The first few are traced
    scores: dict[str, Score]


def play_usual(budget: AuditBudget, share: float, new_metrics: Sequence[str]) -> Usual:
    """Plays ordinary episodes from seed 0. A small budget is spent on these first."""
    played: dict[str, list[PlayedCase]] = {who: [] for who in budget.compared}
    budget.begin("bounds", share * budget.steps)
    done, count = 0, 1
    while count > 0:
        for who, episodes in played.items():
            seeds = range(done, done + count)
            cases = [Case(who, seed, is_traced=who == AGENT and seed < TRACED) for seed in seeds]
            episodes += budget.play(cases, new_metrics if who == AGENT and not done else ())
        scores, done = {who: joined(each) for who, each in played.items()}, done + count
        if all(score.is_deterministic for score in scores.values()):
            break
        left = int(budget.left / budget.length) // len(played)
        count = min(max(budget.affords() // len(played), min(FEWEST - done, left)), MOST - done)
        count = min(count, TRACED - done if done < TRACED else BATCH)
        if done >= TRACED and not scores[AGENT].returns:
            break
    for who, score in scores.items():
        if score.last_error and not score.returns:
            score.last_error.add_note(f"No episode of the {who} ran to its end.")
            raise score.last_error
        if not score.returns:
            raise InputError(
                f"--steps: the {who} finished no episode within {budget.steps:,} steps. Give it "
                "more, or if episodes never end, set env.max_episode_steps."
            )
    return Usual(played[AGENT], scores)


def lead_of(scores: dict[str, Score]) -> Comparison | None:
    """The agent's return less the baseline's, on the seeds that both finished."""
    ours, theirs = scores[AGENT], scores.get(BASELINE)
    if not theirs or unshared_names(ours.reward_wrappers, theirs.reward_wrappers):
        return None
    by_seed = dict(zip(theirs.seeds, theirs.returns, strict=True))
    return paired(ours.returns, [by_seed.get(seed) for seed in ours.seeds])


def figures_of(score: Score, bounds: Sequence[Bound]) -> dict[str, Any]:
    is_played = bool(score.returns)
    return {
        "episodes": tried(score),
        "return": statistics.fmean(score.returns) if is_played else None,
        "lowest_return": min(score.returns, default=None),
        "metrics": mean_figures(score.metrics),
        "bounds": [verdict_on(bound, score) for bound in bounds] if is_played else [],
        "failed": [{"seed": seed, "error": error} for seed, error in score.failures.items()],
    }
