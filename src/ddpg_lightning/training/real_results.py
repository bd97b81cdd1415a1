"""What a run on real equipment reports: its table of episodes, broken bounds and summary."""

import dataclasses
import statistics
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ddpg_lightning.config.bounds import bound_text, bounds_of
from ddpg_lightning.config.schema import Config
from ddpg_lightning.envs.metrics import with_reductions
from ddpg_lightning.errors import RunError
from ddpg_lightning.plant import evidence
from ddpg_lightning.plant.schedule import RealBudget
from ddpg_lightning.plant.state import State
from ddpg_lightning.policy.file import read_policy, save_policy
from ddpg_lightning.storage.atomic import write_atomically
from ddpg_lightning.storage.csv_log import CsvLog
from ddpg_lightning.storage.csv_text import csv_text
from ddpg_lightning.storage.run_folder import RunFolder
from ddpg_lightning.text import distinct_names, shell_command
from ddpg_lightning.training.fit import Result
from ddpg_lightning.versions import VERSIONS

ON_EQUIPMENT = ", on the equipment"
COLUMNS = "episode", "steps", "length", "return", "policy", "seed"


def episode_table(state: State, path: Path, metrics: Iterable[str]) -> CsvLog:
    """Opens the episodes' table, with a column for each metric that the run has ever had."""
    known = state.metrics
    state.metrics = list(dict.fromkeys([*known, *metrics]))
    if state.metrics != known or not path.exists():
        rows = path.read_bytes().partition(b"\n")[2] if path.exists() else b""
        header = [*COLUMNS, *distinct_names(state.metrics, COLUMNS)]
        write_atomically(path, csv_text([header]).encode() + rows)
    return CsvLog(path)


def broken_by(config: Config, state: State, policy: int) -> list[str]:
    bounds = with_reductions(bounds_of(config.require), metrics := config.env.metrics)
    verdicts = evidence.broken(bounds, state.begun_by(policy), metrics)
    return [bound_text(each) + ON_EQUIPMENT for each in verdicts]


def note_broken_bounds(config: Config, state: State, folder: RunFolder) -> None:
    """Records in the saved policy the bounds that it broke on the equipment so far."""
    bounds = bounds_of(config.require)
    if not (bounds and state.begun_by(state.saved) and folder.policy.exists()):
        return
    policy = read_policy(folder.policy)
    ours = [f" {each.limit:g} on {each.metric}" for each in bounds]
    others = [
        text
        for text in policy.broken_bounds
        if not (text.endswith(ON_EQUIPMENT) and any(each in text for each in ours))
    ]
    if (broken := (*others, *broken_by(config, state, state.saved))) != policy.broken_bounds:
        save_policy(dataclasses.replace(policy, broken_bounds=broken), folder)


def cautions(config: Config, state: State) -> list[str]:
    return [
        f"Policy {number}{', THE SAVED ONE,' * (number == state.saved)} BROKE the bound {text}."
        for number in range(len(state.verdicts) + 1)
        for text in broken_by(config, state, number)
    ]


def summarise(config: Config, budget: RealBudget, reason: str) -> dict[str, Any]:
    state = budget.state
    first, saved = (evidence.returns_of(state.played(each)) for each in (0, state.saved))
    return {
        "version": VERSIONS["summary"],
        "solved": False,
        "stop_reason": reason,
        "threshold": None,
        "episodes": budget.log.begun,
        "steps": budget.log.steps,
        "eval_steps": 0,
        "seconds": round(state.seconds, 3),
        "best_return": statistics.fmean(saved) if saved else None,
        "best_episodes": len(saved),
        "cautions": cautions(config, state),
        **{"env": config.env.id, "algorithm": config.algorithm, "seed": config.seed},
        "real": {
            "policy": state.saved,
            "starting_return": statistics.fmean(first) if first else None,
            "starting_episodes": len(first),
            "verdicts": state.verdicts,
            "next_trial_needs": budget.next_trial_needs(),
        },
    }


def result_of(summary: dict[str, Any], folder: RunFolder) -> Result:
    if not folder.policy.exists():
        budget = summary["real"].get("next_trial_needs") or [
            f"stop.max_steps={2 * summary['steps']}"
        ]
        more = shell_command("--resume", folder.path, *budget)
        raise RunError(
            f"no policy proved better than your controller in {summary['steps']:,} steps, so none "
            f"is saved. Keep the controller, or carry on with: {more}"
        )
    return Result(summary, folder.path, read_policy(folder.policy))
