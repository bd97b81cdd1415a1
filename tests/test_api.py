import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest

from ddpg_lightning import InputError, load_config, resume, train
from tests.helpers import BRIEF, IDLE, rows, small
from tests.toys import Reach

SETTINGS = [each for each in small(BRIEF) if not each.startswith("env.id")]


def test_every_way_of_calling_gives_the_same_run(here, small_config):
    mapping = {"network": {"hidden": (32, 32)}, "replay.batch_size": np.int64(64)}
    results = [
        train("small.yaml", [BRIEF]),
        train(small(BRIEF), progress=False),
        train(load_config(Path("small.yaml"), ["seed=4", BRIEF]), {"seed": 0}),
        train(mapping, SETTINGS[2:], env="tests.toys:Reach"),
        train(Reach, SETTINGS),
        train(env=lambda: Reach(), overrides=SETTINGS),
    ]
    assert len({(result.run_dir / "config.yaml").read_text() for result in results[:-1]}) == 1
    episodes = [rows(result.run_dir / "episodes.csv") for result in results]
    assert episodes == [episodes[0]] * len(results)
    summary, policy = results[-2]
    assert (summary["env"], summary["episodes"]) == ("tests.toys:Reach", 3)
    assert policy([0.5]) == results[0].policy([0.5])


def test_a_run_on_a_lambda_resumes_evaluates_and_exports(command):
    run = train(lambda length: Reach(length), [*SETTINGS, *IDLE[1:], "env.kwargs.length=5"]).run_dir
    with pytest.raises(InputError, match="passed from Python"):
        resume(run, ["stop.max_episodes=12"])
    assert resume(run, ["stop.max_episodes=12"], env=Reach).summary["steps"] == 60
    assert "--env module:callable" in command("evaluate", run).err
    assert '"lengths": [5, 5' in command("evaluate", run, "--env=tests.toys:Reach", "--json").out
    assert command("export", run, "out.onnx").code == 0


def test_an_instance_is_refused(here):
    with pytest.raises(InputError, match="function that builds the environment"):
        train(gymnasium.make("Pendulum-v1"))
    env = Reach()
    with pytest.raises(InputError, match="the same instance each time"):
        train(lambda: env, SETTINGS)
    assert train(lambda: env, [*SETTINGS, "env.single_instance=true"]).summary["steps"] == 60


def test_a_policy_needs_neither_torch_nor_lightning(trained):
    program = (
        "import sys; from ddpg_lightning import load_policy; load_policy(sys.argv[1])([0.5]); "
        "print({'torch', 'pytorch_lightning', 'numba', 'scipy'} & sys.modules.keys())"
    )
    arguments = [sys.executable, "-c", program, trained()]
    assert subprocess.check_output(arguments, text=True) == "set()\n"
