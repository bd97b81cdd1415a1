"""The arguments that `sweep` and `tune` share, and the variants and workers that they ask for."""

import argparse
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ddpg_lightning.config.grid import MOST_RUNS, grid_points, split_values
from ddpg_lightning.errors import InputError, require_extra
from ddpg_lightning.studies.carrying_on import with_stored_values
from ddpg_lightning.studies.own_modules import locate_modules, runtime_env
from ddpg_lightning.studies.preflight import check_configs
from ddpg_lightning.studies.variants import Variant, plan_variants, refuse_duplicates
from ddpg_lightning.studies.workers import local
from ddpg_lightning.studies.workers.jobs import Workers
from ddpg_lightning.studies.workers.resources import default_worker_count, visible_gpus


def add_study_arguments(parser: argparse.ArgumentParser, each_is: str, seeds: str) -> None:
    add = parser.add_argument
    add("overrides", nargs="*", metavar="key=value", help="config keys to set in every run")
    many: dict[str, Any] = {"action": "append", "nargs": "+", "default": []}
    add("--config", **many, metavar="FILE", help=f"config files; each is {each_is}")
    crossed = f"values to cross with the configs; each combination is {each_is}"
    add("--grid", **many, metavar="key=a,b", help=crossed)
    add("--seeds", default=seeds, help=f"such as 0-9 or 0,3,5-7 (default: {seeds})")
    add("--out", required=True, type=folder_path, metavar="DIR", help="the study's folder")
    add(
        "--workers",
        type=positive_count,
        metavar="N",
        help="parallel runs (default: all that fit)",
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


def read_variants(
    args: argparse.Namespace, seed_count: int, folders_of: Callable[[list[Variant]], list[Path]]
) -> list[Variant]:
    """Checks all that can be checked before a file is written."""
    if not hasattr(os, "killpg"):
        raise InputError(
            "sweep and tune need POSIX process groups, which Windows lacks. Run them in WSL "
            "(`wsl --install`), or train each seed with train.py and compare them with `report`."
        )
    # Both flags take many words, so a key=value that follows one arrives among them.
    files, axes, overrides = [], [], list(args.overrides)
    for first, *rest in args.config:
        overrides += (pairs := [w for w in rest if "=" in w and not Path(w).is_file()])
        files += [Path(word) for word in (first, *rest) if word not in pairs]
    for first, *rest in args.grid:
        overrides += (pairs := [w for w in rest if len(split_values(w)) == 1])
        axes += [first, *(word for word in rest if word not in pairs)]
    points = grid_points(axes)
    if max(len(files), 1) * len(points) * seed_count > MOST_RUNS:
        raise InputError(f"That is more than {MOST_RUNS:,} runs. Split the study.")
    variants = plan_variants(files, points, overrides)
    variants = with_stored_values(variants, [args.out / path for path in folders_of(variants)])
    refuse_duplicates(variants)
    check_configs([variant.config for variant in variants])
    if args.ray is not None:
        require_extra("ray", "ray", "--ray")
        from ddpg_lightning.studies.workers.ray_cluster import check_address

        check_address(args.ray)
    return variants


def start_workers(args: argparse.Namespace, variants: Sequence[Variant]) -> Workers:
    configs = [variant.config for variant in variants]
    threads = max(config["threads"] or 1 for config in configs)
    accelerators = {config["accelerator"] for config in configs}
    if args.ray is None:
        gpus = visible_gpus() if accelerators & {"gpu", "cuda", "auto"} else []
        cores = max(threads, *(config["env"].get("workers", 0) for config in configs))
        return local.LocalWorkers(args.workers or default_worker_count(cores), gpus)

    from ddpg_lightning.studies.workers.ray_cluster import RayWorkers

    needs = {"CPU": threads} | ({"GPU": 1} if accelerators & {"gpu", "cuda"} else {})
    return RayWorkers(args.ray, args.workers, needs, runtime_env(locate_modules(configs), args.out))
