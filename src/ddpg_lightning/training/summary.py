"""What summary.json says of a run."""

import importlib.metadata
import platform
from typing import Any

from ddpg_lightning.callbacks.threshold_stop import ThresholdStop
from ddpg_lightning.config.loading import value_at
from ddpg_lightning.envs.advice import auto_keys
from ddpg_lightning.storage.versions import VERSIONS
from ddpg_lightning.training.assemble import Parts

PACKAGES = ("ddpg-lightning", "torch", "pytorch-lightning", "gymnasium", "numpy", "numba")


def summarise(parts: Parts, stop_reason: str | None) -> dict[str, Any]:
    dataset, threshold_stop, config = parts.dataset, parts.threshold_stop, parts.dataset.config
    versions = {name: importlib.metadata.version(name) for name in PACKAGES}
    return {
        "version": VERSIONS["summary"],
        "solved": threshold_stop.solved,
        "stop_reason": stop_reason,
        "threshold": threshold_stop.threshold,
        "episodes": dataset.episodes,
        "steps": dataset.steps,
        "updates": dataset.updates,
        "eval_steps": threshold_stop.tally.steps,
        "seconds": round(dataset.budget.seconds, 3),
        "best_return": threshold_stop.tally.best_return,
        "final_return": threshold_stop.final_return,
        "metrics": threshold_stop.tally.last_metrics,
        "baseline": baseline_summary(threshold_stop),
        "backend": parts.agent.backend,
        "env": config.env.id,
        "algorithm": config.algorithm,
        "seed": config.seed,
        "auto": {key: value_at(config, key) for key in auto_keys(parts.written)},
        "versions": {"python": platform.python_version(), **versions},
    }


def baseline_summary(threshold_stop: ThresholdStop) -> dict[str, Any] | None:
    if threshold_stop.baseline_return is None:
        return None
    return {
        "name": threshold_stop.dataset.config.baseline,
        "return": threshold_stop.baseline_return,
        "return_at_best": threshold_stop.tally.baseline_at_best,
        "metrics": threshold_stop.tally.baseline_metrics,
    }
