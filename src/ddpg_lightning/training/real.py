"""`env.real`: checks all that it can, opens the equipment, and starts or resumes a run on it."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from ddpg_lightning.config.fitted import real_conflicts
from ddpg_lightning.config.loading import Overrides, differing_keys, load_config
from ddpg_lightning.config.schema import Config
from ddpg_lightning.envs.simulator import Simulator
from ddpg_lightning.errors import InputError
from ddpg_lightning.logs.episodes import Episodes
from ddpg_lightning.logs.reading import read_logs
from ddpg_lightning.logs.sources import check_data
from ddpg_lightning.plant import schedule
from ddpg_lightning.plant.equipment import open_equipment
from ddpg_lightning.plant.recording import MOST_LOGGED, reward_of
from ddpg_lightning.storage.run_folder import RunFolder
from ddpg_lightning.text import shell_command
from ddpg_lightning.training.candidates import inheriting, rehearse, rehearse_metrics
from ddpg_lightning.training.fit import Extras, Result
from ddpg_lightning.training.real_results import result_of
from ddpg_lightning.training.real_run import RealRun, starting_policy

CHANGEABLE = (
    "stop.",
    "data.",
    "noise.sigma",
    "noise.entropy",
    "env.kwargs",
    "env.metrics",
    "require",
)


def start_real(config: Config, extras: Extras) -> Result:
    if problem := next(real_conflicts(config), ""):
        raise InputError(problem)
    if config.run_dir:
        RunFolder(config.run_dir).refuse_overwriting()
    if source := starting_policy(config):
        config = inheriting(config, source)
    with opened(config, extras) as (simulator, logs):
        rehearse(config, simulator)
        schedule.refuse_small_budget(config.stop, simulator.time_limit)
        with (folder := RunFolder.create(config)).locked():
            folder.refuse_overwriting()
            run = RealRun(config, folder, simulator, logs, extras.progress)
            if source:
                run.save(Path(source))
            return run.carry_on()


def resume_real(folder: RunFolder, overrides: Overrides, extras: Extras) -> Result:
    config = load_config(folder.config, overrides)
    changed = differing_keys(before := load_config(folder.config), config)
    if refused := [key for key in changed if not key.startswith(CHANGEABLE)]:
        start = [f"init_from={folder.path}"] * folder.policy.exists()
        raise InputError(
            f"a resumed run on real equipment cannot change {', '.join(refused)}. Start a new one, "
            f"with {shell_command(*start, f'data={folder.steps}')}"
        )
    if problem := next(real_conflicts(config), ""):
        raise InputError(problem)
    with folder.locked():
        if not changed and (summary := folder.read_summary()):
            return result_of(summary, folder)
        with opened(config, extras) as (simulator, logs):
            run = RealRun(config, folder, simulator, logs, extras.progress)
            run.take_over_from(before)
            return run.carry_on()


@contextlib.contextmanager
def opened(config: Config, extras: Extras) -> Iterator[tuple[Simulator, list[Episodes]]]:
    """The equipment, which is closed however the run ends, and any logs from before."""
    if extras.callbacks or extras.loggers:
        raise InputError("env.real has no Trainer of its own, so it takes no callbacks or logger")
    check_data(config.data)
    reward_of(config.data)
    equipment = open_equipment(config.env, config.policy, config.baseline, config.data.given)
    with contextlib.closing(equipment) as simulator:
        schedule.refuse_unlimited(config.stop, simulator.time_limit)
        rehearse_metrics(config, simulator)
        data, described = config.data, simulator.description()
        yield simulator, [read_logs(data, config.env, described, MOST_LOGGED)] if data.files else []
