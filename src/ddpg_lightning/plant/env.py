"""A fitted plant as an environment."""

import math
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from ddpg_lightning.config.loading import load_config
from ddpg_lightning.config.plugins import find_callable
from ddpg_lightning.config.schema import EnvConfig
from ddpg_lightning.config.values import checked_value
from ddpg_lightning.envs.spaces.actions import BoxActions
from ddpg_lightning.envs.spaces.observations import ObservationAdapter
from ddpg_lightning.errors import InputError
from ddpg_lightning.logs.task import Task
from ddpg_lightning.plant.file import read_plant
from ddpg_lightning.plant.model import FARTHEST, residuals
from ddpg_lightning.plant.plant import REWARD, Plant, Record
from ddpg_lightning.plant.series import features, pushed
from ddpg_lightning.storage.run_folder import RunFolder

LOGGED_RETURN = "logged_return"
STEPS_PREPARED = 200
# The other members follow the same actions, and are drawn to the played one at this rate.
PULL = 0.1
EXCESS_PENALTY = 0.5  # in the size of a logged reward

Reward = Callable[..., Any] | None


def fitted_plant(run: str = "", member: int | None = None, **given: float) -> gymnasium.Env:
    """A run's plant. Each episode is played by a member that training did not use, or by `member`.

    Any other argument holds a column of `data.given` at that value.
    """
    if not run:
        raise InputError("fitted_plant needs its run folder, as in env.kwargs.run=runs/tank")
    folder = RunFolder.existing(run)
    reward = load_config(folder.config).data.reward
    function = find_callable(reward, "data.reward") if reward else None
    return limited_env(read_plant(folder.plant), function, False, member, **given)


def limited_env(
    plant: Plant, reward: Reward, is_penalised: bool, /, member: int | None = None, **given: float
) -> gymnasium.Env:
    members = plant.trained_on if is_penalised else plant.held_out
    if member is not None:
        most = len(plant.model.weights) - 1
        members = [checked_value("env.kwargs.member", member, int, least=0, most=most)]
    env = FittedPlant(plant, reward, members, is_penalised, given)
    return gymnasium.wrappers.TimeLimit(env, plant.record.length)


def reward_task(record: Record, reward: Reward) -> Task:
    """Returns a Task whose `rewards_of` calls `data.reward` on flat rows."""
    adapters = ObservationAdapter(record.observation_space), BoxActions(record.action_space)
    return Task(EnvConfig(), *adapters, record.names, {}, reward, None, 0)


