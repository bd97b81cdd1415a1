"""`env.real`: plays the equipment, learns on a model between episodes, and keeps what is proved."""

import contextlib
import dataclasses
import json
import logging
import math
import os
import shutil
import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ddpg_lightning.config.bounds import bounds_of
from ddpg_lightning.config.fitted import real_conflicts
from ddpg_lightning.config.forms import names_code
from ddpg_lightning.config.loading import Overrides, config_to_yaml, differing_keys, load_config
from ddpg_lightning.config.schema import Config, EnvConfig
from ddpg_lightning.envs.controllers import ControllerMaker
from ddpg_lightning.envs.metrics import with_reductions
from ddpg_lightning.envs.simulator import Simulator
from ddpg_lightning.errors import InputError, Interrupted, RunError, SimulatorError
from ddpg_lightning.evaluation.baselines import fallback_for
from ddpg_lightning.evaluation.players import ControllerPlayer, Player, PolicyPlayer
from ddpg_lightning.experience.seeds import EpisodeSeeds
from ddpg_lightning.logs.episodes import Episodes
from ddpg_lightning.logs.reading import read_logs
from ddpg_lightning.logs.sources import check_data
from ddpg_lightning.plant import evidence
from ddpg_lightning.plant.equipment import Backup, open_equipment, play_episode
from ddpg_lightning.plant.file import save_plant
from ddpg_lightning.plant.identify import identify, refuse_uninformative
from ddpg_lightning.plant.plant import Plant
from ddpg_lightning.plant.recording import MOST_LOGGED, record_of, reward_of
from ddpg_lightning.plant.report import draw_fit
from ddpg_lightning.plant.step_log import StepLog
from ddpg_lightning.policy.export.samples import kept_samples
from ddpg_lightning.policy.file import read_policy, save_policy
from ddpg_lightning.storage.atomic import write_atomically
from ddpg_lightning.storage.csv_log import CsvLog
from ddpg_lightning.storage.run_folder import RunFolder, files_to_start_from
from ddpg_lightning.text import distinct_names, shell_command
from ddpg_lightning.training.candidates import inheriting, on_model, rehearse
from ddpg_lightning.training.fit import Extras, Result, start_run
from ddpg_lightning.training.from_logs import on_plant, with_memory
from ddpg_lightning.versions import VERSIONS, refuse_newer

log = logging.getLogger(__name__)

# The first model waits for this many steps, and each later one until they grow by this factor.
FIRST_STEPS, GROWTH = 200, 1.8
CHANGEABLE = ("stop.", "data.", "noise.sigma", "env.kwargs")
COLUMNS = "episode", "steps", "length", "return", "policy", "seed"


@dataclasses.dataclass
class State:
    """real.json. Policies are numbered from 0, the starting one."""

    version: int = VERSIONS["real"]
    saved: int = 0
    trial: int | None = None  # the policy that plays in its place
    gain: float = 0.0  # that the model predicts for it
    verdicts: list[str] = dataclasses.field(default_factory=list)  # on policy 1 and on
    latest: int = 0  # the one from which the next is trained
    learned_at: tuple[int, int] = (0, 0)  # steps and episodes
    episodes: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    seconds: float = 0.0


def start_real(config: Config, extras: Extras) -> Result:
    if problem := next(real_conflicts(config), ""):
        raise InputError(problem)
    if config.run_dir:
        RunFolder(config.run_dir).refuse_overwriting()
    if source := starting_policy(config):
        config = inheriting(config, source)
    with opened(config, extras) as (simulator, logs):
        rehearse(config, simulator)
        with (folder := RunFolder.create(config)).locked():
            folder.refuse_overwriting()
            run = RealRun(config, folder, simulator, logs, extras.progress)
            if source:
                run.save(Path(source))
            return run.carry_on()


def resume_real(folder: RunFolder, overrides: Overrides, extras: Extras) -> Result:
    config = load_config(folder.config, overrides)
    changed = differing_keys(load_config(folder.config), config)
    if refused := [key for key in changed if not key.startswith(CHANGEABLE)]:
        raise InputError(
            f"a resumed run on real equipment cannot change {', '.join(refused)}. Start a new one, "
            f"with {shell_command(f'init_from={folder.path}', f'data={folder.steps}')}"
        )
    if problem := next(real_conflicts(config), ""):
        raise InputError(problem)
    with folder.locked():
        if not changed and (summary := folder.read_summary()):
            return result_of(summary, folder)
        with opened(config, extras) as (simulator, logs):
            return RealRun(config, folder, simulator, logs, extras.progress).carry_on()


def starting_policy(config: Config) -> str | None:
    """None where the run starts from the user's own controller."""
    if names_code(config.imitate) and not os.path.exists(str(config.imitate)):
        return None
    return config.init_from or config.imitate


@contextlib.contextmanager
def opened(config: Config, extras: Extras) -> Iterator[tuple[Simulator, list[Episodes]]]:
    """The equipment, which is closed however the run ends, and any logs from before."""
    if extras.callbacks or extras.loggers:
        raise InputError("env.real has no Trainer of its own, so it takes no callbacks or logger")
    check_data(config.data)
    reward_of(config)
    with contextlib.closing(open_equipment(config)) as simulator:
        data, described = config.data, simulator.description()
        yield simulator, [read_logs(data, config.env, described, MOST_LOGGED)] if data.files else []


