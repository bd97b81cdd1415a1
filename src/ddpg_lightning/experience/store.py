"""Keeps what was played: the replay, and the statistics and side tables that follow it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ddpg_lightning.errors import InputError
from ddpg_lightning.experience import migration
from ddpg_lightning.experience.costs import Cost
from ddpg_lightning.experience.dual_replay import SecondBuffer
from ddpg_lightning.experience.episode import Episode
from ddpg_lightning.experience.hindsight import Hindsight
from ddpg_lightning.experience.other_goals import REWARD, OtherGoals
from ddpg_lightning.experience.priorities import Priorities
from ddpg_lightning.experience.recipe import Hyperparameters
from ddpg_lightning.experience.replay import IMITATION, Replay
from ddpg_lightning.experience.sampling import observations_at
from ddpg_lightning.experience.scaling import Scaling

EVENTFUL_WEIGHT = 10  # in the scaling, which must suit what is drawn
SCALING_SAMPLE = 2048
# Of the episodes under way, outside the replay. Working on them takes a few times as much.
NUMBERS_HELD = 2_000_000


class Store:
    def __init__(
        self,
        replay: Replay,
        scaling: Scaling,
        costs: Sequence[Cost],
        hindsight: Hindsight | None,
        priorities: Priorities | None,
        second_buffer: SecondBuffer | None,
        simulators: int,
    ) -> None:
        self.replay, self.scaling, self.costs, self.hindsight = replay, scaling, costs, hindsight
        self.priorities, self.second_buffer = priorities, second_buffer
        scaling.goals = hindsight.places if hindsight else None
        self.logged_steps = 0  # the replay's first
        inputs = len(scaling.mean) + replay.layout.stack * replay.layout.pixels
        self.steps_held = max(1, NUMBERS_HELD // (inputs * simulators))
        self.refusal: InputError | None = None  # of `replay.hindsight=true`, found in mid-run

    def add(self, episode: Episode, gamma: float, begins: bool = True) -> None:
        """Stores the episode's new steps. Unless it `begins`, they continue the latest stored."""
        if inputs := episode.inputs[(first := episode.stored) :]:
            frames = np.array(inputs)[:, -len(episode.observation) :]
            steps = frames, episode.actions[first:], episode.rewards[first:]
            more = {"measures": np.array(episode.measures[first:])} if self.costs else {}
            if targets := episode.imitation_targets[first:]:
                more[IMITATION] = np.column_stack([targets, np.ones(len(targets))])
            self.replay.add(*steps, episode.observation, episode.terminated, begins, **more)
            episode.stored += len(inputs)
        while episode.other_goals:
            decision, others = episode.other_goals.pop(0)
            self.add_goals(self.replay.steps.added - episode.stored + decision, others, gamma)
        episode.steps_stored = episode.length
        if len(episode.inputs) - episode.observed >= self.steps_held:
            self.observe(episode, gamma)

    def add_goals(self, first: int, others: OtherGoals, gamma: float) -> None:
        """Keeps the other goals of the steps from index `first` on, unless they would be false."""
        if not (hindsight := self.hindsight):
            return
        if not hindsight.guard.admits(others.paid):
            if hindsight.guard.has_failed:
                self.refusal = hindsight.refusal()
                self.hindsight = self.scaling.goals = None
            return
        eventful = hindsight.store(self.replay, first, others)
        if len(eventful := eventful[eventful >= self.replay.oldest]):
            inputs = observations_at(self.replay, eventful).astype(float)
            self.scaling.observe_inputs(inputs, EVENTFUL_WEIGHT)
        self.scaling.observe_relabelled(others.goals[..., REWARD], gamma)

    def observe(self, episode: Episode, gamma: float) -> None:
        """Adds the episode's new steps to the running statistics."""
        if inputs := episode.inputs[episode.observed :]:
            rewards = episode.rewards[episode.observed :]
            self.scaling.observe(self.replay.layout.numbers(np.array(inputs)), np.array(rewards))
            self.scaling.observe_returns(rewards, gamma, episode.terminated)
            for index, cost in enumerate(self.costs):
                values = np.array(episode.measures[episode.observed :])[:, index]
                is_last = np.arange(len(values)) == len(values) - 1
                cost.observe(values, is_last & episode.terminated, gamma)
            episode.forget_inputs(episode.observed)
            episode.observed += len(inputs)

    def rescale(self, episodes: int) -> None:
        """Puts the running statistics into effect."""
        logged = self.replay.episodes.added if self.logged_steps else 0
        self.scaling.refresh(max(episodes, logged), self.spread_observations)

    def spread_observations(self, most: int = SCALING_SAMPLE) -> np.ndarray:
        """Raw inputs from all over the replay."""
        indices = self.replay.spread(min(most, max(100, self.steps_held)))
        if self.hindsight:
            chances = np.arange(len(indices)) / len(indices)
            indices = self.hindsight.favour_eventful(indices, self.replay, chances)
        return observations_at(self.replay, indices)

    def spread_frames(self, most: int) -> np.ndarray:
        """Returns single frames from all over the replay, with their pixels."""
        replay, size = self.replay, self.replay.layout.observation_size
        if not replay.layout.pixels:
            return self.spread_observations(most)[:, -size:]
        return np.hstack(
            [replay.steps.take(x, replay.spread(most)) for x in ("observation", "pixels")]
        )

    def step_bytes(self, episode_length: int) -> float:
        """The memory that each step of the replay's capacity takes."""
        replay, second = self.replay, self.second_buffer
        copies = second.rows.row_bytes * second.config.size if second else 0
        return replay.steps.row_bytes + replay.episodes.row_bytes / episode_length + copies

    def resize(self, capacity: int) -> None:
        """Sets the replay's capacity. Call it before anything is stored."""
        self.replay.capacity = capacity
        if self.second_buffer:
            self.second_buffer.fit_first()

    def release(self) -> None:
        """Frees the memory now, which cycles among a run's parts would keep into the next run."""
        del self.replay, self.second_buffer, self.priorities

    def state_dict(self) -> dict[str, Any]:
        return {
            "scaling": self.scaling.state_dict(),
            "replay": self.replay.state_dict(),
            "second_buffer": self.second_buffer and self.second_buffer.state_dict(),
            "priorities": self.priorities and self.priorities.steps.state_dict(),
            "costs": [cost.state_dict() for cost in self.costs],
            "hindsight": self.hindsight and self.hindsight.state_dict(),
            "logged_steps": self.logged_steps,
        }

    def load_state_dict(self, state: dict[str, Any], values: Hyperparameters) -> None:
        self.scaling.load_state_dict(state["scaling"])
        if "rows" in state["replay"]:  # version 1
            migration.restore_replay(self.replay, state["replay"], values.gamma, values.n_step)
            if self.second_buffer:
                migration.restore_second_buffer(self.second_buffer, state["second_buffer"])
        else:
            self.replay.load_state_dict(state["replay"])
            if self.priorities:
                self.priorities.steps.capacity = self.replay.steps.capacity
                self.priorities.steps.load_state_dict(state["priorities"])
            if self.second_buffer:
                self.second_buffer.load_state_dict(state["second_buffer"])
        for cost, saved in zip(self.costs, state.get("costs", []), strict=True):
            cost.load_state_dict(saved)
        self.logged_steps = state.get("logged_steps", 0)
        if self.hindsight and state.get("hindsight"):
            self.hindsight.load_state_dict(state["hindsight"])
        else:  # a run that began without it goes on so
            self.hindsight = self.scaling.goals = None
