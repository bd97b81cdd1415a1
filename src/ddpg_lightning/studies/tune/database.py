"""The Optuna study in tune.db, tied to the settings with which it began."""

import json
import statistics
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import optuna
from optuna.trial import Trial, TrialState
from sqlalchemy.engine import URL
from sqlalchemy.exc import DatabaseError

from ddpg_lightning.config.loading import stored_layer
from ddpg_lightning.errors import InputError
from ddpg_lightning.studies.manifest import TUNE_DATABASE_NAME
from ddpg_lightning.studies.settings import describe_change
from ddpg_lightning.studies.tune.scoring import TuningMetric
from ddpg_lightning.studies.tune.space import Space
from ddpg_lightning.studies.variants import Variant
from ddpg_lightning.versions import VERSIONS, refuse_newer

STUDY_NAME = "tune"
_TRIALS_BEFORE_PRUNING = 4


class Database:
    def __init__(
        self,
        folder: Path,
        tasks: Sequence[Variant],
        space: Space,
        seeds: Sequence[int],
        objective: TuningMetric | None = None,
    ) -> None:
        self.objective = objective
        self._path = folder / TUNE_DATABASE_NAME
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        url = URL.create("sqlite", database=str(self._path.absolute())).render_as_string()
        try:
            self._storage = optuna.storages.RDBStorage(url)
        except (DatabaseError, RuntimeError) as error:
            reason = getattr(error, "orig", error)
            raise InputError(f"Cannot read {self._path}: {reason}") from None
        self.study = optuna.create_study(
            storage=self._storage, study_name=STUDY_NAME, direction="maximize", load_if_exists=True
        )
        # Seeded by the count, so that a resumed search does not draw its first trials again.
        self.study.sampler = optuna.samplers.TPESampler(
            seed=len(self.study.trials), constant_liar=True
        )
        self._settings = {
            "version": VERSIONS["study"],
            "configs": [task.config for task in tasks],
            "space": {key: asdict(dimension) for key, dimension in space.items()},
            "seeds": list(seeds),
            "aim": asdict(objective) if objective else None,
        }
        stored = self.study.user_attrs.get("settings")
        if stored:
            refuse_newer("study", stored["version"], self._path)
        if stored and self.study.trials:
            self._refuse_changes(stored)
        self.study.set_user_attr("settings", self._settings)

    def unfinished_trials(self) -> list[Trial]:
        """Returns the trials that an earlier command left unfinished."""
        study_id = self._storage.get_study_id_from_name(STUDY_NAME)
        id_of = self._storage.get_trial_id_from_study_id_trial_number
        running = self.study.get_trials(states=[TrialState.RUNNING])
        return [Trial(self.study, id_of(study_id, trial.number)) for trial in running]

    def should_prune(self, mean: float, seeds_played: int) -> bool:
        """Returns whether a trial's mean so far is below the median of the complete ones.

        Optuna's MedianPruner compares a trial's best mean so far, which one lucky seed lifts.
        """
        complete = self.study.get_trials(states=[TrialState.COMPLETE])
        means = [trial.intermediate_values[seeds_played] for trial in complete]
        return len(means) >= _TRIALS_BEFORE_PRUNING and mean < statistics.median(means)

    def _refuse_changes(self, stored: dict[str, Any]) -> None:
        wanted = json.loads(json.dumps(self._settings))
        changes = [
            stored["seeds"] != wanted["seeds"] and f"the seeds were {stored['seeds']}",
            stored.get("aim") != wanted["aim"] and "it had another objective",
            stored["space"] != wanted["space"] and "it had another search space",
            len(stored["configs"]) != len(wanted["configs"]) and "the tasks were others",
            *map(describe_change, map(stored_layer, stored["configs"]), wanted["configs"]),
        ]
        if change := next(filter(None, changes), None):
            raise InputError(
                f"{self._path} holds a search with other settings: {change}. Its scores would "
                "not compare with new ones, so give the old values, or choose another --out."
            )
