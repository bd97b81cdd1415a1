"""Runs the commands and the Python of each page of the docs, in order, on small budgets."""

import re
import shlex
import subprocess
import sys
import types
from pathlib import Path

import pytest

from ddpg_lightning.callbacks.budget_stop import BudgetStop
from ddpg_lightning.cli.main import COMMANDS
from ddpg_lightning.config import loading
from ddpg_lightning.config.draws import overlaid
from ddpg_lightning.experience.schedule import UpdateSchedule
from ddpg_lightning.studies.workers import local
from tests.helpers import ROOT
from tests.plant.conftest import shorten_fits
from tests.studies.conftest import WorkersInProcess
from tests.test_docs import PAGES

SCRIPTS = {"train.py": "train", "evaluate.py": "evaluate"}
# These install, serve, need a cluster or run for long. `make` is what CI itself runs.
NOT_RUN = re.compile(
    r"(python3 -m venv|pip|make|tensorboard|ray) |python (benchmarks|-m pytest)|.* --ray "
)
QUICK = {"backend": "torch", "evaluation": {"episodes": 1}}
FEW = {
    "audit": ["--steps=1000"],
    "evaluate": ["--episodes=1"],
    "sweep": ["--seeds=0", "--workers=1", "stop.max_steps=1"],
    "tune": ["--seeds=0", "--fresh-seeds=1", "--trials=1", "--workers=1", "stop.max_steps=1"],
}


@pytest.fixture
def clone(here, monkeypatch):
    for name in "configs", "examples", "policies":
        Path(name).symlink_to(ROOT / name)
    monkeypatch.setattr(local, "LocalWorkers", WorkersInProcess)
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setattr(
        BudgetStop, "shares_used", lambda it: {"max_episodes": it.dataset.episodes / 2}
    )
    # Under a page's own keys. So few updates are quicker with no recording.
    defaults = loading.defaults_for_logs
    monkeypatch.setattr(loading, "defaults_for_logs", lambda it: overlaid(defaults(it), QUICK))
    monkeypatch.setattr(UpdateSchedule, "updates_earned", lambda _, steps: 2 * (steps > 0))
    shorten_fits(monkeypatch, episodes=2)


def blocks(page):
    return re.findall(r"^```(sh|python|c)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def run_line(command, line):
    program, name, *arguments = shlex.split(line, comments=True)
    assert program == "ddpg-lightning" or (program == "python" and name in SCRIPTS), line
    name, output = SCRIPTS.get(name, name), None
    if ">" in arguments:
        *arguments, _, output = arguments
    code, out, err = command(name, *arguments, *FEW.get(name, []))
    assert code in ((0, 3) if name == "audit" else (0,)), f"{line}\n{err}"
    if output:
        Path(output).write_text(out)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name
)
def test_a_page_works(clone, command, monkeypatch, page):
    notebook = types.ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", notebook)
    for language, code in blocks(page):
        if language == "python":
            exec(code, vars(notebook))
        elif language == "c":
            Path("snippet.c").write_text(code)
            subprocess.run(["cc", "-Wall", "-Werror", "-fsyntax-only", "snippet.c"], check=True)
        else:
            for line in code.replace("\\\n", " ").splitlines():
                if not NOT_RUN.match(line):
                    run_line(command, line)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_command_stands_outside_a_block_that_is_run(page):
    assert not re.search(r"^    (ddpg-lightning|python) ", page.read_text(), re.MULTILINE)


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example_and_the_manual_has_each_flag(command, capsys, name):
    with pytest.raises(SystemExit):
        command(name, "--help")
    text = capsys.readouterr().out
    assert f"example:\n  ddpg-lightning {name} " in text
    manual = set(re.findall(r"--[\w-]+", (ROOT / "docs/commands.md").read_text()))
    assert set(re.findall(r"^  (--[\w-]+)", text, re.MULTILINE)) <= manual


@pytest.mark.parametrize(
    ("page", "file"),
    [
        ("own-simulator", "tank.py"),
        ("own-simulator", "tank.yaml"),
        ("tutorial", "heat_pump.yaml"),
        ("from-logs", "plants/heaters.yaml"),
        ("control", "plants/reactor.yaml"),
        ("control", "plants/motor.yaml"),
        ("guards", "plants/insulin.yaml"),
    ],
)
def test_a_page_shows_its_example_as_it_is(page, file):
    assert (ROOT / f"examples/{file}").read_text() in (ROOT / f"docs/{page}.md").read_text()
