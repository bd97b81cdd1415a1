"""Builds the wheel, installs it in a new environment, and runs a short job from another folder.

That environment borrows this one's dependencies, which spares a second copy of torch.
"""

import json
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)

    def run(*command: str | Path) -> str:
        return subprocess.check_output(command, cwd=folder, text=True).strip()

    # From a copy, since files left by an earlier build could hide a missing one.
    leftovers = shutil.ignore_patterns("*.egg-info", "__pycache__")
    shutil.copytree(ROOT / "src", folder / "source/src", ignore=leftovers)
    for file in "pyproject.toml", "README.md", "LICENSE":
        shutil.copy(ROOT / file, folder / "source")
    pip = sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"
    run(*pip, "wheel", "--no-deps", "./source")
    venv.create(folder / "venv")
    python, command = folder / "venv/bin/python", folder / "venv/bin/ddpg-lightning"
    run(*pip, "--python", python, "install", "--no-deps", *folder.glob("*.whl"))
    (packages,) = folder.glob("venv/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    home = Path(run(python, "-c", "import ddpg_lightning; print(ddpg_lightning.__path__[0])"))
    assert home.resolve().is_relative_to(packages.resolve()), home
    assert (home / "py.typed").exists()
    print(run(command, "train", "env.id=Pendulum-v1", "stop.threshold=-200", "run_dir=run"))
    assert json.loads(run(command, "evaluate", "run", "--json"))["mean"] > -250
    print(run(command, "export", "run", "pendulum.c"))
    print(run(command, "report", "run"))
