"""`audit`: the evidence for one policy, as a page and as JSON."""

import argparse
import contextlib
import json
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from ddpg_lightning.cli.output_files import check_output
from ddpg_lightning.errors import InputError
from ddpg_lightning.storage.atomic import write_atomically
from ddpg_lightning.storage.outputs import own_outputs
from ddpg_lightning.text import duration, one_line

HELP = "Test a policy's bounds, robustness and worst case, and write an HTML report."
EXAMPLE = "ddpg-lightning audit runs/my-run --steps 200000 env.workers=4"
STEPS, BROKEN, LINE_SECONDS = 500_000, 3, 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", type=Path, metavar="RUN_DIR_OR_FILE", help="a run folder, policy or checkpoint")
    add(
        "overrides",
        nargs="*",
        metavar="key=value",
        help="env.*, require or baseline keys",
    )
    budget = f"the budget in simulator steps (default: {STEPS:,})"
    add("--steps", type=int, default=STEPS, metavar="N", help=budget)
    add("--baseline", metavar="X", help="compare with module:callable, another run, or random")


def run(args: argparse.Namespace) -> int:
    from ddpg_lightning.audit.evidence import audit
    from ddpg_lightning.audit.page import page_of
    from ddpg_lightning.audit.summary import headline, summary

    if args.steps < 1:
        raise InputError(f"--steps must be at least 1; got {args.steps}")
    if not (source := args.source.expanduser()).exists():
        raise InputError(f"{source} is not a run folder or policy file")
    page, data = (
        source / f"audit.{kind}" if source.is_dir() else source.with_suffix(f".audit.{kind}")
        for kind in ("html", "json")
    )
    with own_outputs(page, data, remedy="Audit a copy of the run"):
        check_output(page, "audit", ["html"])
        # Whatever the environment prints goes to stderr.
        with contextlib.redirect_stdout(sys.stderr), progress(args.steps) as report:
            evidence = audit(source, args.overrides, args.steps, report, args.baseline)
        write_atomically(data, json.dumps(evidence, allow_nan=False).encode() + b"\n")
        write_atomically(page, page_of(evidence).encode(errors="replace"))
    lines = [headline(evidence), *summary(evidence)]
    lines += [f"  {each['severity']}: {each['text']}" for each in evidence["findings"]]
    lines += [f"  cut short: {each}" for each in evidence["untested"]["for_lack_of_steps"]]
    print(*map(one_line, lines), f"Wrote {page} and {data}", sep="\n")
    if evidence["broken_bounds"] or evidence["unchecked_bounds"]:
        return BROKEN
    return int(len(evidence["usual"]["agent"]["failed"]) > evidence["env"]["max_failures"])


@contextlib.contextmanager
def progress(steps: int) -> Iterator[Callable[[str, int], None]]:
    """Yields a progress reporter: one live line on a terminal, and occasional lines elsewhere."""
    from rich.console import Console
    from rich.live import Live

    started, last, console = time.monotonic(), ("", 0.0), Console(stderr=True)

    def report(stage: str, spent: int) -> None:
        nonlocal last
        seconds = time.monotonic() - started
        line = f"Auditing: {stage} | {spent:,} of at most {steps:,} steps"
        line += f" | at most {duration(seconds * (steps / spent - 1))} left" if spent else ""
        if console.is_terminal:
            live.update(line)
        elif stage != last[0] or seconds >= last[1] + LINE_SECONDS:
            print(line, file=sys.stderr, flush=True)
            last = stage, seconds

    with Live(console=console, transient=True) as live:
        yield report
