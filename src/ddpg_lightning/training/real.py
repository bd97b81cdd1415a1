"""`env.real`: plays the equipment, learns on a model between episodes, and keeps what is proved."""

import contextlib
import dataclasses
import itertools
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

from ddpg_lightning.config.bounds import bound_text, bounds_of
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
from ddpg_lightning.plant import evidence, schedule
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
from ddpg_lightning.storage.csv_text import csv_text
from ddpg_lightning.storage.run_folder import RunFolder, files_to_start_from
from ddpg_lightning.text import distinct_names, shell_command
from ddpg_lightning.training.candidates import inheriting, on_model, rehearse, rehearse_metrics
from ddpg_lightning.training.fit import Extras, Result, start_run
from ddpg_lightning.training.from_logs import on_plant, with_memory
from ddpg_lightning.versions import VERSIONS, refuse_newer

log = logging.getLogger(__name__)

CHANGEABLE = ("stop.", "data.", "noise.sigma", "env.kwargs", "env.metrics", "require")
NO_ROOM, ON_EQUIPMENT = "no_room_for_trial", ", on the equipment"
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
    # The last columns of steps.csv and of episodes.csv. Resuming may add to them.
    keys: list[str] = dataclasses.field(default_factory=list)
    metrics: list[str] = dataclasses.field(default_factory=list)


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
        schedule.refuse_unlimited(config.stop, simulator.time_limit)
        rehearse_metrics(config, simulator)
        data, described = config.data, simulator.description()
        yield simulator, [read_logs(data, config.env, described, MOST_LOGGED)] if data.files else []


