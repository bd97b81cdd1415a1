"""Schedules for the weight of the behaviour-cloning loss.

Each is written as a tolerance: how far, for actions in [−1, 1], a gradient of Q of the usual size
may pull the actor from its imitation target.
"""

import math
import statistics
from typing import Any

# The teacher plays this many steps, or this many times `warmup_episodes` if that is sooner.
LEAD_STEPS, LEAD_EPISODES_FACTOR = 3000, 3
NARROWEST, NARROWEST_DISCRETE, WIDEST = 0.05, 0.5, 30.0
REACH = 4  # tolerances
# The narrowest tolerance grows by itself in this many steps, since no copy may be able to keep up.
PATIENCE_STEPS = 20_000
# The change of the tolerance's logarithm for each deviation by which a return is ahead.
RATE, BENEFIT_OF_DOUBT, MOST_AHEAD, MOST_BEHIND = 0.15, 0.2, 1.0, 10.0
LEAST_SPREAD = 0.02  # of the teacher's usual return
NORMAL_SPREAD = 1.4826  # median deviations in a standard one
# Logs give targets only at the logged steps, and their tolerance doubles in this many of our own.
LOGS_TOLERANCE, LOGS_DOUBLING_STEPS = 0.04, 1500


class Cloning:
    """The schedule for logged actions: the weight falls with the steps."""

    is_leading = False  # whether a teacher acts in the actor's place
    reach = math.inf  # of an action that is played, from the imitation target

    def __init__(self) -> None:
        self.tolerance = LOGS_TOLERANCE

    @property
    def weight(self) -> float:
        """−Q + w (a − a*)² is least at a − a* = Q′ / 2w, which this w makes the tolerance."""
        return 1 / (2 * self.tolerance) if self.tolerance < WIDEST else 0.0

    def noise_scale(self, sigma: float) -> float:
        """The share of exploration's noise that is used."""
        return 1.0

    def end_episode(self, total_reward: float, steps: int, is_noiseless: bool) -> None:
        self.tolerance = LOGS_TOLERANCE * 2 ** min(steps / LOGS_DOUBLING_STEPS, 20)

    def state_dict(self) -> dict[str, Any]:
        state = dict(vars(self))
        return {"radius": state.pop("tolerance"), **state}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.tolerance = vars(self).pop("radius")


class TeacherCloning(Cloning):
    """The schedule for a controller: the weight falls while training's returns match its own."""

    def __init__(self, steps: int | None, episodes: int | None, is_continuous: bool) -> None:
        """`steps` and `episodes` are the warm-up's, as the config has them."""
        self.lead_steps = LEAD_STEPS if steps is None else steps
        self.lead_episodes = (episodes or math.inf) * (LEAD_EPISODES_FACTOR if steps is None else 1)
        self.tolerance = self.narrowest = NARROWEST if is_continuous else NARROWEST_DISCRETE
        self.is_leading, self.reach = True, REACH * self.tolerance
        self.returns: list[float] = []  # the teacher's

    def noise_scale(self, sigma: float) -> float:
        wanted = min(math.sqrt(self.narrowest * self.tolerance), 2 * self.narrowest)
        return min(1.0, wanted / (sigma or 1))

    def end_episode(self, total_reward: float, steps: int, is_noiseless: bool) -> None:
        if self.is_leading:
            self.returns.append(total_reward)
            self.is_leading = steps < self.lead_steps and len(self.returns) < self.lead_episodes
        elif not is_noiseless:
            # Medians, so that one mishap of the teacher does not excuse many of the actor's.
            usual = statistics.median(self.returns)
            deviation = statistics.median(abs(each - usual) for each in self.returns)
            spread = max(NORMAL_SPREAD * deviation, LEAST_SPREAD * abs(usual), 1e-12)
            ahead = (total_reward - usual) / spread + BENEFIT_OF_DOUBT
            moved = self.tolerance * math.exp(RATE * min(max(ahead, -MOST_BEHIND), MOST_AHEAD))
            self.tolerance = min(max(moved, self.narrowest * (1 + steps / PATIENCE_STEPS)), WIDEST)
            self.reach = REACH * self.tolerance
