"""Sorting runs into tasks and variants by their configs, and naming each."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from ddpg_lightning.config.forms import checked_entries
from ddpg_lightning.envs.wrapping import Entries, may_change_reward
from ddpg_lightning.studies.report.runs import Run
from ddpg_lightning.studies.settings import (
    TASK_KEYS,
    Settings,
    fingerprint,
    is_under,
    value_text,
    varying_keys,
)
from ddpg_lightning.text import one_line

_MOST_KEYS_IN_A_NAME = 4
Groups = list[tuple[str, list[Run]]]
"""Each with its name."""


def group_by_task(runs: Sequence[Run]) -> Groups:
    """Groups the runs by task. Wrappers that may change the reward make a different task."""
    harmless = harmless_wrappers(runs)

    def task_settings(run: Run) -> Settings:
        settings = {key: value for key, value in run.settings.items() if is_under(key, TASK_KEYS)}
        return settings | {"env.wrappers": reward_wrappers(run, harmless)}

    groups = _split(runs, task_settings)
    settings = [task_settings(group[0]) for group in groups]
    return _named(groups, [each["env.id"] for each in settings], settings)


def group_by_variant(runs_of_task: Sequence[Run]) -> Groups:
    """Groups the runs whose whole configs agree, whatever their folders are called."""
    groups = _split(runs_of_task, lambda run: run.settings)
    config_names = {run.manifest.config_name for run in runs_of_task if run.manifest}
    names = [_given_name(group, with_config_name=len(config_names) > 1) for group in groups]
    return _named(groups, names, [group[0].settings for group in groups])


def one_run_a_seed(runs: Iterable[Run]) -> list[Run]:
    """Drops repeated seeds, which would only narrow the intervals."""
    by_seed: dict[int, Run] = {}
    for run in sorted(runs, key=lambda run: (run.seed, run.summary is None)):
        by_seed.setdefault(run.seed, run)
    return list(by_seed.values())


def reward_wrappers(run: Run, harmless: set[str]) -> Entries:
    """Returns the wrappers that it was scored under, and that may change the reward."""
    return [
        each
        for each in _scoring_wrappers(run)
        if each["name"] not in harmless and may_change_reward(each["name"])
    ]


def harmless_wrappers(runs: Iterable[Run]) -> set[str]:
    """Returns the wrappers that some run has found to leave the reward alone."""
    return {
        each["name"]
        for run in runs
        if run.summary and (suspects := run.summary.get("reward_wrappers")) is not None
        for each in _scoring_wrappers(run)
        if each["name"] not in suspects
    }


def _scoring_wrappers(run: Run) -> Entries:
    held_out = run.settings["evaluation.env.wrappers"]
    return checked_entries(
        "env.wrappers", run.settings["env.wrappers"] if held_out is None else held_out
    )


def _split(runs: Sequence[Run], settings: Callable[[Run], Settings]) -> list[list[Run]]:
    groups: dict[str, list[Run]] = defaultdict(list)
    for run in runs:
        groups[fingerprint(settings(run))].append(run)
    return list(groups.values())


def _given_name(runs: list[Run], with_config_name: bool) -> str:
    algorithm = runs[0].settings["algorithm"]
    manifest = next((run.manifest for run in runs if run.manifest), None)
    if manifest is None:
        return algorithm
    parts = [manifest.config_name if with_config_name else "", manifest.grid_name]
    return ", ".join(filter(None, parts)) or algorithm


def _named(groups: list[list[Run]], names: list[str], settings: list[Settings]) -> Groups:
    """Names the groups. Those that share a name also get the keys in which they differ."""
    names = list(names)
    for indices in _sharing_a_name(names):
        keys = varying_keys([settings[index] for index in indices])
        keys.sort(key=lambda key: key != "algorithm")
        for index in indices:
            pairs = [f"{key}={value_text(settings[index].get(key))}" for key in keys]
            names[index] += f" ({', '.join(pairs[:_MOST_KEYS_IN_A_NAME])})"
    for indices in _sharing_a_name(names):
        for number, index in enumerate(indices, start=1):
            names[index] += f" #{number}"
    return [(one_line(name), runs) for name, runs in zip(names, groups, strict=True)]


def _sharing_a_name(names: list[str]) -> list[list[int]]:
    indices: dict[str, list[int]] = defaultdict(list)
    for index, name in enumerate(names):
        indices[name].append(index)
    return [each for each in indices.values() if len(each) > 1]
