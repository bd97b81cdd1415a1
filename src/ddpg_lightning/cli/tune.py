"""`ddpg-lightning tune`."""

import argparse
from pathlib import Path

from ddpg_lightning.cli.study_arguments import (
    add_study_arguments,
    positive_count,
    read_variants,
    start_workers,
)
from ddpg_lightning.errors import InputError, require_extra

HELP = "Search for hyperparameters with Optuna, and check the winner on fresh seeds."
EXAMPLE = (
    "ddpg-lightning tune --trials 30 --out studies/tuned "
    "env.id=Pendulum-v1 stop.threshold=-200 stop.max_episodes=40"
)
_FRESH_SEEDS = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_study_arguments(parser, each_is="a task", seeds="100-102")
    add = parser.add_argument
    add("--space", type=Path, metavar="FILE", help="the search space, in YAML (default: built in)")
    in_all = "total trials, including those of earlier commands (default: 30)"
    add("--trials", type=positive_count, default=30, metavar="N", help=in_all)
    fresh = f"seeds that check the winner (default: the {_FRESH_SEEDS} after the last of --seeds)"
    add("--fresh-seeds", metavar="SEEDS", help=fresh)
    add = parser.add_mutually_exclusive_group().add_argument
    add("--minimize", metavar="METRIC", help="minimise this metric of env.metrics")
    add("--maximize", metavar="METRIC", help="maximise this metric of env.metrics")


def run(args: argparse.Namespace) -> int:
    require_extra("optuna", "tune", "tune")
    from ddpg_lightning.cli.live_table import showing_progress
    from ddpg_lightning.cli.study_output import print_kept_values, print_results, say
    from ddpg_lightning.studies.report.files import write_report
    from ddpg_lightning.studies.report.results import summarise
    from ddpg_lightning.studies.report.runs import find_runs
    from ddpg_lightning.studies.settings import pairs_text
    from ddpg_lightning.studies.study_folder import locked_study, register
    from ddpg_lightning.studies.tune.database import Database
    from ddpg_lightning.studies.tune.scoring import objective_of
    from ddpg_lightning.studies.tune.search import Search, start_folders, variants_of
    from ddpg_lightning.studies.tune.space import DEFAULT_SPACE, read_space
    from ddpg_lightning.studies.tune.winner import BestConfigs, verdict

    seeds, fresh_seeds = _seeds(args)
    tasks = read_variants(args, len(seeds), lambda planned: start_folders(args.out, planned))
    space = read_space(args.space or DEFAULT_SPACE, [task.config for task in tasks])
    objective = objective_of(args.minimize, args.maximize, tasks)
    starts = variants_of(tasks, "start", {})
    with locked_study(args.out):
        database = Database(args.out, tasks, space, seeds, objective)
        print_kept_values(tasks)
        best = BestConfigs(args.out, starts, database.study)
        with showing_progress(start_workers(args, tasks)) as progress:
            search = Search(args.out, database, tasks, space, seeds, progress, say)
            number, values = search.run(args.trials)
            winners = variants_of(tasks, f"trial-{number}", values)
            if [winner.config for winner in winners] == [task.config for task in tasks]:
                say(f"Trial {number} wins with the starting config's own values: nothing gained.")
                for index in range(len(tasks)):
                    say(best.recommendation(index))
                return 0
            say(f"Trial {number} wins. Running it beside the starting config on fresh seeds.")
            best.withdraw(number)
            jobs = register(args.out, [*starts, *winners], fresh_seeds)
            progress.run_all(jobs)
        runs = {each.folder: find_runs([args.out / each.folder]) for each in [*starts, *winners]}
        findings = [f"The winner, trial-{number}: {pairs_text(values)}"]
        for index, (start, winner) in enumerate(zip(starts, winners, strict=True)):
            is_confirmed, finding = verdict(runs[start.folder], runs[winner.folder], objective)
            if is_confirmed:
                best.confirm(index, number, values)
            name = ", ".join(filter(None, [start.task, start.config_name]))
            findings += [f"{name}: {finding}", best.recommendation(index)]
        results = summarise([run for of_variant in runs.values() for run in of_variant])
        print_results(results)
        for line in findings:
            say(line)
        say(f"The curves are in {write_report(results, args.out)}.")
    return 0 if all(job.finished for job in jobs) else 1


def _seeds(args: argparse.Namespace) -> tuple[list[int], list[int]]:
    from ddpg_lightning.config.grid import parse_seeds

    seeds = parse_seeds(args.seeds)
    following = f"{seeds[-1] + 1}-{seeds[-1] + _FRESH_SEEDS}"
    fresh = parse_seeds(args.fresh_seeds or following, "--fresh-seeds")
    if shared := set(seeds) & set(fresh):
        raise InputError(f"Seed {min(shared)} is in both --seeds and --fresh-seeds, so not fresh.")
    return seeds, fresh