class FittedPlant(gymnasium.Env):
    """Replays a stretch of the logs under other actions.

    Each step adds what the model could not predict at that logged step. So noise and unmeasured
    disturbances are the plant's own, and the logged actions give the logged observations.
    """

    def __init__(
        self,
        plant: Plant,
        reward: Reward,
        members: list[int],
        is_penalised: bool,
        given: dict[str, float],
    ) -> None:
        self.plant, self.members, self.is_penalised = plant, members, is_penalised
        self.record = record = plant.record
        self.observation_space, self.action_space = record.observation_space, record.action_space
        self.task = reward_task(record, reward)
        columns = {record.names[each]: each for each in record.given}
        for name in given.keys() - columns.keys():
            raise InputError(f"env.kwargs: '{name}' is not in data.given, {list(columns)}")
        self.held = {columns[name]: checked_value(name, given[name], float) for name in given}
        for name in (record.names[each] for each in record.absent if each not in self.held):
            raise InputError(
                f"the logs have no '{name}', so env.kwargs or env.randomize must set it"
            )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        """Starts at a logged step, which the option `start` may name."""
        super().reset(seed=seed)
        plant, record, series = self.plant, self.record, self.record.series
        # Seeds in a row play different stretches, until there are no more.
        turn = self.np_random.integers(2**32) if seed is None else seed
        start = (options or {}).get("start", record.starts[turn % len(record.starts)])
        members = np.roll(self.members, self.np_random.integers(len(self.members))).tolist()
        self.playing = members = members if self.is_penalised else members[:1]
        self.model = plant.model.take(members)
        self.measurer = plant.measurer and plant.measurer.take(members)
        self.prepare(start)
        row = series.steps[[start] * len(members)]
        self.outputs = series.output_window(row, plant.history)[:, None]
        self.inputs = series.input_window(row[0], plant.history)
        self.seen = self.with_held(record.observations[row])
        self.logged_return = 0.0
        return self.observation(), {}

    def prepare(self, start: int) -> None:
        """Takes the next logged steps, and what each member fails to predict of them."""
        record, series = self.record, self.record.series
        steps = (start + np.arange(STEPS_PREPARED)) % len(series.steps)  # the logs begin again
        rows = series.steps[steps]
        self.residuals = residuals(self.model, series, self.plant.history, rows)
        if record.earlier:
            is_earlier = steps < record.logs.starts[record.earlier]
            self.residuals += is_earlier[:, None] * self.plant.shift[self.playing]
        if self.measurer:
            left = record.measures[steps] - self.measurer(record.transitions(steps))
            self.measure_residuals = np.nan_to_num(left)
        self.steps, self.at, self.ahead = steps, 0, self.with_held(record.observations[rows + 1])

    def with_held(self, observations: np.ndarray) -> np.ndarray:
        observations[:, list(self.held)] = list(self.held.values())
        return observations

    def observation(self) -> Any:
        return spaces.unflatten(self.observation_space, self.seen[0].copy())

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        record, seen = self.record, self.seen
        low, high, _ = self.task.actions.limits()
        action = np.minimum(np.maximum(np.ravel(action), low), high)
        self.seen = after = self.predict(action)
        actions = action[None].repeat(len(seen), axis=0)
        info = dict(zip(record.names, after[0].tolist(), strict=True))
        info.update(zip(record.action_names, action.tolist(), strict=True))
        if self.measurer:
            transitions = np.hstack([seen, actions, after, np.zeros((len(seen), 1))])
            measures = (
                self.measurer(transitions[:, None])[:, 0] + self.measure_residuals[:, self.at]
            )
            info.update(zip(record.measured, measures[0].tolist(), strict=True))
        terminated = record.terminates(self.outputs[0, 0, 0])
        if self.task.reward:
            rewards = self.task.rewards_of(seen, actions, after)
        elif terminated:
            rewards = np.array([record.ending_reward])
        else:
            rewards = measures[:, record.measured.index(REWARD)]
        reward = float(rewards[0])
        if self.is_penalised:
            excess = math.log1p(record.excess(seen[0], action))
            reward -= float(rewards.std()) + EXCESS_PENALTY * record.reward_size * excess
        if not (self.held or record.earlier):
            self.logged_return += record.logs.rewards[self.steps[self.at]]
            info[LOGGED_RETURN] = self.logged_return
        self.at += 1
        if self.at == STEPS_PREPARED:
            self.prepare(self.steps[-1] + 1)
        return self.observation(), reward, terminated, False, info

    def predict(self, action: np.ndarray) -> np.ndarray:
        """Moves each member on by a step, and gives their next observations."""
        record, series, count = self.record, self.record.series, len(self.seen)
        inputs = np.concatenate([action, self.seen[0, record.drivers], [0.0]])
        inputs = np.append((inputs - series.input_centre) / series.input_scale, 0.0)
        self.inputs = pushed(self.inputs, inputs)
        driving = features(self.inputs)[None, None].repeat(count, axis=0)
        change = self.model(np.concatenate([features(self.outputs), driving], axis=-1))
        outputs = self.outputs[:, :, 0] + change + self.residuals[:, self.at, None]
        self.outputs = pushed(self.outputs, np.minimum(np.maximum(outputs, -FARTHEST), FARTHEST))
        self.outputs += PULL * (self.outputs[0] - self.outputs)
        after: np.ndarray = self.ahead[self.at][None].repeat(count, axis=0)
        after[:, record.predicted] = self.outputs[:, 0, 0] * series.scale + series.centre
        return after
