"""Brings a checkpoint of version 1 to today's form, but for its replay, which the dataset does."""

import csv
import math
from typing import Any

from ddpg_lightning.storage.run_folder import RunFolder

# Our entry in Lightning's checkpoint.
RUN_KEY = "ddpg_lightning"
RENAMED_CALLBACKS = {"RunRecords": "Logs", "Clips": "Video"}


def migrate(checkpoint: dict[str, Any]) -> None:
    run, callbacks = checkpoint[RUN_KEY], checkpoint.get("callbacks", {})
    if run["version"] > 1:
        return
    run["version"], run["was_version_1"], experience = 2, True, run["experience"]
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


def adopt_closing_evaluation(checkpoint: dict[str, Any], folder: RunFolder, by_lead: bool) -> None:
    """Adds the final evaluation from the CSV, which a version 1 checkpoint lacks."""
    run, callbacks = checkpoint[RUN_KEY], checkpoint["callbacks"]
    sizes, history = callbacks["Logs"]["sizes"], callbacks["Evaluation"]["history"]
    if not (run.get("was_version_1") and folder.evaluations.exists()):
        return
    content, steps = folder.evaluations.read_bytes(), run["experience"]["collector"]["steps"]
    line = next(iter(content[sizes[folder.evaluations.name] :].splitlines(keepends=True)), b"")
    row = next(csv.DictReader(map(bytes.decode, [content.partition(b"\n")[0], line])), None)
    if row is None or not line.endswith(b"\n") or row["steps"] != str(steps):
        return

    sizes[folder.evaluations.name] += len(line)
    sizes |= {path.name: path.stat().st_size for path in folder.event_files() if path.name in sizes}
    mean, best, rival = float(row["mean"]), history["best_return"], history.get("baseline_at_best")
    baseline: Any = None if rival is None else float(row["baseline"])
    history |= {"last_at_step": steps, "last_return": mean}
    if best is None or row["solved"] == "1" or mean - best > (baseline - rival if by_lead else 0):
        history |= {"best_return": mean, "best_episodes": int(row["episodes"])}
        history["baseline_at_best"], callbacks["Evaluation"]["best"] = baseline, run["policy"]
