"""Rows in any order, columns under other names, and files of each kind give the same episodes."""

import io
import random
import sys
from pathlib import Path

import numpy as np
import pandas
import pytest

from ddpg_lightning import InputError
from tests.logs.tanks import USUAL, assert_whole, read, steps, text

pytestmark = pytest.mark.usefixtures("here")
ROWS = steps()
ALL = "episode", "step", *USUAL, "terminated"
CLEAN = text(ROWS, *ALL)
INTERLEAVED = sorted(ROWS, key=lambda row: row["step"])
SHUFFLED = [*ROWS[::8], *random.Random(0).sample([row for row in ROWS if row["step"]], 21)]
TIMED = "time", *USUAL, "terminated"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        text(ROWS, "episode", *USUAL, "terminated", episode="episode_id", terminated="done"),
        text(ROWS, *USUAL, "terminated", terminated="Terminals"),
        text(INTERLEAVED, *ALL),
        text(INTERLEAVED, "episode", *TIMED),
        text(INTERLEAVED, "episode", *USUAL, "terminated"),
        text(ROWS[::-1], *ALL),
        text(ROWS[::-1], *ALL[1:]),
        text(ROWS[::-1], "episode", *TIMED),
        text(SHUFFLED, *ALL),
        text([row | {"episode": row["episode"] % 2} for row in ROWS[:16]] + ROWS[16:], *ALL),
        text(ROWS, *ALL, "time", time='"note\nof the operator"', level='"level\n(m)"'),
        text(ROWS, *TIMED, time="Time (sec)", level=" Level [m]", action=" action (%)"),
        "# " + text(ROWS, *USUAL, "terminated"),
        pandas.DataFrame(ROWS).reset_index(names="Unnamed: 0").to_csv(),
    ],
    ids=range(15),
)
def test_every_step_and_ending_is_read(content, caplog):
    assert_whole(read(content))
    assert not caplog.messages


@pytest.mark.parametrize("columns", [("episode",), ("episode", "step"), ("time",)])
def test_a_label_or_a_time_that_comes_back_begins_an_episode(columns, caplog):
    logs = read(text([row | {"episode": row["episode"] % 2} for row in ROWS], *columns, *USUAL))
    assert logs.lengths.tolist() == [7, 7, 7]
    assert sorted(logs.last_observations[:, 0]) == [0.875, 1.875, 2.875]
    assert "the last step of 3 episodes is left out" in caplog.text


def test_done_at_the_time_limit_is_no_termination():
    logs = read(text(ROWS[3:], *USUAL, "terminated", terminated="done"), "env.max_episode_steps=8")
    assert logs.terminated.tolist() == [True, False, False]
    assert logs.lengths.tolist() == [5, 7, 7]


def test_a_column_that_may_end_episodes_is_named(caplog):
    content = text(ROWS, *USUAL, "terminated", terminated="tripped")
    assert len(read(content).lengths) == 1
    assert "other columns (tripped) marks episodes" in caplog.text
    assert_whole(read(content, "data.columns.terminated=tripped"))


def clocked(times, name="time"):
    rows = [row | {"time": time} for row, time in zip(steps(1, len(times)), times, strict=True)]
    return text(rows, "time", *USUAL, time=name)


MINUTES = [*range(12), 15]


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("DateTime", "2026-03-01 10:{:02}:00"),
        ("Zeitstempel", "01.03.2026 10:{:02}"),
        ("Date,Time", "3/1/2026,10:{:02}:00 PM"),
        ("t (min)", "{}"),
    ],
)
def test_a_gap_shows_under_any_clock(name, form):
    times = [form.format(minute) for minute in MINUTES]
    assert read(clocked(times[:-1], name)).lengths.tolist() == [11]
    with pytest.raises(InputError, match=r"row 14, .* is not one step after"):
        read(clocked(times, name))


def test_midnight_may_be_a_date_alone():
    times = [*(f"01/03/2026 23:5{minute}" for minute in range(10)), "02/03/2026", "02/03/2026 0:01"]
    assert read(clocked(times)).lengths.tolist() == [11]
    with pytest.raises(InputError, match="row 13"):
        read(clocked([*times[:-1], "02/03/2026 0:05"]))


def test_of_two_rows_at_one_time_the_later_stands(caplog):
    logs = read(clocked([0, 0, 1, 2, 3, 4, 5, 6, 6, 7, 8]))
    assert (logs.observations[:, 0] * 8).tolist() == [1, 2, 3, 4, 5, 6, 8, 9]
    assert "'time' repeats in 2 of the rows, first in row 3" in caplog.text


