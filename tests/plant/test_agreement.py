import pytest

from ddpg_lightning import train
from ddpg_lightning.plant.agreement import disagreement
from tests.plant import tank


def found(seed, change=lambda seen, actions: (seen, actions), **settings):
    simulated = [each[:2] for each in tank.logged(1.0, seed=seed)]
    logged = [change(*each[:2]) for each in tank.logged(seed=seed + 10, **settings)]
    return disagreement(simulated, logged, {0: "level", 1: "wanted"})


@pytest.mark.parametrize("seed", range(3))
def test_only_logs_of_another_plant_disagree(seed):
    assert [found(seed, dither=dither) for dither in (0, 0.05, 1)] == [None] * 3
    assert "1 row late" in found(seed, lambda seen, actions: (seen[1:], actions[:-1]))
    assert "1 row early" in found(seed, lambda seen, actions: (seen[:-1], actions[1:]))
    assert "level behaves differently" in found(seed, gain=0.4)


def test_a_run_says_that_its_logs_actions_are_late(here):
    keys = ["env.id=tests.plant.tank:Tank", "env.names=[level, wanted]", "env.action_names=[valve]"]
    keys += [tank.write_logs("late.csv", late=1), "stop.max_steps=300", "network.hidden=[16]"]
    summary, _ = train([*keys, "updates.per_step=0.01", "updates.per_episode=0"], progress=False)
    assert "DISAGREE WITH THE SIMULATOR: their actions seem to be 1 row" in summary["cautions"][0]
