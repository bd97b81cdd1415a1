"""`ddpg-lightning sweep`."""

import argparse

from ddpg_lightning.cli.live_table import showing_progress
from ddpg_lightning.cli.study_arguments import add_study_arguments, read_variants, start_workers
from ddpg_lightning.cli.study_output import print_kept_values, say
from ddpg_lightning.config.grid import parse_seeds
from ddpg_lightning.studies.study_folder import locked_study, register
from ddpg_lightning.text import count_of, shell_command

HELP = "Train several configs, or a grid of values, on many seeds."
EXAMPLE = (
    "ddpg-lightning sweep --grid algorithm=td3,robust --seeds 0-4 --out studies/pendulum "
    "env.id=Pendulum-v1 stop.threshold=-200 stop.max_episodes=100"
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_study_arguments(parser, each_is="a variant", seeds="0-4")


def run(args: argparse.Namespace) -> int:
    seeds = parse_seeds(args.seeds)
    variants = read_variants(args, len(seeds), lambda planned: [v.folder for v in planned])
    with locked_study(args.out):
        jobs = register(args.out, variants, seeds)
        finished = sum(job.finished for job in jobs)
        say(
            f"{count_of(len(jobs), 'run')} in {args.out}: {count_of(len(variants), 'variant')} × "
            f"{count_of(len(seeds), 'seed')}, {finished:,} already finished."
        )
        print_kept_values(variants)
        with showing_progress(start_workers(args, variants)) as progress:
            progress.run_all(jobs)
    if progress.failures:
        say("The same command tries the failed runs again.")
    say(f"For the results: {shell_command('ddpg-lightning', 'report', args.out)}")
    return 1 if progress.failures else 0
