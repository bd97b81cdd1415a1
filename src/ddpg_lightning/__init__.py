"""A DDPG trainer for Gymnasium environments. The names here are the public Python interface.

Each is imported on first use, so that loading a policy never imports torch.
"""

import importlib
from typing import Any

HOMES = {
    "load_config": "config.loading",
    "train": "training.api",
    "resume": "training.api",
    "load_policy": "policy.file",
    "Status": "policy.status",
    "assemble": "training.assemble",
    "DDPGAgent": "agent.module",
    "ImageAgent": "agent.image_agent",
    "ExperienceDataset": "experience.dataset",
    "SoftUpdate": "callbacks.soft_update",
    "Evaluation": "callbacks.evaluation",
    "ThresholdStop": "callbacks.threshold_stop",
    "TimedCheckpoint": "callbacks.checkpoint",
    "fitted_plant": "plant.env",
    "Residual": "envs.residual",
    "Replay": "experience.replay",
    "InputError": "errors",
    "RunError": "errors",
}
__all__ = list(HOMES)


def __getattr__(name: str) -> Any:
    if name not in HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{HOMES[name]}"), name)
