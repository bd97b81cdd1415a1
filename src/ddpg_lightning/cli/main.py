"""The command line: picks a command, and turns what it raises into a message and an exit code."""

import argparse
import importlib
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from typing import Any, NoReturn

from ddpg_lightning.cli.closed_pipes import surviving_closed_pipes
from ddpg_lightning.errors import InputError, Interrupted, RunError, UserCodeError
from ddpg_lightning.text import did_you_mean, nearest

COMMANDS = ("train", "evaluate", "audit", "export", "advise", "sweep", "tune", "report")
PROGRAM = "ddpg-lightning"


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


@surviving_closed_pipes()
def main(argv: Sequence[str] | None = None, command: str | None = None) -> int:
    """Runs a command, and returns its exit code. train.py and evaluate.py set `command`."""
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    handlers = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        return dispatch(list(sys.argv[1:] if argv is None else argv), command)
    except InputError as error:
        return report(error, 2)
    except (RunError, OSError) as error:
        if isinstance(error, UserCodeError) and error.__cause__:
            traceback.print_exception(error.__cause__)
        return report(error, 1)
    except Interrupted as error:
        return report(error, 128 + error.signal_number, prefix="")
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def dispatch(arguments: list[str], command: str | None) -> int:
    program = f"python {command}.py"
    if command is None:
        if not arguments or arguments[0] in ("-h", "--help"):
            print(overview())
            return 0 if arguments else 2
        command, *arguments = arguments
        if command == "--version":
            from importlib.metadata import version

            print(PROGRAM, version(PROGRAM))
            return 0
        if command not in COMMANDS:
            hint = did_you_mean(nearest(command, COMMANDS)) or f" See {PROGRAM} --help."
            raise InputError(f"no command '{command}'.{hint}")
        program = f"{PROGRAM} {command}"
    module = command_module(command)
    parser = Parser(
        prog=program,
        description=module.HELP,
        epilog=f"example:\n  {module.EXAMPLE.replace(f'{PROGRAM} {command}', program)}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    module.add_arguments(parser)
    code: int = module.run(parser.parse_intermixed_args(arguments))
    return code


def command_module(command: str) -> Any:
    return importlib.import_module(f"ddpg_lightning.cli.{command}")


def overview() -> str:
    lines = [f"  {command:<10}{command_module(command).HELP}" for command in COMMANDS]
    example = command_module("train").EXAMPLE
    return "\n".join(
        [f"usage: {PROGRAM} COMMAND [--help]", "", *lines, "", f"example:\n  {example}"]
    )


def stop(number: int, frame: Any) -> NoReturn:
    raise Interrupted(number)


def report(error: BaseException, code: int, prefix: str = "error: ") -> int:
    print(f"{prefix}{error}", *getattr(error, "__notes__", []), sep="\n", file=sys.stderr)
    return code
