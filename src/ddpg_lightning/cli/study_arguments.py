"""The arguments that `sweep` and `tune` share, and the variants and workers that they ask for."""

import argparse
import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ddpg_lightning.errors import InputError, Interrupted, require_extra

if TYPE_CHECKING:
    from ddpg_lightning.studies.progress import Progress
    from ddpg_lightning.studies.variants import Variant
    from ddpg_lightning.studies.workers.jobs import Workers


def add_study_arguments(parser: argparse.ArgumentParser, each_is: str, seeds: str) -> None:
    add = parser.add_argument
    add("overrides", nargs="*", metavar="key=value", help="set in every run")
    add(
        "--config",
        action="append",
        nargs="+",
        default=[],
        metavar="FILE",
        help=f"config files; each is {each_is}",
    )
    add(
        "--grid",
        action="append",
        nargs="+",
        default=[],
        metavar="key=a,b",
        help=f"values to cross with the configs; each combination is {each_is}",
    )
    add("--seeds", default=seeds, help=f"such as 0-9 or 0,3,5-7 (default: {seeds})")
    add("--out", required=True, type=folder_path, metavar="DIR", help="the study's folder")
    add(
        "--workers",
        type=positive_count,
        metavar="N",
        help="runs at once (default: one for each core, here or in the cluster)",
    )
    add("--ray", metavar="ADDRESS", help="run on the Ray cluster at HOST:PORT, or auto")


def folder_path(text: str) -> Path:
    if not text:
        raise argparse.ArgumentTypeError("needs a folder's name")
    return Path(text).expanduser()


def positive_count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"needs a whole number of 1 or more, not {text!r}")
    return int(text)


def read_variants(args: argparse.Namespace, seed_count: int) -> list["Variant"]:
    from ddpg_lightning.studies.grid import MOST_RUNS, grid_points, split_values
    from ddpg_lightning.studies.preflight import check_configs
    from ddpg_lightning.studies.variants import plan_variants

    # Both flags take many words, so a key=value that follows one arrives among them.
    files, axes, overrides = [], [], list(args.overrides)
    for first, *rest in args.config:
        overrides += (strays := [w for w in rest if "=" in w and not Path(w).is_file()])
        files += [Path(word) for word in (first, *rest) if word not in strays]
    for first, *rest in args.grid:
        overrides += (strays := [w for w in rest if len(split_values(w)) == 1])
        axes += [first, *(word for word in rest if word not in strays)]
    points = grid_points(axes)
    if max(len(files), 1) * len(points) * seed_count > MOST_RUNS:
        raise InputError(f"That is more than {MOST_RUNS:,} runs. Split the study.")
    variants = plan_variants(files, points, overrides)
    check_configs([variant.config for variant in variants])
    if args.ray is not None:
        require_extra("ray", "ray", "--ray")
        from ddpg_lightning.studies.workers.ray_cluster import check_address

        check_address(args.ray)
    return variants


@contextlib.contextmanager
def working(args: argparse.Namespace, variants: Sequence["Variant"]) -> Iterator["Progress"]:
    """Workers under a live table. Leaving the block ends them all, and lists what failed."""
    from ddpg_lightning.cli.live_table import LiveTable
    from ddpg_lightning.cli.study_output import print_failures, say
    from ddpg_lightning.studies.progress import Progress

    table = LiveTable()
    progress = Progress(_workers(args, variants), table.update)
    try:
        with contextlib.closing(progress.workers):
            try:
                with table:
                    yield progress
            except Interrupted:
                say("Stopping: the runs under way are saving. Ctrl-C again ends them at once.")
                raise
    except Interrupted as stop:
        raise Interrupted(stop.signal_number, "Stopped. The same command carries on.") from None
    finally:
        print_failures(progress.failures)


def _workers(args: argparse.Namespace, variants: Sequence["Variant"]) -> "Workers":
    configs = [variant.config for variant in variants]
    threads = max(config["threads"] for config in configs)
    if args.ray is None:
        from ddpg_lightning.studies.workers.local import LocalWorkers, default_worker_count

        return LocalWorkers(args.workers or default_worker_count(threads))

    from ddpg_lightning.studies.own_modules import locate_modules, runtime_env
    from ddpg_lightning.studies.workers.ray_cluster import RayWorkers

    needs = {"CPU": threads}
    if any(config["accelerator"] in ("gpu", "cuda") for config in configs):
        needs["GPU"] = 1
    return RayWorkers(args.ray, args.workers, needs, runtime_env(locate_modules(configs), args.out))
