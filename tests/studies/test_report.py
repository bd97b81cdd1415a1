import base64
import csv
import json
import re
import shutil
from html.parser import HTMLParser
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from ddpg_lightning.errors import InputError, RunError

THRESHOLD = "stop.threshold=-200"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def study(tmp_path):
    return tmp_path / "study"


@pytest.fixture
def report(in_process, study):
    """Reports on the study, and returns the CSV's rows by variant and the Markdown."""

    def run(*more_folders):
        assert in_process("report", study, *more_folders) == 0
        rows = csv.DictReader((study / "report.csv").read_text().splitlines())
        return {row["variant"]: row for row in rows}, (study / "report.md").read_text()

    return run


def test_unsolved_runs_count_as_over_budget(write_run, study, report):
    episodes = {"robust": [10, 20, 40, None, None], "td3": [5, 30, None, None, None]}
    for name, solved_at in episodes.items():
        for seed, at in enumerate(solved_at):
            write_run(study / f"{name}{seed}", seed, f"algorithm={name}", THRESHOLD, solved_at=at)
    rows, markdown = report()
    medians = [float(rows["robust"][f"median_{unit}"]) for unit in ("episodes", "steps", "seconds")]
    assert medians == [40, 8000, 20]
    assert (rows["td3"]["solved"], rows["td3"]["median_steps"]) == ("2", "inf")
    assert "| td3 | 2 of 5 | over budget |" in markdown
    # Of 25 pairs, robust's runs win 4, 4 and 3, and its two unsolved ones tie 3 each.
    assert "| robust | solves in fewer steps | td3 | 0.56 [" in markdown
    assert rows["robust"]["final_return_iqm"] == ""
    assert "stopped when solved" in markdown


def test_final_returns_are_compared_only_on_the_same_whole_budget(write_run, study, report):
    for seed, final in enumerate([-900, 10, 20, 60, 100]):
        write_run(study / f"a{seed}", seed, means=[-1000, 100, final])
        write_run(study / f"b{seed}", seed, "algorithm=td3", means=[0, 15])
        write_run(study / f"c{seed}", seed, "algorithm=ddpg", "stop.max_episodes=500")
    rows, markdown = report()
    low, iqm, high = (float(rows["robust"][f"final_return_{n}"]) for n in ("low", "iqm", "high"))
    assert low < iqm == 30 < high
    assert rows["robust"]["sudden_drops"] == "1"
    assert re.findall(r"\| (\w+) \| ends with .* \| (\w+) \| (\S+)", markdown) == [
        ("robust", "td3", "0.60")
    ]
    assert "Not compared: 2 pairs" in markdown


def test_runs_cut_by_the_clock_are_not_pooled_with_whole_ones(write_run, study, report):
    write_run(study / "a", 0, "stop.max_minutes=1")
    write_run(study / "b", 1, "stop.max_minutes=1", stop_reason="max_minutes", final_return=None)
    rows, markdown = report()
    assert rows["robust"]["final_return_iqm"] == ""
    assert "different budgets ran out" in markdown


def test_one_run_gets_a_page_that_needs_no_other_file(write_run, study, report):
    write_run(study, 0)
    _, markdown = report()
    page = Page((study / "report.html").read_text())
    assert "too few seeds for an interval" in page.text
    [image] = page.links
    plot = (study / re.search(r"!\[.*\]\((.*)\)", markdown)[1]).read_bytes()
    assert base64.b64decode(image.removeprefix("data:image/png;base64,")) == plot
    assert plot.startswith(b"\x89PNG")


def test_a_killed_run_counts_as_unsolved_and_its_torn_line_is_ignored(write_run, study, report):
    write_run(study / "a", 0, THRESHOLD, solved_at=7)
    killed = write_run(study / "b", 1, THRESHOLD, means=[0, 100], finished=False)
    with (killed / "evaluations.csv").open("a") as file:
        file.write("3,600,1.5,1")
    row = report()[0]["robust"]
    assert [row[n] for n in ("seeds", "solved", "unfinished", "sudden_drops")] == list("2110")


def test_runs_are_pooled_by_config_and_a_seed_counts_once(write_run, study, report, tmp_path):
    write_run(study / "a", 0, "gamma=0.9")
    write_run(study / "b", 0, "gamma=0.8")
    write_run(tmp_path / "more" / "same-seed", 0, "gamma=0.9")
    write_run(tmp_path / "more" / "new-seed", 1, "gamma=0.9")
    rows, markdown = report(tmp_path / "more", study / "a")
    seeds = {name: row["seeds"] for name, row in rows.items()}
    assert seeds == {"robust (gamma=0.9)": "2", "robust (gamma=0.8)": "1"}
    assert "Left out: 1 run with the same config and seed" in markdown


