"""Running trials on a study's workers. A trial plays one seed at a time, on every task."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from optuna.trial import Trial, TrialState

from ddpg_lightning.errors import InputError, RunError
from ddpg_lightning.storage.run_folder import RunFolder
from ddpg_lightning.studies.manifest import TRIALS_FOLDER_NAME
from ddpg_lightning.studies.progress import StudyProgress
from ddpg_lightning.studies.report.runs import read_run
from ddpg_lightning.studies.study_folder import register
from ddpg_lightning.studies.tune.database import Database
from ddpg_lightning.studies.tune.scoring import Reference, score
from ddpg_lightning.studies.tune.space import Space, suggest, with_tuned
from ddpg_lightning.studies.variants import Variant
from ddpg_lightning.studies.workers.jobs import RunJob


def variants_of(tasks: Sequence[Variant], name: str, values: dict[str, Any]) -> list[Variant]:
    """Each task's config with the tuned values, under a name such as `trial-7`."""
    # Where two tasks share an id, their own names keep their folders apart.
    shared_id = len({task.task for task in tasks}) < len(tasks)
    return [
        Variant(task.name if shared_id else "", name, with_tuned(task.config, values), task.given)
        for task in tasks
    ]


def start_folders(study: Path, tasks: Sequence[Variant]) -> list[Path]:
    """Where the study records each task's starting config. People delete trials/ to save space."""
    under = Path(TRIALS_FOLDER_NAME if (study / TRIALS_FOLDER_NAME).exists() else "")
    return [under / start.folder for start in variants_of(tasks, "start", {})]


@dataclass(eq=False)
class _OpenTrial:
    trial: Trial
    variants: list[Variant]
    scores: list[float] = field(default_factory=list)
    """One for each seed played."""
    jobs: list[RunJob] = field(default_factory=list)
    """The current seed's, one for each task."""
    awaited: set[RunJob] = field(default_factory=set)
    failure: str | None = None


class Search:
    def __init__(
        self,
        folder: Path,
        database: Database,
        tasks: Sequence[Variant],
        space: Space,
        seeds: Sequence[int],
        progress: StudyProgress,
        tell: Callable[[str], None],
    ) -> None:
        self._folder = folder / TRIALS_FOLDER_NAME
        self._database, self._study = database, database.study
        self._tasks, self._space, self._seeds = tasks, space, seeds
        self._progress, self._tell = progress, tell
        self._references: list[Reference] = []
        self._open: list[_OpenTrial] = []

    def run(self, trials: int) -> tuple[int, dict[str, Any]]:
        """Search until the study holds that many trials. Returns the best's number and values."""
        self._measure_start()
        resumed = self._database.unfinished_trials()
        to_ask = trials - len(self._study.trials)
        while resumed or to_ask > 0 or self._open:
            awaited = sum(len(each.awaited) for each in self._open)
            if (resumed or to_ask > 0) and awaited < self._progress.workers.capacity:
                to_ask -= not resumed
                self._begin(resumed.pop(0) if resumed else self._study.ask())
            else:
                self._progress.runs_to_come = self._runs_to_come(len(resumed) + max(to_ask, 0))
                self._take_outcomes()
        self._progress.runs_to_come = 0
        if not self._study.get_trials(states=[TrialState.COMPLETE]):
            raise RunError("Every trial failed. Narrow the search space, or raise --trials.")
        best = self._study.best_trial
        return best.number, suggest(best, self._space)

    def _measure_start(self) -> None:
        jobs = register(self._folder, variants_of(self._tasks, "start", {}), self._seeds)
        self._progress.run_all(jobs)
        scores = []
        for index, task in enumerate(self._tasks):
            runs = [read_run(job.folder) for job in jobs[index :: len(self._tasks)] if job.finished]
            if not runs:
                raise RunError(f"The starting config failed on every seed of {task.task}.")
            self._references.append(Reference.of(runs, self._database.objective))
            scores += [score(run, self._references[-1]) for run in runs]
        self._tell(f"The starting config scores {statistics.fmean(scores):z.3f}.")

    def _begin(self, trial: Trial) -> None:
        values = suggest(trial, self._space)
        try:
            variants = variants_of(self._tasks, f"trial-{trial.number}", values)
        except InputError as error:
            self._fail(trial, str(error))
            return
        self._open.append(_OpenTrial(trial, variants))
        self._advance(self._open[-1])

    def _take_outcomes(self) -> None:
        for outcome in self._progress.poll():
            current = next(each for each in self._open if outcome.job in each.awaited)
            current.awaited.remove(outcome.job)
            current.failure = current.failure or outcome.failure
            self._advance(current)

    def _advance(self, current: _OpenTrial) -> None:
        """Score the seeds that are played and begin the next, until one must be waited for."""
        while not current.awaited:
            if current.jobs and self._score_seed(current):
                self._open.remove(current)
                return
            seed = self._seeds[len(current.scores)]
            current.jobs = register(self._folder, current.variants, [seed])
            current.awaited = set(self._progress.submit(current.jobs))

    def _score_seed(self, current: _OpenTrial) -> bool:
        """Returns whether the trial is over."""
        trial = current.trial
        if current.failure:
            self._fail(trial, current.failure)
            return True
        runs = [read_run(job.folder) for job in current.jobs]
        current.scores.append(statistics.fmean(map(score, runs, self._references)))
        for run in runs:  # a checkpoint holds the whole replay, and no trial is trained further
            RunFolder(run.folder).checkpoint.unlink(missing_ok=True)
        mean, played = statistics.fmean(current.scores), len(current.scores)
        if played not in self._study.trials[trial.number].intermediate_values:
            trial.report(mean, step=played)
        if played == len(self._seeds):
            self._study.tell(trial, mean)
            best = self._study.best_trial
            self._tell(
                f"Trial {trial.number} scores {mean:z.3f}. "
                f"The best is trial {best.number}, at {best.value:z.3f}."
            )
        elif self._database.should_prune(mean, played):
            self._study.tell(trial, state=TrialState.PRUNED)
            self._tell(f"Trial {trial.number} is pruned at {mean:z.3f}.")
        else:
            return False
        return True

    def _fail(self, trial: Trial, reason: str) -> None:
        # Optuna's sampler learns to avoid a pruned trial's values, and ignores a failed one's.
        trial.set_user_attr("failure", reason)
        self._study.tell(trial, state=TrialState.PRUNED)
        self._tell(f"Trial {trial.number} failed: {reason}")

    def _runs_to_come(self, unbegun_trials: int) -> int:
        """Returns an upper bound on the runs that remain, since pruning will skip some."""
        seeds = len(self._seeds)
        later_seeds = sum(seeds - len(each.scores) - 1 for each in self._open)
        return (unbegun_trials * seeds + later_seeds) * len(self._tasks)
