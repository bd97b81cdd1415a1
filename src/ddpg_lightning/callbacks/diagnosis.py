"""Says why a run has not learned, from its returns and from models fitted to its replay."""

import dataclasses
import logging
import math
import statistics
from typing import Any, NamedTuple

import numpy as np
import pytorch_lightning as pl

from ddpg_lightning.agent.base import Agent
from ddpg_lightning.callbacks.evaluation import Evaluation
from ddpg_lightning.callbacks.health import Health
from ddpg_lightning.callbacks.learning_curve import FEWEST_EPISODES, LearningCurve
from ddpg_lightning.evaluation.candidate import Candidate
from ddpg_lightning.experience.dataset import ExperienceDataset
from ddpg_lightning.plant.series import MOST_COMPONENTS, Series
from ddpg_lightning.plant.symptoms import has_effect, helpful_history
from ddpg_lightning.policy.guard import Guard
from ddpg_lightning.text import count_of, one_line, readable

log = logging.getLogger(__name__)

FEWEST_STEPS, MOST_STEPS = 1000, 6000  # that the models are fitted to
LOOK_EVERY = 10_000  # steps, until a run has stalled and been searched for hidden state
FEWEST_UPDATES = 2000  # with fewer, it is too early to blame anything
MOST_TESTED_SINGLY = 100  # columns of observation and action
LEAST_ROOM, NEARLY_ALL = 0.1, 0.8  # of an action's range, and of the steps


class Cause(NamedTuple):
    cause: str
    text: str  # with its remedy
    more_steps_help: bool = False


class Diagnosis(pl.Callback):
    """Warns of an action with no effect, and of hidden state. `cause` explains an unsolved run."""

    def __init__(self, evaluation: Evaluation, health: Health) -> None:
        self.evaluation, self.health = evaluation, health
        self.curve, self.has_looked, self.next_look = LearningCurve(), False, float(LOOK_EVERY)

    def on_train_epoch_end(self, trainer: pl.Trainer, agent: Agent) -> None:
        dataset = agent.dataset
        for episode in dataset.round:
            if episode.ended and not (episode.imitation_targets and not episode.intended_actions):
                self.curve.add(float(episode.total_reward), not episode.intended_actions)
        if dataset.steps >= FEWEST_STEPS and not self.has_looked:
            self.has_looked = True
            found = not self.curve.beats_random(None) and no_effect(dataset, singly=False)
            if found and not hidden_state(dataset, True):  # which may mask an effect for a while
                log.warning("Warning: %s", found.text)
        if dataset.steps >= self.next_look and not dataset.is_over_budget():
            is_stalled = not self.curve.late_gain(dataset.steps)
            self.next_look = math.inf if is_stalled else dataset.steps + LOOK_EVERY
            if is_stalled and (found := self.cause(agent)) and found.cause == "hidden_state":
                log.warning("Warning: %s", found.text)

    def on_evaluation(
        self, trainer: pl.Trainer, agent: Agent, candidate: Candidate, is_best: bool
    ) -> None:
        if (scores := self.curve.scores) or is_best:
            scores.append([agent.dataset.steps, candidate.agent.mean if is_best else scores[-1][1]])

    def cause(self, agent: Agent) -> Cause | None:
        dataset, history, curve = agent.dataset, self.evaluation.history, self.curve
        best, rival = history.best_return, history.baseline_at_best
        has_threshold = self.evaluation.goal.threshold is not None
        gain = curve.late_gain(dataset.steps)
        if not self.health.reward_has_varied:
            return Cause("constant_reward", self.health.message("flat", agent, 0))
        # A policy may give up return to keep its bounds.
        is_held_back = (
            self.evaluation.bounds and history.best_updates and not history.best_compliance
        )
        is_random = curve.beats_random(best) is False and not is_held_back
        if self.evaluation.goal.threshold == 0 and not is_random and (found := only_costs(dataset)):
            return found
        if has_threshold or best is None or rival is None or best < rival or is_random:
            is_stuck = is_random or (has_threshold and not gain)
            if found := (is_stuck and no_effect(dataset)) or hidden_state(dataset, is_stuck):
                return found
        if gain:
            text = "it is still improving: its return rose from {} to {} late in the run."
            text = text.format(*(readable(each, 4) for each in gain))
            return Cause("still_improving", text, more_steps_help=True)
        if agent.updates < FEWEST_UPDATES or len(curve.returns) < 2 * FEWEST_EPISODES:
            spent = count_of(dataset.episodes, "episode"), count_of(agent.updates, "update")
            text = "it is too early to tell, after {} and {}.".format(*spent)
            return Cause("too_early", text, more_steps_help=True)
        if is_random and best is not None:
            text = (
                f"the policy is no better than the warm-up's random actions: {readable(best, 4)} "
                f"against {readable(statistics.fmean(curve.random), 4)}. Check that the "
                "observation shows what the reward depends on, and that the reward rises on the "
                "way to the goal. Or start from your controller, with imitate=module:callable."
            )
            return Cause("no_better_than_random", text)
        return None

    def state_dict(self) -> dict[str, Any]:
        flags = {"has_looked": self.has_looked, "next_look": self.next_look}
        return {"curve": dataclasses.asdict(self.curve), **flags}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.curve, self.has_looked = LearningCurve(**state["curve"]), state["has_looked"]
        self.next_look = state.get("next_look", LOOK_EVERY)