def test_other_environment_arguments_make_another_task(write_run, study, report):
    write_run(study / "a", 0, "env.kwargs.g=5")
    write_run(study / "b", 0, "env.kwargs.g=10")
    assert re.findall("^## (.*)", report()[1], re.MULTILINE) == [
        "Pendulum-v1 (env.kwargs.g=5)",
        "Pendulum-v1 (env.kwargs.g=10)",
    ]


def test_many_variants_are_all_listed_but_compared_with_the_first_only(write_run, study, report):
    for count in range(1, 11):
        write_run(study / str(count), 0, f"critics.count={count}", means=[0, count])
    rows, markdown = report()
    assert len(rows) == 10
    assert markdown.count("| robust (critics.count=10) | ends with") == 9
    assert markdown.count("ends with") == 9


def test_names_stay_text_everywhere(write_run, study, report, capsys):
    name = "=1+1 <script>x</script> $\\frac$ a|b [red]*c* ![](x) ../\x1b[2J"
    shown = name.replace("\x1b", "\\x1b")
    write_run(study / "a", 0, f"env.id={name}", "algorithm=td3")
    (study / "variant.json").write_text(
        json.dumps({"version": 1, "config_name": "", "grid_name": name, "seeds": [], "config": {}})
    )
    rows, markdown = report()
    assert list(rows) == [f"'{shown}"]
    for html in ((study / "report.html").read_text(), MarkdownIt("js-default").render(markdown)):
        page = Page(html)
        assert page.text.count(shown) == 2
        assert not page.tags & {"script", "em"}
        assert len(page.links) == 1
    assert capsys.readouterr().out.count(shown) == 2
    assert len(list(study.glob("report-*.png"))) == 1


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("a/summary.json", "{", "summary.json is damaged"),
        (
            "a/summary.json",
            '{"version": 1}',
            "summary.json is damaged: 'solved' is missing or null",
        ),
        ("a/summary.json", '{"version": 99}', "newer"),
        ("a/config.yaml", "[", "config.yaml cannot be read"),
        ("a/config.yaml", "version: 99\nenv: {}", "config.yaml .* format is version 99"),
        ("a/evaluations.csv", "steps,seconds,mean\n1,2,x\n", "csv is damaged at line 2"),
        ("variant.json", '{"version": 2}', "variant.json is from a newer"),
        ("variant.json", "[]", "variant.json is damaged"),
    ],
)
def test_a_damaged_or_newer_file_is_named(write_run, study, report, file, content, message):
    write_run(study / "a", 0)
    (study / file).write_text(content)
    with pytest.raises(InputError, match=message):
        report()


@pytest.mark.parametrize("finished", [True, False])
def test_a_run_with_no_config_is_named(write_run, study, report, finished):
    write_run(study / "a", 0)
    (write_run(study / "b", 1, finished=finished) / "config.yaml").unlink()
    with pytest.raises(InputError, match=r"study/b holds a run's results but no config\.yaml"):
        report()


def test_a_sweep_s_run_with_no_config_counts_in_full(swept, study, report):
    shutil.copytree(swept.path / "study", study)
    whole = report()
    next(study.rglob("seed-2/config.yaml")).unlink()
    assert report() == whole


def test_another_program_s_summary_is_no_run(write_run, study, report):
    write_run(study / "a", 0, a_later_key=[3])
    (study / "summary.json").write_text("[]")
    assert report()[0]["robust"]["seeds"] == "1"


def test_a_csv_that_a_spreadsheet_holds_is_named(write_run, study, report, monkeypatch):
    def replace_as_on_windows(partial, path, replace=Path.replace):
        if path.name == "report.csv":
            raise PermissionError(13, "Access is denied")
        return replace(partial, path)

    write_run(study / "a", 0)
    monkeypatch.setattr(Path, "replace", replace_as_on_windows)
    with pytest.raises(RunError, match=r"report\.csv.*If a spreadsheet has it open, close it"):
        report()
    assert "robust" in (study / "report.html").read_text()


def test_a_folder_without_runs_is_bad_input(project, in_process):
    (project.path / "empty").mkdir()
    assert "empty holds no runs" in project.run("report", "empty", code=2)
    with pytest.raises(InputError, match="absent is not a folder"):
        in_process("report", "absent")
