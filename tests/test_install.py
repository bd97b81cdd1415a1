"""The Makefile and its scripts, with a stand-in for pip and an index on loopback."""

import http.server
import platform
import shutil
import socket
import subprocess
import sys
import sysconfig
import threading
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from scripts import install, supported
from tests.helpers import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
MAC = {"system": "Darwin", "machine": "arm64", "mac_ver": ("14.2.1",)}


def refusal(monkeypatch, version=(3, 12), maxsize=2**63 - 1, free_threaded=0, **facts):
    usual = {
        "system": "Linux",
        "machine": "x86_64",
        "libc_ver": ("glibc", "2.28"),
        "python_implementation": "CPython",
    }
    with monkeypatch.context() as patch:
        for name, value in (usual | facts).items():
            patch.setattr(platform, name, lambda value=value: value)
        patch.setattr(sys, "version_info", version)
        patch.setattr(sys, "maxsize", maxsize)
        patch.setattr(sysconfig, "get_config_var", {"Py_GIL_DISABLED": free_threaded}.get)
        return supported.refusal()


@pytest.mark.parametrize(
    "facts", [{}, {"machine": "aarch64"}, MAC, {"system": "Windows", "machine": "AMD64"}]
)
def test_a_platform_with_wheels_is_taken(monkeypatch, facts):
    assert refusal(monkeypatch, **facts) is None


@pytest.mark.parametrize(
    ("facts", "named"),
    [
        ({"version": (3, 15)}, "Python 3.15"),
        ({"python_implementation": "PyPy"}, "PyPy"),
        ({"free_threaded": 1}, "a free-threaded Python"),
        ({"maxsize": 2**31 - 1}, "a 32-bit Python"),
        ({"machine": "riscv64"}, "Linux on riscv64"),
        ({"libc_ver": ("", "")}, "Linux without glibc"),
        ({"libc_ver": ("glibc", "2.17")}, "glibc 2.17"),
        (MAC | {"machine": "x86_64"}, "macOS on x86_64"),
        (MAC | {"mac_ver": ("13.6",)}, "macOS 13.6"),
        ({"system": "Windows", "machine": "ARM64"}, "Windows on ARM64"),
    ],
)
def test_any_other_is_named(monkeypatch, facts, named):
    assert refusal(monkeypatch, **facts).startswith(f"ddpg-lightning does not run on {named}. ")


def test_make_and_pip_take_the_same_pythons(monkeypatch):
    by_make = [minor for minor in range(20) if not refusal(monkeypatch, (3, minor))]
    by_pip = [
        minor for minor in range(20) if f"3.{minor}" in SpecifierSet(PROJECT["requires-python"])
    ]
    assert by_make == by_pip == [11, 12, 13, 14]


@pytest.mark.parametrize(
    ("python", "system", "machine", "has_wheel"),
    [
        ("3.13", "linux", "x86_64", True),
        ("3.13", "darwin", "arm64", True),
        ("3.11", "win32", "AMD64", True),
        ("3.11", "linux", "aarch64", False),
        ("3.14", "linux", "x86_64", False),
        ("3.14", "darwin", "arm64", False),
    ],
)
def test_box2d_is_required_only_where_it_has_a_wheel(python, system, machine, has_wheel):
    facts = {"python_version": python, "sys_platform": system, "platform_machine": machine}

    def box2d_in(lines):
        wanted = [Requirement(line) for line in lines if line.lower().startswith("box2d")]
        return [each.name for each in wanted if each.marker.evaluate(facts)]

    found = box2d_in(PROJECT["dependencies"]), box2d_in(PROJECT["optional-dependencies"]["box2d"])
    assert found == ((["Box2D"], []) if has_wheel else ([], ["box2d-py"]))


