"""`ddpg-lightning report`."""

import argparse

from ddpg_lightning.cli.study_arguments import folder_path

HELP = "Turn runs or studies into one HTML page, with plots and tables."
EXAMPLE = "ddpg-lightning report studies/pendulum"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folders",
        nargs="+",
        type=folder_path,
        metavar="DIR",
        help="run folders, studies, or folders that hold them; the report is written in the first",
    )


def run(args: argparse.Namespace) -> int:
    from ddpg_lightning.cli.study_output import print_results, say
    from ddpg_lightning.studies.report.files import write_report
    from ddpg_lightning.studies.report.results import summarise
    from ddpg_lightning.studies.report.runs import find_runs

    tasks = summarise(find_runs(args.folders))
    page = write_report(tasks, args.folders[0])
    print_results(tasks)
    say(f"Wrote {page}, with report.md, report.csv and the plots beside it.")
    return 0
