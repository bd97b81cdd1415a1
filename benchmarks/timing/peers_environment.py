"""The Python environment of Stable-Baselines3 and SBX, which are no dependency of ours."""

import os
import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).resolve().parents[2] / ".venv-peers"
REQUIREMENTS = Path(__file__).with_name("peers-requirements.txt")


def peers_python() -> Path:
    """Its interpreter. It is built on first use, and again when the requirements change."""
    python = FOLDER / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    installed, wanted = FOLDER / "installed-requirements.txt", REQUIREMENTS.read_text()
    if not (python.exists() and installed.exists() and installed.read_text() == wanted):
        print(f"Installing the peers in {FOLDER}", file=sys.stderr)
        torch = next(line for line in wanted.splitlines() if line.startswith("torch=="))
        install = python, "-m", "pip", "install", "--quiet"
        for command in [
            (sys.executable, "-m", "venv", FOLDER),
            (*install, torch),
            (*install, "-r", REQUIREMENTS),
        ]:
            if subprocess.run(command, stdout=sys.stderr).returncode:
                raise SystemExit("The peers could not be installed; the error is above.")
        installed.write_text(wanted)
    return python
