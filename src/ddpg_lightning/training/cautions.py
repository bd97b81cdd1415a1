"""What a good score can hide about the policy that a run saved."""

import numpy as np

from ddpg_lightning.config.bounds import SUCCESS, bound_text
from ddpg_lightning.experience.replay import Replay
from ddpg_lightning.training.assemble import Parts

FEWEST_EPISODES, LATEST_EPISODES = 3, 1000


def cautions(parts: Parts) -> list[str]:
    history, dataset, goal = parts.evaluation.history, parts.dataset, parts.threshold_stop
    if history.best_return is None:
        return []
    found = []
    reports = [bound.report(history.best_metrics) for bound in dataset.bounds]
    if broken := " and ".join(
        f"the bound {bound_text(each)}" for each in reports if not each["kept"]
    ):
        found.append(f"NO POLICY KEPT ITS BOUNDS. The saved one came nearest, and breaks {broken}.")
    if history.best_updates == 0 and not parts.config.init_from:
        found.append(
            "The saved policy is from before any learning: "
            + (
                "no later one scored higher."
                if parts.agent.updates and not goal.solved
                else "the run ended in its warm-up."
            )
        )
    is_meant = (
        history.best_metrics.get(SUCCESS) or 0
    ) >= 0.5 or "terminated" in parts.config.require
    is_meant |= goal.solved and goal.threshold != "baseline"
    if history.best_terminated >= 0.5 and not is_meant and ending_early_pays(dataset.replay):
        found.append(
            "Ending early pays here, since each step costs reward, and the saved policy terminates "
            f"{history.best_terminated:.0%} of its episodes. If that is a crash or a trip, and not "
            "the goal, train with require.terminated.max=0."
        )
    return found


def ending_early_pays(replay: Replay) -> bool:
    """Whether terminations with no prize beat lasting, or if none lasts, sooner is better."""
    episodes, oldest = replay.episodes, replay.oldest
    rows = np.arange(max(episodes.added - min(len(episodes), LATEST_EPISODES), 0), episodes.added)
    rows = rows[episodes.take("first", rows) >= oldest]
    first, stop, terminated = (
        episodes.take(name, rows) for name in ("first", "stop", "terminated")
    )
    if terminated.sum() < FEWEST_EPISODES:
        return False
    rewards = replay.steps.take("reward", np.arange(first[0], stop[-1])).astype(float)
    returns, lengths = np.add.reduceat(rewards, first - first[0]), stop - first
    last_rewards = rewards[stop - first[0] - 1]
    if np.median(last_rewards[terminated]) > 0 or (returns - last_rewards).sum() >= 0:
        return False
    if (~terminated).sum() >= FEWEST_EPISODES:
        return bool(returns[terminated].max() > np.median(returns[~terminated]))
    return bool(np.dot(lengths - lengths.mean(), returns) <= 0)
