"""Hindsight relabelling (Andrychowicz et al. 2017): a step also teaches the goals reached later."""

import dataclasses
import logging
import math
from typing import Any

import numpy as np

from ddpg_lightning.envs.goals import GoalPlaces
from ddpg_lightning.envs.pool.pool import Pool
from ddpg_lightning.errors import InputError
from ddpg_lightning.experience import sampling
from ddpg_lightning.experience.columns import Columns
from ddpg_lightning.experience.goal_check import REWARD_DIFFERS, CheckedGoals, check_goals
from ddpg_lightning.experience.other_goals import AHEAD, CLOSENESS, GOALS, REWARD, OtherGoals, Paid
from ddpg_lightning.experience.replay import Replay
from ddpg_lightning.experience.reward_guard import RewardGuard
from ddpg_lightning.experience.transitions import Transitions
from ddpg_lightning.policy.memory import PolicyMemory

log = logging.getLogger(__name__)

SHARE = 0.8  # four other goals for each real one
ENDINGS_KEPT = 100
RESUME_REMEDY = "Resume the run to go on without relabelling."
# A step is eventful if one of its other goals lies this far off, of the range of closeness seen.
EVENTFUL_DISTANCE = 0.05
EVENTFUL_SHARE, EVENTFUL_KEPT = 0.5, 500_000


