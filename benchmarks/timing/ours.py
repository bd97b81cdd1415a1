"""Our trainer, run whole through `train`: Lightning, the callbacks and the run folder included."""

import csv
import time
from unittest import mock

from timing.inner_loop import products_seconds
from timing.stopwatch import timed_parts
from timing.stored_replay import memory_as_it_fills
from timing.work import UNEVALUATED
from timing.worker import scratch_folder, serve

from ddpg_lightning import TimedCheckpoint, load_config, train
from ddpg_lightning.engine.kernels import bf16


def steps_per_second(overrides: list[str], seconds: float) -> float:
    """Over the whole episodes that follow the warm-up, each with its updates."""
    with scratch_folder() as folder:
        config = load_config(None, [*overrides, f"run_dir={folder}"])
        config.stop.max_minutes = seconds / 60
        summary = train(config, progress=False).summary
        with (folder / "episodes.csv").open() as file:
            ends = [(int(row["steps"]), float(row["seconds"])) for row in csv.DictReader(file)]
    ends = [(steps, at) for steps, at in ends if steps >= config.warmup_steps]
    if len(ends) < 2:
        return steps_per_second(overrides, 2 * seconds)
    if summary["updates"] != (summary["steps"] - config.warmup_steps) * config.effort**0.5:
        raise RuntimeError(f"{summary['updates']} updates were made in {summary['steps']} steps.")
    (first_steps, first_seconds), (last_steps, last_seconds) = ends[0], ends[-1]
    return (last_steps - first_steps) / (last_seconds - first_seconds)


def precisions() -> list[str]:
    """Those that differ on this processor."""
    return ["float32", "auto"] if bf16.IS_QUICKER else ["float32"]


def seconds_per_episode(episodes: int) -> float:
    """Of `robust`, where each has one step and earns one update."""
    overrides = "env.id=Pendulum-v1", "env.max_episode_steps=1", "updates.per_episode=0"
    with scratch_folder() as folder:
        budget = f"stop.max_episodes={episodes}", f"run_dir={folder}"
        train(load_config(None, [*overrides, *UNEVALUATED, *budget]), progress=False)
        with (folder / "episodes.csv").open() as file:
            ends = [float(row["seconds"]) for row in csv.DictReader(file)][episodes // 2 :]
    return (ends[-1] - ends[0]) / (len(ends) - 1)


def seconds_by_part(overrides: list[str], seconds: float) -> dict[str, float]:
    """For one step and its update."""
    with timed_parts() as stopwatch:
        steps_per_second(overrides, seconds)
    return stopwatch.per_step()


def checkpoint_seconds(overrides: list[str], episodes: int) -> list[float]:
    """Of each save, in a run that saves after every episode."""
    durations, save = [], TimedCheckpoint.save

    def timed_save(*arguments) -> None:
        start = time.perf_counter()
        save(*arguments)
        durations.append(time.perf_counter() - start)

    with scratch_folder() as folder, mock.patch.object(TimedCheckpoint, "save", timed_save):
        often = "checkpoint.every_seconds=0", f"stop.max_episodes={episodes}"
        train(load_config(None, [*overrides, *often, f"run_dir={folder}"]), progress=False)
    return durations


if __name__ == "__main__":
    serve(
        steps_per_second,
        precisions,
        seconds_per_episode,
        seconds_by_part,
        checkpoint_seconds,
        memory_as_it_fills,
        products_seconds,
    )
