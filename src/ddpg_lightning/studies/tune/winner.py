"""The winner of a search: whether its gain holds on fresh seeds, and the config files."""

from collections.abc import Sequence
from pathlib import Path

import optuna

from ddpg_lightning.config.yaml_text import dump_yaml
from ddpg_lightning.storage.atomic import write_atomically
from ddpg_lightning.storage.outputs import is_recorded, own_outputs, record_outputs
from ddpg_lightning.studies.naming import folder_name
from ddpg_lightning.studies.report.results import compare, summarise_variant
from ddpg_lightning.studies.report.runs import Run
from ddpg_lightning.studies.report.statistics import probability_of_beating
from ddpg_lightning.studies.report.tables import estimate_text
from ddpg_lightning.studies.settings import Settings
from ddpg_lightning.studies.tune.scoring import TuningMetric
from ddpg_lightning.studies.tune.space import with_tuned
from ddpg_lightning.studies.variants import Variant
from ddpg_lightning.text import shell_command


class BestConfigs:
    """Writes each task's best config: the last confirmed winner, or else the starting values."""

    def __init__(self, folder: Path, starts: Sequence[Variant], study: optuna.Study) -> None:
        self._first, self._starts, self._study = folder / "best.yaml", starts, study
        names = ("-".join(filter(None, [s.task, s.config_name.replace(", ", ",")])) for s in starts)
        own = [folder / f"best-{folder_name(name)}.yaml" for name in names]
        self._files = own if len(own) > 1 else [self._first]
        # For each task: the trial's number and its values.
        self._confirmed = study.user_attrs.get("confirmed") or [(None, {})] * len(starts)
        if study.trials and not is_recorded(self._first):
            record_outputs(self._first, *self._files)  # an earlier release wrote them
        self._write()

    def withdraw(self, trial: int) -> None:
        """Withdraws a trial's confirmation before it is checked again on more seeds."""
        self._confirmed = [(None, {}) if each[0] == trial else each for each in self._confirmed]
        self._write()

    def confirm(self, task: int, trial: int, values: Settings) -> None:
        self._confirmed[task] = trial, values
        self._write()

    def recommendation(self, task: int) -> str:
        trial, file = self._confirmed[task][0], self._files[task]
        if trial is None:
            return f"No gain is confirmed, so {file} holds the starting values."
        command = shell_command("python", "train.py", "--config", file)
        return f"{file} holds trial-{trial}, whose gain was confirmed. To train with it: {command}"

    def _write(self) -> None:
        with own_outputs(self._first, *self._files, remedy="Choose another --out"):
            self._study.set_user_attr("confirmed", self._confirmed)
            for task, file in {(0, self._first), *enumerate(self._files)}:
                config = with_tuned(self._starts[task].config, self._confirmed[task][1])
                write_atomically(file, dump_yaml(config).encode())


def verdict(
    starts: list[Run], winners: list[Run], objective: TuningMetric | None = None
) -> tuple[bool, str]:
    """Whether one task's runs on fresh seeds confirm the gain, and the finding in words."""
    if starts[0].settings == winners[0].settings:
        return False, "the winner has the starting config's own values."
    # A run of the start that was killed is no evidence for the winner.
    starts = [run for run in starts if run.summary]
    if starts and objective:
        measure = f"ends with a {'higher' if objective.sign > 0 else 'lower'} {objective.metric}"
        chance = probability_of_beating(*([*map(objective.rank, r)] for r in (winners, starts)))
    elif starts and (pair := compare(*(summarise_variant("", r) for r in (winners, starts)))):
        measure, chance = pair.measure, pair.probability
    else:
        return False, "the winner and the starting config could not be compared."
    if is_confirmed := chance.interval is not None and chance.interval[0] > 0.5:
        conclusion = "The gain is confirmed."
    elif chance.interval is None:
        conclusion = "That is no proof: use more --fresh-seeds."
    elif chance.interval[1] < 0.5:
        conclusion = "The starting config is better."
    else:
        conclusion = "That could be luck; more --fresh-seeds would tell."
    return is_confirmed, (
        f"on fresh seeds, the winner {measure} than the starting config with probability "
        f"{estimate_text(chance, decimals=2)}. {conclusion}"
    )
