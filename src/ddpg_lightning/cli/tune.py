"""`ddpg-lightning tune`."""

import argparse
import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ddpg_lightning.cli.study_arguments import (
    add_study_arguments,
    positive_count,
    read_variants,
    working,
)
from ddpg_lightning.errors import InputError, require_extra

if TYPE_CHECKING:
    from ddpg_lightning.studies.tune.scoring import Aim
    from ddpg_lightning.studies.variants import Variant

HELP = "Search for better values with Optuna, and check the winner on fresh seeds."
EXAMPLE = (
    "ddpg-lightning tune --trials 30 --out studies/tuned "
    "env.id=Pendulum-v1 stop.threshold=-200 stop.max_episodes=40"
)
_FRESH_SEEDS = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_study_arguments(parser, each_is="a task", seeds="100-102")
    add = parser.add_argument
    add("--space", type=Path, metavar="FILE", help="the search space, in YAML (default: built in)")
    add(
        "--trials",
        type=positive_count,
        default=30,
        metavar="N",
        help="trials in all, those of earlier commands included (default: 30)",
    )
    add(
        "--fresh-seeds",
        metavar="SEEDS",
        help=f"seeds that check the winner (default: the {_FRESH_SEEDS} after the last of --seeds)",
    )
    aims = parser.add_mutually_exclusive_group()
    aims.add_argument("--minimize", metavar="METRIC", help="aim at one of env.metrics: less of it")
    aims.add_argument("--maximize", metavar="METRIC", help="or more of it")


def run(args: argparse.Namespace) -> int:
    require_extra("optuna", "tune", "tune")
    from ddpg_lightning.cli.study_output import command, say
    from ddpg_lightning.studies.study_folder import claim, enrol
    from ddpg_lightning.studies.tune.space import DEFAULT_SPACE, read_space

    seeds, fresh_seeds = _seeds(args)
    tasks = read_variants(args, len(seeds))
    space = read_space(args.space or DEFAULT_SPACE, [task.config for task in tasks])
    aim = _aim(args, tasks)

    from ddpg_lightning.studies.tune.database import Database
    from ddpg_lightning.studies.tune.search import Search, variants_of
    from ddpg_lightning.studies.tune.winner import write_configs

    with claim(args.out):
        database = Database(args.out, tasks, space, seeds, aim)
        with working(args, tasks) as progress:
            search = Search(args.out, database, tasks, space, seeds, progress, say)
            number, values = search.run(args.trials)
            name = f"trial-{number}"
            winners = variants_of(tasks, name, values)
            files = write_configs(args.out, winners)
            if [winner.config for winner in winners] == [task.config for task in tasks]:
                say(f"Trial {number} wins with the starting config's own values: nothing gained.")
                say(f"Wrote {', '.join(map(str, files))}.")
                return 0
            say(f"Trial {number} wins. Running it beside the starting config on fresh seeds.")
            starts = variants_of(tasks, "start", {})
            jobs = enrol(args.out, [*starts, *winners], fresh_seeds)
            progress.run_all(jobs)
    _report(args.out, list(zip(starts, winners, strict=True)), name, values, aim)
    say(f"Wrote {', '.join(map(str, files))}.")
    say(f"To train with it: {command('python', 'train.py', '--config', files[0])}")
    return 0 if all(job.finished for job in jobs) else 1


def _aim(args: argparse.Namespace, tasks: list["Variant"]) -> "Aim | None":
    from ddpg_lightning.studies.tune.scoring import Aim

    if (metric := args.maximize if args.minimize is None else args.minimize) is None:
        return None
    for task in tasks:
        if metric not in (metrics := task.config["env"]["metrics"]):
            hint = f"It has {', '.join(metrics)}." if metrics else f"Add env.metrics.{metric}=sum."
            raise InputError(f"'{metric}' is not in the env.metrics of {task.task}. {hint}")
    return Aim(metric, 1 if args.minimize is None else -1)


def _seeds(args: argparse.Namespace) -> tuple[list[int], list[int]]:
    from ddpg_lightning.studies.grid import parse_seeds

    seeds = parse_seeds(args.seeds)
    following = f"{seeds[-1] + 1}-{seeds[-1] + _FRESH_SEEDS}"
    fresh = parse_seeds(args.fresh_seeds or following, "--fresh-seeds")
    if shared := set(seeds) & set(fresh):
        raise InputError(
            f"Seed {min(shared)} is in both --seeds and --fresh-seeds: it is not fresh."
        )
    return seeds, fresh


def _report(
    folder: Path,
    pairs: list[tuple["Variant", "Variant"]],
    winner: str,
    values: dict[str, Any],
    aim: "Aim | None",
) -> None:
    """Each pair is a task's starting config and its winner."""
    from ddpg_lightning.cli.study_output import print_results, say
    from ddpg_lightning.studies.report.files import write_report
    from ddpg_lightning.studies.report.results import summarise
    from ddpg_lightning.studies.report.runs import find_runs
    from ddpg_lightning.studies.settings import value_text
    from ddpg_lightning.studies.tune.winner import verdict

    runs = [find_runs([folder / variant.folder for variant in pair]) for pair in pairs]
    results = summarise([run for of_pair in runs for run in of_pair])
    page = write_report(results, folder)
    print_results(results)
    say(f"The winner, {winner}:")
    for key, value in values.items():
        say(f"  {key}={value_text(value)}")
    for (start, _), of_pair in zip(pairs, runs, strict=True):
        (task,) = summarise(of_pair)
        name = ", ".join(filter(None, [task.name, start.config_name]))
        say(verdict(dataclasses.replace(task, name=name), winner, aim))
    say(f"The curves are in {page}.")