def result_of(summary: dict[str, Any], folder: RunFolder) -> Result:
    if not folder.policy.exists():
        budget = summary["real"].get("next_trial_needs") or [
            f"stop.max_steps={2 * summary['steps']}"
        ]
        more = shell_command("--resume", folder.path, *budget)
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
        self.state = state = read_state(folder.real) if folder.real.exists() else State()
        state.keys = list(dict.fromkeys([*state.keys, *sorted(simulator.metrics.keys)]))
        self.log = StepLog(folder.steps, names, simulator.action_labels, state.keys)
        self.began = time.monotonic() - self.state.seconds

    def take_over_from(self, before: Config) -> None:
        """Withdraws a trial whose evidence was lost, or was gathered under other terms."""
        state, metrics = self.state, self.config.env.metrics
        recorded = max((each["episode"] for each in state.episodes), default=0)
        if state.trial and self.log.last_player == state.trial and self.log.begun > recorded:
            self.withdraw("the run was killed while it played")
        if (before.env.metrics, before.require) != (metrics, self.config.require):
            stale = {name for name, each in before.env.metrics.items() if each != metrics.get(name)}
            for episode, name in itertools.product(state.episodes, stale):
                episode["metrics"].pop(name, None)
            # The model must see any new metric before a policy is trained on it.
            state.learned_at = state.learned_at[0], len(state.episodes)
            if state.trial:
                self.withdraw("env.metrics or require changed")

    def episode_table(self) -> CsvLog:
        """With a column for each metric that the run has ever had."""
        state, path = self.state, self.folder.episodes
        known = state.metrics
        state.metrics = list(dict.fromkeys([*known, *self.simulator.metrics.reductions]))
        if state.metrics != known or not path.exists():
            rows = path.read_bytes().partition(b"\n")[2] if path.exists() else b""
            header = [*COLUMNS, *distinct_names(state.metrics, COLUMNS)]
            write_atomically(path, csv_text([header]).encode() + rows)
        return CsvLog(path)

    def carry_on(self) -> Result:
        config, folder, table = self.config, self.folder, self.episode_table()
        self.write_state()
        portable = dataclasses.replace(config, run_dir=None)
        write_atomically(folder.config, config_to_yaml(portable).encode())
        folder.summary.unlink(missing_ok=True)
        self.say(f"Tuning on the real {config.env.id}, in {folder.path}")
        try:
            while not (reason := self.spent()):
                if not (self.episodes_to_learning() or self.next_trial_needs()):
                    self.learn(trains=True)
                    continue  # that may have used up the time
                with self.evidence_kept():
                    episode = self.play()
                episode["steps"] = self.log.steps
                figures = map(episode["metrics"].get, self.state.metrics)
                table.append(*(episode[name] for name in COLUMNS), *figures)
                self.note_broken_bounds()
            self.simulator.close()  # or a cut episode's last action would hold during the fit
            if reason == NO_ROOM:
                needed = " ".join(self.next_trial_needs())
                self.say(f"Stopped, since the budget has no room for a trial. That takes {needed}.")
            if self.state.trial:
                self.learn(trains=False)
        except (RunError, InputError, Interrupted) as error:
            resume = shell_command("--resume", folder.path)
            error.add_note(f"{folder.steps} holds every step played. Carry on with: {resume}")
            raise
        finally:
            table.close()
            self.note_broken_bounds()
        summary = self.summary(reason)
        write_atomically(folder.summary, json.dumps(summary, indent=2).encode() + b"\n")
        for caution in summary["cautions"]:
            log.warning("%s", caution)
        return result_of(summary, folder)

    @contextlib.contextmanager
    def evidence_kept(self) -> Iterator[None]:
        """However an episode is stopped, its metrics so far are kept, and any trial is over."""
        state, simulator, begun = self.state, self.simulator, self.log.begun
        count, number = len(state.episodes), state.trial or state.saved
        try:
            yield
        except BaseException as error:
            if self.log.begun > begun and len(state.episodes) == count:
                place = {"episode": self.log.begun, "policy": number, "seed": simulator.seed}
                state.episodes.append(
                    place | {"metrics": simulator.metrics.reduced(), "is_whole": False}
                )
            if state.trial:
                is_fault = isinstance(error, SimulatorError)
                self.withdraw(str(error) if is_fault else "the run was stopped while it played")
            self.write_state()
            raise

    def steps_left(self) -> float:
        return (self.config.stop.max_steps or math.inf) - self.log.steps

    def spent(self) -> str | None:
        stop = self.config.stop
        left = {
            "max_steps": self.steps_left(),
            "max_episodes": (stop.max_episodes or math.inf) - self.log.begun,
            "max_minutes": 60 * (stop.max_minutes or math.inf) - (time.monotonic() - self.began),
        }
        is_stuck = not self.state.trial and self.next_trial_needs()
        reasons = (name for name, each in left.items() if each <= 0)
        return next(reasons, NO_ROOM if is_stuck else None)

    def length(self) -> float:
        """Of an episode. Before any is whole, the time limit, or what it is known to reach."""
        if whole := [each["length"] for each in self.state.episodes if each["is_whole"]]:
            return schedule.usual_length(whole)
        cut = (len(each.rewards) for each in self.log.episodes.values())
        return self.simulator.time_limit or max(cut, default=math.inf)

    def episodes_to_learning(self) -> int:
        state, (steps, episodes) = self.state, self.state.learned_at
        fresh = min(len(state.episodes) - episodes, len(self.played(state.saved)))
        return schedule.episodes_to_learning(self.log.steps, steps, fresh, self.length())

    def next_trial_needs(self) -> list[str]:
        """The budgets that are too small for it, as overrides."""
        if (length := self.length()) == math.inf:
            return []
        more = self.episodes_to_learning() + evidence.FEWEST_EPISODES
        steps = self.log.steps + math.ceil(more * length)
        return schedule.shortfall(self.config.stop, steps, self.log.begun + more)

    def most_steps(self) -> float:
        """A first episode that outlasts a quarter of the budget leaves no room for a trial."""
        if self.simulator.time_limit or any(each["is_whole"] for each in self.state.episodes):
            return self.steps_left()
        return math.ceil(self.steps_left() / (1 + evidence.FEWEST_EPISODES))

    def begun_by(self, policy: int) -> list[dict[str, Any]]:
        return [each for each in self.state.episodes if each["policy"] == policy]

    def played(self, policy: int) -> list[dict[str, Any]]:
        return [each for each in self.begun_by(policy) if each["is_whole"]]

    def broken_by(self, policy: int) -> list[str]:
        verdicts = evidence.broken(self.bounds, self.begun_by(policy), self.config.env.metrics)
        return [bound_text(each) + ON_EQUIPMENT for each in verdicts]

    def note_broken_bounds(self) -> None:
        """In the saved policy's file, in place of what the equipment had shown of them before."""
        if not (self.bounds and self.begun_by(self.state.saved) and self.folder.policy.exists()):
            return
        policy = read_policy(self.folder.policy)
        ours = [f" {each.limit:g} on {each.metric}" for each in self.bounds]
        others = [
            text
            for text in policy.broken_bounds
            if not (text.endswith(ON_EQUIPMENT) and any(each in text for each in ours))
        ]
        if (broken := (*others, *self.broken_by(self.state.saved))) != policy.broken_bounds:
            save_policy(dataclasses.replace(policy, broken_bounds=broken), self.folder)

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
        playing = (number, self.player(number, env)), seed, self.most_steps(), backup
        state.episodes.append(
            episode := play_episode(self.simulator, self.log, self.config, *playing)
        )
        note = ", on trial" * bool(backup) + " | cut short" * (not episode["is_whole"])
        self.say(
            f"episode {self.log.begun:,} | {self.log.steps:,} steps | "
            f"return {episode['return']:.5g} | policy {number}{note}"
        )
        if backup:
            sides = self.begun_by(number), self.begun_by(state.saved)
            if cause := evidence.failing(*sides, backup.floor, self.bounds, env.metrics):
                self.withdraw(cause)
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
            refuse_uninformative(plant.record, is_exact=not self.logs)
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
        state.gain = evidence.predicted_gain(*players, self.bounds)
        state.verdicts.append("on trial")
        state.trial = state.latest = number
        if state.gain:
            self.say(
                f"Policy {number} goes on trial: the model predicts a gain of {state.gain:.4g}."
            )
        else:
            self.end_trial("not tried, since the model is not sure of a gain")

    def withdraw(self, cause: str) -> None:
        self.state.latest = self.state.saved
        self.end_trial(f"withdrawn, since {cause}")

    def end_trial(self, verdict: str) -> None:
        state, number = self.state, self.state.trial
        state.verdicts[-1], state.trial = verdict, None
        self.write_state()
        self.say(f"Policy {number} is {verdict}. Policy {state.saved} is the saved one.")

    def save(self, source: Path) -> None:
        policy = read_policy(files_to_start_from(str(source))[0])
        seen = policy.seen and policy.seen._replace(samples=kept_samples(policy, source))
        guarded = dataclasses.replace(policy.config, guard=self.config.policy.guard)
        policy = dataclasses.replace(policy, env=self.config.env, config=guarded, seen=seen)
        save_policy(policy, self.folder)

    def write_state(self) -> None:
        self.state.seconds = time.monotonic() - self.began
        write_atomically(self.folder.real, json.dumps(vars(self.state)).encode())

    def cautions(self) -> list[str]:
        return [
            f"Policy {number}{', THE SAVED ONE,' * (number == self.state.saved)} BROKE the bound "
            f"{text}."
            for number in range(len(self.state.verdicts) + 1)
            for text in self.broken_by(number)
        ]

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
            "cautions": self.cautions(),
            **{"env": config.env.id, "algorithm": config.algorithm, "seed": config.seed},
            "real": {
                "policy": state.saved,
                "starting_return": statistics.fmean(first) if first else None,
                "starting_episodes": len(first),
                "verdicts": state.verdicts,
                "next_trial_needs": self.next_trial_needs(),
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
