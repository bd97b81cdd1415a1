"""A vector environment's log, or one that runs backwards, is read rightly or refused."""

import pytest

from ddpg_lightning import InputError
from tests.logs.tanks import USUAL, read, steps, text

pytestmark = pytest.mark.usefixtures("here")
VECTOR = sorted(
    (row | {"env": row["episode"] % 2, "episode": row["episode"] // 2} for row in steps(4)),
    key=lambda row: (row["episode"], row["step"], row["env"]),
)


@pytest.mark.parametrize("name", ["env", "env_id", "Worker", "env_idx"])
@pytest.mark.parametrize("marks", [(), ("episode",), ("episode", "step"), ("episode", "time")])
def test_each_environment_has_its_own_episodes(name, marks):
    logs = read(text(VECTOR, "env", *marks, *USUAL, "terminated", env=name))
    levels = sorted(seen[:-1, 0].tolist() for seen, *_ in logs.each())
    assert levels == [[episode + step / 8 for step in range(8)] for episode in range(4)]


@pytest.mark.parametrize("clock", [(), ("time",)])
def test_an_episode_that_goes_on_after_its_end_is_refused(clock):
    content = text(VECTOR, "env", "episode", *clock, *USUAL, "terminated", env="rig")
    with pytest.raises(InputError, match=r"goes on after a row that ends it.*data\.columns\.env"):
        read(content)
    assert read(content, "data.columns.env=rig").lengths.tolist() == [8] * 4


@pytest.mark.parametrize("flag", ["done", "terminated", "truncated"])
@pytest.mark.parametrize(("rows", "marks"), [(steps(), ()), (VECTOR, ("env",))])
def test_a_log_that_begins_with_an_ending_is_refused(flag, rows, marks):
    with pytest.raises(InputError, match="seems to run backwards"):
        read(text(rows[::-1], *marks, *USUAL, "terminated", terminated=flag))


def test_a_first_episode_of_one_step_is_not_backwards():
    assert read(text(steps()[7:], *USUAL, "terminated")).lengths.tolist() == [1, 8, 8]