class Hindsight:
    def __init__(
        self,
        checked: CheckedGoals,
        is_required: bool,
        memory: PolicyMemory,
        rng: np.random.Generator,
    ) -> None:
        self.rng, self.is_required, places = rng, is_required, checked.places
        self.guard = RewardGuard(allows_bonus=checked.is_verified or checked.pays_extra)
        self.achieved = memory.context_size + places.achieved  # in a frame
        starts = (memory.frame_size - memory.pixels) * np.arange(memory.config.stack)[:, None]
        # In the input, for each frame of its stack.
        self.places = GoalPlaces(
            starts + self.achieved, starts + memory.context_size + places.desired
        )
        self.closest_ongoing = -math.inf
        self.ends_at_goal = checked.ending_closeness > -math.inf
        self.endings = [checked.ending_closeness] if self.ends_at_goal else []
        self.steps_seen = 0
        self.closeness_range: list[float] = []
        self.eventful = Columns(EVENTFUL_KEPT, index="i8")

    @property
    def ending_closeness(self) -> float:
        """Reaching a goal terminates, if episodes have ended closer to theirs than any went on."""
        return min(self.endings, default=math.inf)

    def store(self, replay: Replay, first: int, others: OtherGoals) -> np.ndarray:
        """Keeps the other goals of the steps from index `first` on. Gives the eventful ones."""
        replay.steps.put("goals", first, others.goals)
        self.note_endings(others.paid)
        # An episode's last step has no later goal, so it shows nothing of what moves.
        self.steps_seen += int((others.goals[..., AHEAD] > 1).any(axis=1).sum())
        closeness = others.goals[..., CLOSENESS]
        if not (seen := self.closeness_range + closeness[np.isfinite(closeness)].tolist()):
            return np.zeros(0, int)
        self.closeness_range = low, high = [min(seen), max(seen)]
        (rows,) = (closeness < high - EVENTFUL_DISTANCE * (high - low)).any(axis=1).nonzero()
        if len(rows):
            self.eventful.append(index=first + rows)
        return first + rows

    def note_endings(self, steps: list[Paid]) -> None:
        """Keeps the closeness of each termination at a goal, if no step went on from as close."""
        ongoing = [each.own for each in steps if not each.terminated]
        self.closest_ongoing = max([self.closest_ongoing, *ongoing])
        ended = [s.own for s in steps if s.terminated and (s.is_success or self.ends_at_goal)]
        endings = {each for each in self.endings + ended if each > self.closest_ongoing}
        self.endings = sorted(endings)[:ENDINGS_KEPT]

    def refusal(self) -> InputError | None:
        """Says that relabelling stops, once the guard has failed. An error, if it was required."""
        problem = f"{REWARD_DIFFERS}, as training's steps have now shown"
        if self.is_required:
            return InputError(f"replay.hindsight=true cannot be used: {problem}. {RESUME_REMEDY}")
        log.warning("Hindsight relabelling stops, and its goals are dropped: %s.", problem)
        return None

    def eventful_share(self) -> float:
        """Returns the share of eventful steps, among those whose later goals are known."""
        return self.eventful.added / self.steps_seen if self.steps_seen else 1.0

    def favour_eventful(
        self, indices: np.ndarray, replay: Replay, chances: np.ndarray
    ) -> np.ndarray:
        """Fills half of `indices` with steps that moved the goal, such as a puck, if few did.

        `chances` are in [0, 1), one for each index.
        """
        share, count = self.eventful_share(), len(self.eventful)
        if not 0 < share < EVENTFUL_SHARE:
            return indices
        places = chances * (count * (1 - share) / (EVENTFUL_SHARE - share))
        drawn = self.eventful.arrays["index"].take(places.astype(int), mode="clip")
        is_held = drawn >= replay.oldest
        return np.where((places < count) & is_held, drawn, indices)

    def relabel(self, block: Transitions, replay: Replay, gamma: float, n: int) -> np.ndarray:
        """Gives a share of the rows another goal, in place, and returns those rows.

        These span one step whatever n is, since the later actions were aimed at the real goal.
        """
        count = len(block.indices)
        drawn = replay.steps.take("goals", block.indices)[
            np.arange(count), self.rng.integers(GOALS, size=count)
        ]
        (rows,) = ((self.rng.random(count) < SHARE) & (drawn[:, AHEAD] > 0)).nonzero()
        drawn, indices = drawn[rows], block.indices[rows]
        if n > 1 and len(rows):
            single = sampling.n_step_transitions(replay, indices, gamma, 1)
            block.next_observations[rows] = single.next_observations
            if replay.layout.pixels:
                block.next_images[rows] = single.next_images
        goals = sampling.frames_ahead(replay, indices, drawn[:, AHEAD].astype(np.int64))[
            :, self.achieved
        ]
        for observations in block.observations, block.next_observations:
            observations[rows[:, None, None], self.places.desired] = goals[:, None]
        block.rewards[rows] = drawn[:, REWARD]
        block.discounts[rows] = gamma * (drawn[:, CLOSENESS] < np.float32(self.ending_closeness))
        return rows

    def state_dict(self) -> dict[str, Any]:
        return {
            "closest_ongoing": self.closest_ongoing,
            "endings": self.endings,
            "closeness_range": self.closeness_range,
            "steps_seen": self.steps_seen,
            "eventful": self.eventful.state_dict(),
            "guard": dataclasses.asdict(self.guard),
            "rng": self.rng.bit_generator.state,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.closest_ongoing, self.endings = state["closest_ongoing"], list(state["endings"])
        self.closeness_range = list(state["closeness_range"])
        self.steps_seen = state["steps_seen"]
        self.eventful.load_state_dict(state["eventful"])
        self.guard = dataclasses.replace(self.guard, **state.get("guard", {}))
        self.rng.bit_generator.state = state["rng"]


def hindsight_for(
    asked: bool | str, pool: Pool, memory: PolicyMemory, rng: np.random.Generator
) -> Hindsight | None:
    """Checks the environment, and gives the relabeller where that is asked for and sound."""
    if not asked:
        return None
    goals = pool.call(check_goals)
    if isinstance(goals, CheckedGoals):
        if np.isin(memory.pairs, goals.places.desired).any():
            goals = "policy.track sums an error from the real goal"
        elif goals.pays_extra and not goals.is_verified and asked == "auto":
            goals = (
                "its reward differs from compute_reward's. If the difference does not depend on "
                "the goal, set replay.hindsight=true"
            )
        else:
            return Hindsight(goals, asked is True, memory, rng)
    if asked is True:
        reason = goals or "the environment lacks achieved_goal, desired_goal or compute_reward"
        raise InputError(f"replay.hindsight=true cannot be used: {reason}")
    if goals:
        log.warning("This environment has goals, but gets no hindsight relabelling: %s.", goals)
    return None