def test_the_tested_versions_are_allowed():
    lines = (ROOT / "constraints.txt").read_text().lower().splitlines()
    pins = dict(line.split("==") for line in lines if "==" in line)
    for group in PROJECT["dependencies"], *PROJECT["optional-dependencies"].values():
        for each in map(Requirement, group):
            assert each.name.lower() not in pins or pins[each.name.lower()] in each.specifier


@pytest.fixture
def index(here, monkeypatch):
    """Serves the working folder."""
    Path("torch").mkdir()
    with http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(install, "CPU_INDEX", f"http://127.0.0.1:{server.server_port}")
        yield install.CPU_INDEX
        server.shutdown()


@pytest.fixture
def pip_calls(index, monkeypatch):
    """Installs, and gives what pip was asked. It fails a call with the argument `failing`."""

    def run(torch=None, gpu=False, has_box2d=True, failing=None):
        calls = []

        def pip(*arguments):
            calls.append(" ".join(arguments))
            return failing not in arguments

        Path("pins").write_text("torch==2.13.0\ntorchmetrics==1.9.0\n")
        with monkeypatch.context() as patch:
            patch.setattr(sys, "platform", "linux")
            patch.setattr(install, "pip", pip)
            patch.setattr(install, "installed_torch", lambda: torch)
            patch.setattr(install.importlib.util, "find_spec", lambda _: has_box2d)
            install.install("", "pins", gpu)
        return calls

    return run


USUAL = "install -c pins -e ."


@pytest.mark.parametrize("torch", [None, "2.12.0+cpu"])
def test_the_cpu_build_comes_first(pip_calls, index, torch):
    assert pip_calls(torch) == [f"install --no-deps --index-url {index} torch==2.13.0", USUAL]


@pytest.mark.parametrize("torch", ["2.13.0+cpu", "2.13.0", "2.12.0+cu128"])
def test_the_build_that_is_there_stays(pip_calls, torch):
    assert pip_calls(torch) == [USUAL]


def test_the_gpu_build_replaces_the_cpu_build(pip_calls):
    assert pip_calls("2.13.0+cpu", gpu=True) == [f"{USUAL} torch===2.13.0"]


def test_an_index_that_lacks_the_build_is_passed_over(pip_calls, capsys):
    assert pip_calls(failing="--index-url")[-1] == USUAL
    Path("torch").rmdir()
    assert pip_calls() == [USUAL]
    assert capsys.readouterr().out.count("pip takes its usual torch") == 2


def test_an_index_that_never_answers_is_passed_over(pip_calls, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setattr(install, "CPU_INDEX", f"http://127.0.0.1:{silent.getsockname()[1]}")
        monkeypatch.setattr(install, "PATIENCE_SECONDS", 0.1)
        assert pip_calls() == [USUAL]


def test_the_install_goes_on_without_box2d_but_not_without_the_rest(pip_calls, capsys):
    assert pip_calls(has_box2d=False, failing=".[box2d]")[-1].endswith("-e .[box2d]")
    assert "Box2D did not compile" in capsys.readouterr().out.splitlines()[-1]
    with pytest.raises(SystemExit, match="The install failed"):
        pip_calls(failing=".")


def test_a_venv_that_failed_halfway_is_made_again(here):
    shutil.copy(ROOT / "Makefile", ".")
    Path("scripts").symlink_to(ROOT / "scripts")
    broken = Path("python3.12")
    broken.write_text(
        '#!/bin/sh\n[ "$2" = venv ] || exit 0\n'
        'mkdir -p "$3/bin" && ln -s /bin/false "$3/bin/python"; exit 1\n'
    )
    broken.chmod(0o755)

    def make(python):
        command = "make", ".venv/bin/pip", f"PYTHON={python}"
        return subprocess.run(command, capture_output=True, text=True)

    for _ in range(2):
        done = make("./python3.12")
        assert (done.returncode, "apt install python3.12-venv" in done.stderr) == (2, True)
    assert make(sys.executable).returncode == 0
    assert subprocess.check_output([".venv/bin/python", "-m", "pip", "-V"]).startswith(b"pip ")
