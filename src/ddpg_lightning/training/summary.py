"""What summary.json says of a run."""

import functools
import importlib.metadata
import platform
from typing import Any

from ddpg_lightning.config.loading import value_at
from ddpg_lightning.evaluation.history import History
from ddpg_lightning.training.assemble import Parts, auto_keys
from ddpg_lightning.training.cautions import cautions
from ddpg_lightning.versions import VERSIONS

PACKAGES = ("ddpg-lightning", "torch", "pytorch-lightning", "gymnasium", "numpy", "numba")
version_of = functools.cache(importlib.metadata.version)


def summarise(parts: Parts, stop_reason: str | None) -> dict[str, Any]:
    dataset, threshold_stop, config = parts.dataset, parts.threshold_stop, parts.config
    history = parts.evaluation.history
    versions = {name: version_of(name) for name in PACKAGES}
    cause = parts.diagnosis.cause(parts.agent) if stop_reason == parts.budget_stop.spent else None
    return {
        "version": VERSIONS["summary"],
        "solved": threshold_stop.solved,
        "excluded_failure_rate": history.excluded_failure_rate if threshold_stop.solved else None,
        "stop_reason": stop_reason,
        "threshold": threshold_stop.threshold,
        "episodes": dataset.episodes,
        "steps": dataset.steps,
        "updates": parts.agent.updates,
        "eval_steps": history.steps,
        "seconds": round(dataset.clock.seconds, 3),
        "best_return": history.best_return,
        "final_return": history.last_return if history.last_at_step == dataset.steps else None,
        "best_episodes": history.best_episodes if history.best_return is not None else None,
        "cut_short": history.best_is_cut_short,
        "deterministic": history.best_is_deterministic,
        "seeds_repeat": history.seeds_repeat,
        "failed_episodes": dict(dataset.collector.failures.counts),
        "metrics": history.last_metrics,
        "missing_metrics": history.last_missing,
        "require": history.verdicts(parts.evaluation.bounds),
        "final_require": history.last_verdicts,
        "reward_wrappers": parts.evaluation.reward_wrappers,
        "cautions": cautions(parts),
        "diagnosis": cause and cause._asdict(),
        "baseline": baseline_summary(config.baseline, history),
        "backend": parts.agent.backend,
        "precision": parts.agent.precision,
        "env": config.env.id,
        "algorithm": config.algorithm,
        "seed": config.seed,
        "hyperparameters": dataset.hyperparameters._asdict(),
        "auto": {key: value_at(config, key) for key in auto_keys(parts.written)},
        "versions": {"python": platform.python_version(), **versions},
    }


def baseline_summary(name: str | None, history: History) -> dict[str, Any] | None:
    if not name or history.best_return is None:
        return None
    return {
        "name": name,
        "return": history.baseline_total / history.episodes,
        "return_at_best": history.baseline_at_best,
        "metrics": history.baseline_metrics,
        "missing_metrics": history.baseline_missing,
    }