def only_costs(dataset: ExperienceDataset) -> Cause | None:
    """Diagnoses a threshold of 0 where every step costs something, as in Gymnasium's Pusher."""
    rewards = dataset.store.replay.steps.take("reward", latest_indices(dataset))
    if len(rewards) < FEWEST_STEPS or rewards.max() >= 0:
        return None
    text = (
        f"the threshold of 0 looks out of reach: each of the last {len(rewards):,} rewards was "
        "negative. Set stop.threshold to a return that you would accept, or to null."
    )
    return Cause("threshold_out_of_reach", text)


def no_effect(dataset: ExperienceDataset, singly: bool = True) -> Cause | None:
    """Diagnoses an action that changes nothing: as a whole, or `singly` by component."""
    if not (series := latest_series(dataset, with_rewards=True)):
        return None
    simulator, env = dataset.collector.simulator, dataset.collector.env
    actions, idle = simulator.actions, list[int]()
    singly &= (
        actions.is_continuous and actions.size + simulator.observations.size <= MOST_TESTED_SINGLY
    )
    for column in range(actions.size):
        if not has_effect(series, column):
            idle.append(column)
        elif not singly:
            return None
    is_whole, labels = len(idle) == actions.size, actions.labels(env.action_names)
    ranges = np.ptp(np.array(actions.limits()[:2], float), axis=0)
    # One whose two limits are equal is idle on purpose.
    idle = [each for each in (range(len(labels)) if is_whole else idle) if ranges[each]]
    if guard := dataset.collector.memory.guard:
        replay, context = dataset.store.replay, dataset.collector.memory.context_size
        seen = replay.steps.take("observation", latest_indices(dataset))[:, context:]
        if found := overridden(guard, seen, {labels[each]: each for each in idle}):
            return found
    names = "the action" if is_whole else ", ".join(labels[each] for each in idle)
    text = (
        f"{one_line(names)} has no effect that {len(series.steps):,} steps can show, on the "
        "observation or the reward. Check that step() applies it, and in the right units. If its "
        "effect is only slow, hold it for longer, as with policy.action_repeat=10."
    )
    return Cause("no_effect", text) if idle or is_whole else None


def overridden(guard: Guard, observations: np.ndarray, idle: dict[str, int]) -> Cause | None:
    """Diagnoses a guard that leaves the agent almost no control of these components."""
    low, high, falls_back = guard.verdict(observations)
    is_pinned = high - low <= LEAST_ROOM * (guard.high - guard.low)
    shares = (is_pinned | falls_back[:, None]).mean(axis=0)
    if not (found := {name: shares[i] for name, i in idle.items() if shares[i] >= NEARLY_ALL}):
        return None
    text = (
        f"policy.guard overrides {one_line(', '.join(found))} at {min(found.values()):.0%} of the "
        "steps, so the agent's choice shows no effect. Check the rules' conditions and their "
        "units, or start episodes where they do not apply."
    )
    return Cause("overridden", text)


def hidden_state(dataset: ExperienceDataset, is_stuck: bool) -> Cause | None:
    """Diagnoses hidden state. Unless `is_stuck`, a third of the observation must show it."""
    series, stack = latest_series(dataset), dataset.collector.memory.config.stack
    if not (found := series and helpful_history(series, stack, 0 if is_stuck else 1 / 3)):
        return None
    history, factor = found
    text = (
        f"the observation hides part of the state: the past helps to predict it. The last "
        f"{history} steps divide a model's error by {factor:.0f}. Observe what is missing, such as "
        f"a speed, or start a new run with policy.stack={history} policy.past_actions=true."
    )
    return Cause("hidden_state", text)


def latest_indices(dataset: ExperienceDataset) -> np.ndarray:
    replay = dataset.store.replay
    return np.arange(max(replay.oldest, replay.steps.added - MOST_STEPS), replay.steps.added)


def latest_series(dataset: ExperienceDataset, with_rewards: bool = False) -> Series | None:
    """The replay's latest steps. The inputs are the action, and what else the policy remembers.

    `with_rewards` makes the rank of each step's reward an output, and leaves the memory out.
    """
    replay, context = dataset.store.replay, dataset.collector.memory.context_size
    size = replay.layout.observation_size
    if len(replay) < FEWEST_STEPS or size > MOST_COMPONENTS or replay.layout.pixels:
        return None
    indices = latest_indices(dataset)
    ordered, episodes = np.sort(replay.steps.take("reward", indices)), []
    for rows, frames in replay.episodes_in(indices):
        seen, actions = frames[:, context:], replay.steps.take("action", rows)
        if with_rewards:  # as ranks, so that a rare disaster drowns no other
            ranks = ordered.searchsorted(replay.steps.take("reward", rows))
            episodes.append((np.column_stack([seen, np.append(0, ranks)]), actions))
        else:
            episodes.append((seen, np.hstack([actions, frames[:-1, :context]])))
    return Series(episodes)