@pytest.mark.parametrize("start", [[0, 1.01, 2.6, 3], [0, 1, 1, 3]])
def test_jitter_is_no_gap(start):
    assert read(clocked([*start, *range(4, 12)])).lengths.tolist() == [11]


def test_a_coarse_clock_drops_no_row(caplog):
    assert read(clocked(np.arange(12) // 4)).lengths.tolist() == [11]
    assert "shows no gaps" in caplog.text


def european(*cells):
    lines = "".join(f"0;{cell};0;0\n" for cell in [*["0"] * 300, *cells, "0"])
    return "level;wanted;action;reward\n" + lines


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1.250", "990", "1.000,5"], [1250, 990, 1000.5]),
        (["(0,5)", "1 250,5-", "−２，５"], [-0.5, -1250.5, -2.5]),
        (["1.250", "990", "0,5"], [1250, 990, 0.5]),
        (["1.250", "2.000.000"], [1250, 2e6]),
        (["1,250", "990", "0,5"], [1.25, 990, 0.5]),
        (["1.250", "990", "0.5"], [1.25, 990, 0.5]),
    ],
)
def test_the_whole_file_settles_a_mark(cells, numbers):
    assert read(european(*cells)).observations[300:, 1].tolist() == numbers


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (european("1.250", "9", "0,5"), "row 302, column 'wanted': '1.250' could have decimals"),
        (european("1,250", "990"), "row 302, column 'wanted': '1,250' could have decimals"),
        (text(ROWS[::-1], "episode", *USUAL, "terminated"), "seems to run backwards"),
        (text(ROWS[::-1], "episode", *USUAL), "seems to run backwards"),
        (text(INTERLEAVED, "step", *USUAL), "row 6, column 'step': '1' repeats"),
        (text(INTERLEAVED[:9] + INTERLEAVED[10:], *ALL), "'4' does not follow the step before"),
        (clocked([*range(9), 5, 6, 7]), "row 11, column 'time': '5' is before"),
        (text(ROWS, *USUAL[:3]), "set data.reward=module:callable"),
        (b"PK\3\4\0\0", "must end in .xlsx"),
    ],
    ids=range(9),
)
def test_a_doubt_is_refused_with_its_cause(content, words):
    with pytest.raises(InputError) as error:
        read(content)
    assert words in str(error.value)


@pytest.mark.parametrize(
    ("name", "encoding"), [("ΔT", "utf-8"), ("ΔT", "utf-16"), ("é", "utf-8"), ("T°", "cp1252")]
)
def test_a_short_file_is_decoded(name, encoding):
    content = CLEAN.replace("level", name).encode(encoding)
    assert_whole(read(content, f"env.names=[{name},wanted]"))


def test_a_workbook_is_read_sheet_by_sheet(caplog):
    frame = pandas.read_csv(io.StringIO(CLEAN)).drop(columns="step")
    frame["Logged"] = pandas.date_range("2026-03-01", periods=24, freq="min")
    with pandas.ExcelWriter("plant.xlsx") as book:
        pandas.DataFrame({"Operator": ["A"]}).to_excel(book, sheet_name="About")
        frame[:8].to_excel(book, sheet_name="March", startrow=2)
        frame[8:].to_excel(book, sheet_name="April", startcol=1)
    Path("~$plant.xlsx").write_bytes(b"a lock")
    assert_whole(read(Path(".")))
    assert "sheet 'About': it lacks the columns of a log" in caplog.text
    frame.drop(index=3).to_excel("plant.xlsx", sheet_name="March", startrow=2)
    with pytest.raises(InputError, match="sheet 'March', row 7, column 'Logged'"):
        read(Path("plant.xlsx"))


def test_parquet_with_lists_and_an_index():
    frame = pandas.DataFrame(ROWS).set_index(["episode", "step"])
    frame["observation"] = frame[["level", "wanted"]].to_numpy().tolist()
    frame["action"] = [[0.5]] * 24
    frame.astype({"terminated": bool}).to_parquet("plant.parquet")
    assert_whole(read(Path("plant.parquet")))
    assert_whole(read(Path("plant.parquet"), "env.names=[]"))


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [("a.xlsx", "python_calamine", "excel"), ("a.parquet", "pyarrow", "parquet")],
)
def test_a_damaged_file_and_a_missing_reader(name, module, extra, monkeypatch):
    Path(name).write_text(CLEAN)
    with pytest.raises(InputError, match=f"cannot read {name}"):
        read(Path(name))
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=rf"ddpg-lightning\[{extra}\]"):
        read(Path(name))
