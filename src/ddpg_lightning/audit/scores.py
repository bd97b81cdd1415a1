"""The figures that `evaluate` reports, as plain data."""

import dataclasses
import statistics
from collections.abc import Sequence
from typing import Any

from ddpg_lightning.config.fitted import FITTED_PLANT
from ddpg_lightning.envs.metrics import mean_of_given, values_of, with_reductions
from ddpg_lightning.envs.wrapping import unshared_names
from ddpg_lightning.evaluation.comparison import Comparison, paired, unpaired
from ddpg_lightning.evaluation.saved import Saved
from ddpg_lightning.evaluation.score import Score, spread
from ddpg_lightning.evaluation.unfamiliar import unfamiliar_components
from ddpg_lightning.evaluation.verdicts import verdict_on
from ddpg_lightning.plant.scoring import scores_on_members

Scores = dict[str, Any]
COMPARED = [field.name for field in dataclasses.fields(Comparison)]


def scores_of(
    saved: Saved, seed: int, ours: Score, baseline: str | None, theirs: Score | None
) -> Scores:
    scores = {
        "env": saved.player.env.id,
        "seed": seed,
        "seeds_repeat": ours.repeats,
        **figures_of(ours),
    }
    bounds = with_reductions(saved.bounds, saved.player.env.metrics)
    scores["require"] = [verdict_on(bound, ours) for bound in bounds]
    scores["unfamiliar"] = unfamiliar_components(saved.player, ours)
    scores["unfamiliar_steps"] = ours.unfamiliar if saved.player.policy.familiar else None
    if saved.player.env.id == FITTED_PLANT:
        scores["model"] = scores_on_members(saved.player, ours.seeds)
    if theirs:
        is_paired = ours.repeats and len({*ours.seeds, *ours.failures}) == len(
            {*theirs.seeds, *theirs.failures}
        )
        scores["baseline"] = other = {"name": baseline, "paired": is_paired, **figures_of(theirs)}

        def compared(mine: Sequence[float | None], others: Sequence[float | None]) -> Scores:
            if is_paired:  # on the seeds that both finished
                by_seed = dict(zip(theirs.seeds, others, strict=True))
                others = [by_seed.get(seed) for seed in ours.seeds]
            comparison = (paired if is_paired else unpaired)(mine, others)
            return dataclasses.asdict(comparison) if comparison else dict.fromkeys(COMPARED)

        other["unshared_wrappers"] = unshared_names(ours.reward_wrappers, theirs.reward_wrappers)
        if other["unshared_wrappers"]:
            other |= dict.fromkeys(COMPARED)
        else:
            other |= compared(ours.returns, theirs.returns)
        for name, metric in other["metrics"].items():
            gap = compared(scores["metrics"][name]["values"], metric["values"])
            metric |= {key: gap.get(key) for key in ("difference", "interval")}
    return scores


def figures_of(played: Score) -> Scores:
    returns = played.returns
    values = {name: values_of(name, played.metrics) for name in played.metrics[0]}
    return {
        "mean": statistics.fmean(returns),
        "std": spread(returns),
        "min": min(returns),
        "max": max(returns),
        "returns": returns,
        "lengths": played.lengths,
        "seeds": played.seeds,
        "failed": [{"seed": seed, "error": error} for seed, error in played.failures.items()],
        "deterministic": played.is_deterministic,
        "cut_short": played.cut_short,
        "metrics": {
            name: {
                "mean": mean_of_given(each),
                "values": each,
                "missing": played.values(name).count(None),
            }
            for name, each in values.items()
        },
    }
