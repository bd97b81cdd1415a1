"""Plays the equipment, learns on a model between episodes, and keeps the policy that is proved."""

import contextlib
import dataclasses
import itertools
import json
import logging
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ddpg_lightning.config.bounds import bounds_of
from ddpg_lightning.config.forms import names_code
from ddpg_lightning.config.loading import config_to_yaml
from ddpg_lightning.config.schema import Config, EnvConfig
from ddpg_lightning.envs.controllers import ControllerMaker
from ddpg_lightning.envs.metrics import with_reductions
from ddpg_lightning.envs.simulator import Simulator
from ddpg_lightning.errors import InputError, Interrupted, RunError, SimulatorError
from ddpg_lightning.evaluation.baselines import fallback_for
from ddpg_lightning.evaluation.players import ControllerPlayer, Player, PolicyPlayer
from ddpg_lightning.experience.seeds import EpisodeSeeds
from ddpg_lightning.logs.episodes import Episodes
from ddpg_lightning.plant import evidence
from ddpg_lightning.plant.equipment import Backup, play_episode
from ddpg_lightning.plant.file import save_plant
from ddpg_lightning.plant.identify import identify, refuse_uninformative
from ddpg_lightning.plant.plant import Plant
from ddpg_lightning.plant.recording import record_of
from ddpg_lightning.plant.report import draw_fit
from ddpg_lightning.plant.schedule import NO_ROOM, RealBudget
from ddpg_lightning.plant.state import State, read_state
from ddpg_lightning.plant.step_log import StepLog
from ddpg_lightning.policy.export.samples import kept_samples
from ddpg_lightning.policy.file import read_policy, save_policy
from ddpg_lightning.storage.atomic import write_atomically
from ddpg_lightning.storage.run_folder import RunFolder, files_to_start_from
from ddpg_lightning.text import shell_command
from ddpg_lightning.training.candidates import on_model
from ddpg_lightning.training.fit import Extras, Result, start_run
from ddpg_lightning.training.from_logs import on_plant, with_memory
from ddpg_lightning.training.real_results import (
    COLUMNS,
    episode_table,
    note_broken_bounds,
    result_of,
    summarise,
)

log = logging.getLogger(__name__)


def starting_policy(config: Config) -> str | None:
    """None where the run starts from the user's own controller."""
    if names_code(config.imitate) and not os.path.exists(str(config.imitate)):
        return None
    return config.init_from or config.imitate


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
        self.budget = RealBudget(config.stop, simulator.time_limit, state, self.log)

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

    def carry_on(self) -> Result:
        config, folder, state, budget = self.config, self.folder, self.state, self.budget
        table = episode_table(state, folder.episodes, self.simulator.metrics.reductions)
        self.write_state()
        portable = dataclasses.replace(config, run_dir=None)
        write_atomically(folder.config, config_to_yaml(portable).encode())
        folder.summary.unlink(missing_ok=True)
        self.say(f"Tuning on the real {config.env.id}, in {folder.path}")
        try:
            while not (reason := budget.spent()):
                if not (budget.episodes_to_learning() or budget.next_trial_needs()):
                    self.learn(trains=True)
                    continue  # that may have used up the time
                with self.evidence_kept():
                    episode = self.play()
                episode["steps"] = self.log.steps
                figures = map(episode["metrics"].get, state.metrics)
                table.append(*(episode[name] for name in COLUMNS), *figures)
                note_broken_bounds(config, state, folder)
            self.simulator.close()  # or a cut episode's last action would hold during the fit
            if reason == NO_ROOM:
                needed = " ".join(budget.next_trial_needs())
                self.say(f"Stopped, since the budget has no room for a trial. That takes {needed}.")
            if state.trial:
                self.learn(trains=False)
        except (RunError, InputError, Interrupted) as error:
            resume = shell_command("--resume", folder.path)
            error.add_note(f"{folder.steps} holds every step played. Carry on with: {resume}")
            raise
        finally:
            table.close()
            note_broken_bounds(config, state, folder)
        summary = summarise(config, budget, reason)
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
        number, usual = state.trial or state.saved, state.played(state.saved)
        if state.trial:
            rewards = [self.log.episodes[each["episode"]].rewards for each in usual]
            backup = Backup(self.player(state.saved, env), evidence.floor_of(rewards, state.gain))
        seed = EpisodeSeeds(self.config.seed).training(self.log.begun)
        playing = (number, self.player(number, env)), seed, self.budget.most_steps(), backup
        sigma, max_move = float(self.config.noise.sigma), self.config.policy.max_move
        episode = play_episode(self.simulator, self.log, sigma, max_move, *playing)
        state.episodes.append(episode)
        note = ", on trial" * bool(backup) + " | cut short" * (not episode["is_whole"])
        self.say(
            f"episode {self.log.begun:,} | {self.log.steps:,} steps | "
            f"return {episode['return']:.5g} | policy {number}{note}"
        )
        if backup:
            sides = state.begun_by(number), state.begun_by(state.saved)
            if cause := evidence.failing(*sides, backup.floor, self.bounds, env.metrics):
                self.withdraw(cause)
        self.write_state()
        return episode

    def fit(self) -> tuple[Plant, EnvConfig]:
        """A model of all the steps so far, and the environment that plays it with no penalty."""
        logs = Episodes.joined([*self.logs, *self.log.episodes.values()])
        earlier = len(logs.lengths) - len(self.log.episodes)
        seen, acted = self.simulator.observations.space, self.simulator.actions.space
        described = self.config.env, self.config.data, self.config.policy.track
        record = record_of(logs, seen, acted, *described, earlier=earlier)
        plant = identify(record, self.config.seed)
        save_plant(plant, self.folder.plant)
        draw_fit(plant, self.folder.fit)
        return plant, on_plant(on_model(self.config), plant, is_penalised=False).env

    def place_of(self, episode: dict[str, Any], plant: Plant) -> int:
        return plant.record.earlier + list(self.log.episodes).index(episode["episode"])

    def learn(self, trains: bool) -> None:
        """Fits the model again, closes any trial, and trains the next policy."""
        state, (plant, env) = self.state, self.fit()
        if state.trial:
            new, old = state.played(state.trial), state.played(state.saved)
            places = [self.place_of(each, plant) for each in new]
            if evidence.is_proved(new, old, self.player(state.saved, env), plant.record, places):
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
        self.state.seconds = self.budget.seconds()
        self.state.write(self.folder.real)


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
