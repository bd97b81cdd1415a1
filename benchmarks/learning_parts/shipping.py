"""Copies each task's best policy of the suite to policies/, and scores it anew."""

import shutil
import statistics
from collections.abc import Sequence
from pathlib import Path

from learning_parts.runs import Row, write_rows
from learning_parts.tasks import RESULTS, ROOT, TASKS

from ddpg_lightning.policy.saved import saved_entrant
from ddpg_lightning.policy.video import film, prepare_filming
from ddpg_lightning.run_folder import RunFolder

# Not those that chose it.
SCORING_SEEDS = range(1000, 1100)


def ship_policies(runs: Sequence[Path], rows: Sequence[Row]) -> None:
    shipped = []
    for env, task in TASKS.items():
        candidates = [pair for pair in zip(rows, runs, strict=True) if pair[0]["env"] == env]
        row, run = max(candidates, key=lambda pair: pair[0]["further_mean"])
        file = ROOT / f"policies/{task.config}.safetensors"
        shutil.copy(RunFolder(run).policy, file)
        mean = statistics.fmean(saved_entrant(file)[0].play(SCORING_SEEDS).returns)
        shipped.append({"config": task.config, "seed": row["seed"], "mean": round(mean, 1)})
    write_rows(RESULTS / "policies.csv", shipped)
    prepare_filming("gif")
    lander, _ = saved_entrant(ROOT / "policies/lunar.safetensors")
    film(lander, [5], ROOT / "docs/images/landing.gif")