def result_of(summary: dict[str, Any], folder: RunFolder) -> Result:
    if not folder.policy.exists():
        more = shell_command("--resume", folder.path, f"stop.max_steps={2 * summary['steps']}")
        raise RunError(
            f"no policy proved better than your controller in {summary['steps']:,} steps, so none "
            f"is saved. Keep the controller, or carry on with: {more}"
        )
    return Result(summary, folder.path, read_policy(folder.policy))


class RealRun:
    def __init__(
        self,
        config: Config,
        folder: RunFolder,
        simulator: Simulator,
        logs: list[Episodes],
        shows_progress: bool,
    ) -> None:
        self.config, self.folder, self.simulator, self.logs = config, folder, simulator, logs
        self.say = (lambda text: print(text, flush=True)) if shows_progress else log.info
        self.bounds = with_reductions(bounds_of(config.require), config.env.metrics)
        names = list(simulator.observations.labels(config.env.names))
        keys = sorted(simulator.metrics.keys)
        self.log = StepLog(folder.steps, names, simulator.action_labels, keys)
        self.state = read_state(folder.real) if folder.real.exists() else State()
        self.began = time.monotonic() - self.state.seconds

    def carry_on(self) -> Result:
        config, folder, table = self.config, self.folder, CsvLog(self.folder.episodes)
        portable = dataclasses.replace(config, run_dir=None)
        write_atomically(folder.config, config_to_yaml(portable).encode())
        folder.summary.unlink(missing_ok=True)
        if not table.path.exists():
            table.append(*COLUMNS, *distinct_names(self.simulator.metrics.reductions, COLUMNS))
        self.say(f"Tuning on the real {config.env.id}, in {folder.path}")
        try:
            while not (reason := self.spent()):
                if self.is_due():
                    self.learn(trains=True)
                    continue  # that may have used up the time
                episode = self.play()
                episode["steps"] = self.log.steps
                table.append(*(episode[name] for name in COLUMNS), *episode["metrics"].values())
            if self.state.trial:
                self.learn(trains=False)
        except (RunError, InputError, Interrupted) as error:
            if isinstance(error, SimulatorError) and self.state.trial:
                self.end_trial(f"withdrawn, since {error}")
            resume = shell_command("--resume", folder.path)
            error.add_note(f"{folder.steps} holds every step played. Carry on with: {resume}")
            raise
        finally:
            table.close()
        summary = self.summary(reason)
        write_atomically(folder.summary, json.dumps(summary, indent=2).encode() + b"\n")
        return result_of(summary, folder)

    def steps_left(self) -> float:
        return (self.config.stop.max_steps or math.inf) - self.log.steps

    def spent(self) -> str | None:
        stop = self.config.stop
        left = {
            "max_steps": self.steps_left(),
            "max_episodes": (stop.max_episodes or math.inf) - self.log.begun,
            "max_minutes": 60 * (stop.max_minutes or math.inf) - (time.monotonic() - self.began),
        }
        return next((name for name, each in left.items() if each <= 0), None)

    def is_due(self) -> bool:
        """Whether there is enough that is new to learn from, and enough budget left for a trial."""
        (steps, episodes), fewest = self.state.learned_at, evidence.FEWEST_EPISODES
        if min(len(self.state.episodes) - episodes, len(self.played(self.state.saved))) < fewest:
            return False
        has_room = self.steps_left() >= fewest * self.log.steps / self.log.begun
        has_room &= (self.config.stop.max_episodes or math.inf) - self.log.begun >= fewest
        return has_room and self.log.steps >= max(FIRST_STEPS, GROWTH * steps)

    def played(self, policy: int) -> list[dict[str, Any]]:
        return [
            each for each in self.state.episodes if each["policy"] == policy and each["is_whole"]
        ]

    def candidate(self, number: int) -> Path:
        return self.folder.candidates / str(number)

    def player(self, number: int, env: EnvConfig) -> Player:
        path = self.folder.policy if number == self.state.saved else self.candidate(number)
        if number == 0 and not starting_policy(self.config):
            return ControllerPlayer(env, ControllerMaker(self.config.imitate, "imitate"))
        policy = read_policy(path)
        return PolicyPlayer(
            env, policy, fallback=fallback_for(policy.config, env, self.config.baseline)
        )

    def play(self) -> dict[str, Any]:
        state, env, backup = self.state, self.simulator.config, None
        number, usual = state.trial or state.saved, self.played(state.saved)
        if state.trial:
            rewards = [self.log.episodes[each["episode"]].rewards for each in usual]
            backup = Backup(self.player(state.saved, env), evidence.floor_of(rewards, state.gain))
        seed = EpisodeSeeds(self.config.seed).training(self.log.begun)
        playing = (number, self.player(number, env)), seed, self.steps_left(), backup
        state.episodes.append(
            episode := play_episode(self.simulator, self.log, self.config, *playing)
        )
        note = ", on trial" * bool(backup) + " | cut short" * (not episode["is_whole"])
        self.say(
            f"episode {self.log.begun:,} | {self.log.steps:,} steps | "
            f"return {episode['return']:.5g} | policy {number}{note}"
        )
        if backup and (episode["is_whole"] or episode["is_handed_over"]):
            tried = self.played(number) if episode["is_whole"] else [episode]
            if cause := evidence.failing(tried, usual, backup.floor, self.bounds):
                state.latest = state.saved
                self.end_trial(f"withdrawn, since {cause}")
        self.write_state()
        return episode

    def learn(self, trains: bool) -> None:
        """Fits the model again, closes any trial, and trains the next policy."""
        state, simulator = self.state, self.simulator
        logs = Episodes.joined([*self.logs, *self.log.episodes.values()])
        earlier = len(logs.lengths) - len(self.log.episodes)
        seen, acted = simulator.observations.space, simulator.actions.space
        record = record_of(logs, seen, acted, self.config, earlier=earlier)
        plant = identify(record, self.config.seed)
        save_plant(plant, self.folder.plant)
        draw_fit(plant, self.folder.fit)
        env = on_plant(on_model(self.config), plant, is_penalised=False).env
        if state.trial:
            new, old = self.played(state.trial), self.played(state.saved)
            places = [earlier + list(self.log.episodes).index(each["episode"]) for each in new]
            if evidence.is_proved(new, old, self.player(state.saved, env), record, places):
                self.save(self.candidate(state.trial))
                state.saved = state.trial
            self.end_trial("proved better" if state.saved == state.trial else "not proved better")
        if trains:
            self.propose(plant, env)
        state.learned_at = self.log.steps, len(state.episodes)
        self.write_state()

    def propose(self, plant: Plant, env: EnvConfig) -> None:
        state, number = self.state, len(self.state.verdicts) + 1
        try:
            refuse_uninformative(plant.record)
        except InputError as error:
            self.say(f"No new policy yet: {str(error).removeprefix('data: ').partition('. ')[0]}.")
            return
        self.say(f"Training policy {number} on the model. The equipment waits.")
        config = on_model(self.config, self.candidate(state.latest) if state.latest else None)
        shutil.rmtree(self.candidate(number), ignore_errors=True)  # of a run that was stopped there
        with quietly():
            config = config if config.init_from else with_memory(config, plant)
            config.run_dir = str(self.candidate(number))
            start_run(on_plant(config, plant), Extras(False, (), ()))
        players = self.player(number, env), self.player(state.saved, env)
        state.gain = evidence.predicted_gain(*players, plant.record, self.bounds)
        state.verdicts.append("on trial")
        state.trial = state.latest = number
        if state.gain:
            self.say(
                f"Policy {number} goes on trial: the model predicts a gain of {state.gain:.4g}."
            )
        else:
            self.end_trial("not tried, since the model is not sure of a gain")

    def end_trial(self, verdict: str) -> None:
        state = self.state
        self.say(f"Policy {state.trial} is {verdict}. Policy {state.saved} is the saved one.")
        state.verdicts[-1], state.trial = verdict, None
        self.write_state()

    def save(self, source: Path) -> None:
        policy = read_policy(files_to_start_from(str(source))[0])
        seen = policy.seen and policy.seen._replace(samples=kept_samples(policy, source))
        guarded = dataclasses.replace(policy.config, guard=self.config.policy.guard)
        policy = dataclasses.replace(policy, env=self.config.env, config=guarded, seen=seen)
        save_policy(policy, self.folder)

    def write_state(self) -> None:
        self.state.seconds = time.monotonic() - self.began
        write_atomically(self.folder.real, json.dumps(vars(self.state)).encode())

    def summary(self, reason: str) -> dict[str, Any]:
        state, config = self.state, self.config
        first, saved = (evidence.returns_of(self.played(each)) for each in (0, state.saved))
        return {
            "version": VERSIONS["summary"],
            "solved": False,
            "stop_reason": reason,
            "threshold": None,
            "episodes": self.log.begun,
            "steps": self.log.steps,
            "eval_steps": 0,
            "seconds": round(state.seconds, 3),
            "best_return": statistics.fmean(saved) if saved else None,
            "best_episodes": len(saved),
            "cautions": [],
            **{"env": config.env.id, "algorithm": config.algorithm, "seed": config.seed},
            "real": {
                "policy": state.saved,
                "starting_return": statistics.fmean(first) if first else None,
                "starting_episodes": len(first),
                "verdicts": state.verdicts,
            },
        }


def read_state(path: Path) -> State:
    try:
        refuse_newer("real", (known := json.loads(path.read_bytes()))["version"], path)
        return State(**known)
    except (json.JSONDecodeError, LookupError, TypeError) as error:
        raise InputError(f"{path} is damaged ({error!r:.100})") from None


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """A candidate's run has its cautions in its own summary."""
    ours = logging.getLogger("ddpg_lightning")
    level = ours.level
    ours.setLevel(logging.ERROR)
    try:
        yield
    except BaseException as error:
        error.__notes__ = []  # on how to resume that run, and not ours
        raise
    finally:
        ours.setLevel(level)
