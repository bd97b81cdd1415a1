import importlib.util
from pathlib import Path

import pytest

SHAPED = "env.id=tests.envs.kinds:Shaped"


@pytest.mark.parametrize(
    ("settings", "cause", "remedy"),
    [
        ([SHAPED, "env.kwargs.flaw=infinite"], "unbounded", "real limits"),
        ([SHAPED, "env.kwargs.flaw=largest"], "unbounded", "real limits"),
        ([SHAPED, "env.kwargs.flaw=text actions"], "is a Text", "ActionWrapper"),
        ([SHAPED, "env.kwargs.flaw=image"], "observation['camera'] is an image", "uint8"),
        ([SHAPED, "env.kwargs.flaw=old reset"], "old gym API", "Port it to Gymnasium"),
        ([SHAPED, "env.kwargs.flaw=old step"], "old gym API", "Port it to Gymnasium"),
        (["env.id=tests.envs.kinds:old_step_in_a_wrapper"], "old gym API", "Port it"),
        (["env.id=tests.envs.kinds:NotGymnasium"], "not a gymnasium.Env", "Port it"),
        ([SHAPED, "env.kwargs.flaw=tuple keys"], "has a tuple as its key", "FlattenObservation"),
        ([SHAPED, "env.kwargs.flaw=enum keys"], "has a Zone as its key", "FlattenObservation"),
        (
            ["env.id=Pendulum-v1", f"network.hidden={[8192] * 16}", "critics.count=99"],
            "GB",
            "hidden",
        ),
        (["env.id=Pendulum-v1", "logger=cvs"], "logger must be", "Did you mean 'csv'"),
        (["env.id=LunarLander-v2"], "retired", "LunarLander-v3"),
        (["env.id=Hopper-v3"], "retired", "Hopper-v5"),
        (["env.id=Pendlum-v1"], "no environment", "Pendulum-v1"),
        (["env.id=my_env.py:Env"], "not a module's name", "'my_env'"),
        (["env.id=Pendulum-v1", "env.kwargs.gg=3"], "unknown key", "env.kwargs.g'"),
        (["env.id=Pendulum-v1", "replay.capacity=1e12"], "of memory", "Try replay.capacity="),
    ],
)
def test_what_cannot_work_is_refused_before_training(command, settings, cause, remedy):
    code, out, err = command("train", *settings)
    assert (code, out, len(err.splitlines())) == (2, "", 1)
    assert cause in err
    assert remedy in err
    assert not Path("runs").exists()


@pytest.mark.parametrize(("env", "module"), [("Hopper-v5", "mujoco"), ("LunarLander-v3", "Box2D")])
def test_a_missing_extra_gives_the_command_that_installs_it(command, monkeypatch, env, module):
    find = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda name, *rest: None if name == module else find(name)
    )
    code, _, err = command("train", f"env.id={env}")
    assert code == 2
    assert f'pip install "ddpg-lightning[{module.lower()}]"' in err
