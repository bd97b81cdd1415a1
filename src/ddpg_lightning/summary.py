"""What summary.json says of a run."""

import importlib.metadata
import platform
from typing import Any

from ddpg_lightning.advice import auto_keys
from ddpg_lightning.assembly import Parts
from ddpg_lightning.callbacks.threshold_stop import ThresholdStop
from ddpg_lightning.config.loading import value_at
from ddpg_lightning.run_folder import SUMMARY_VERSION

PACKAGES = ("ddpg-lightning", "torch", "pytorch-lightning", "gymnasium", "numpy", "numba")


def summarise(parts: Parts, stop_reason: str | None) -> dict[str, Any]:
    dataset, evaluator, config = parts.dataset, parts.threshold_stop, parts.dataset.config
    versions = {name: importlib.metadata.version(name) for name in PACKAGES}
    return {
        "version": SUMMARY_VERSION,
        "solved": evaluator.solved,
        "stop_reason": stop_reason,
        "threshold": evaluator.threshold,
        "episodes": dataset.episodes,
        "steps": dataset.steps,
        "updates": dataset.updates,
        "eval_steps": evaluator.tally.steps,
        "seconds": round(dataset.budget.seconds, 3),
        "best_return": evaluator.tally.best_return,
        "final_return": evaluator.final_return,
        "metrics": evaluator.tally.last_metrics,
        "baseline": baseline_summary(evaluator),
        "backend": parts.agent.backend,
        "env": config.env.id,
        "algorithm": config.algorithm,
        "seed": config.seed,
        "auto": {key: value_at(config, key) for key in auto_keys(parts.written)},
        "versions": {"python": platform.python_version(), **versions},
    }


def baseline_summary(evaluator: ThresholdStop) -> dict[str, Any] | None:
    if evaluator.baseline_return is None:
        return None
    return {
        "name": evaluator.dataset.config.baseline,
        "return": evaluator.baseline_return,
        "return_at_best": evaluator.tally.baseline_at_best,
        "metrics": evaluator.tally.baseline_metrics,
    }
