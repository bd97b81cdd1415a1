"""Brings a checkpoint of version 1 to today's form, but for its replay, which the dataset does."""

import math
from typing import Any

# Our entry in Lightning's checkpoint.
RUN_KEY = "ddpg_lightning"
RENAMED_CALLBACKS = {"RunRecords": "Logs", "Clips": "Video"}


def migrate(checkpoint: dict[str, Any]) -> None:
    run, callbacks = checkpoint[RUN_KEY], checkpoint.get("callbacks", {})
    if run["version"] > 1:
        return
    run["version"], experience = 2, run["experience"]
    experience["schedule"] = {
        "warmup_steps": experience["collector"].pop("warmup_steps"),
        "extra_updates": experience.pop("extra_updates"),
    }
    # It was played with the global generators unseeded, so that is how it must be played again.
    recording = experience.pop("witness", None)
    experience["recording"] = recording and {
        "seed": recording["seed"],
        "actions": recording["actions"].tolist(),
        "outcomes": recording["outcomes"].tolist(),
        "seeds_generators": False,
    }
    for old, new in RENAMED_CALLBACKS.items():
        if old in callbacks:
            callbacks[new] = callbacks.pop(old)
    if "ThresholdStop" in callbacks:
        callbacks |= split_threshold_stop(callbacks["ThresholdStop"])


def split_threshold_stop(state: dict[str, Any]) -> dict[str, Any]:
    history = dict(state["tally"])
    solved_threshold = history.pop("solved_threshold")
    schedule = {name: history.pop(name) for name in ("due_at_step", "earliest_step")}
    schedule |= {"every_steps": state.get("every_steps"), "seeds_used": history["episodes"]}
    schedule["merit_to_beat"] = math.inf  # loading lowers it to the best policy's
    return {
        "Evaluation": {"history": history, "schedule": schedule, "best": state["best_policy"]},
        "ThresholdStop": {"solved_threshold": solved_threshold, "attempts": 0},
    }
