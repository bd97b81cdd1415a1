"""What a good score can hide about the policy that a run saved."""

import numpy as np

from ddpg_lightning.callbacks.log_agreement import LogAgreement
from ddpg_lightning.config.bounds import SUCCESS_KEYS, bound_text
from ddpg_lightning.evaluation.candidate import RETURN, Rank
from ddpg_lightning.experience.replay import Replay
from ddpg_lightning.text import count_of, one_line, readable
from ddpg_lightning.training.assemble import Parts

FEWEST_EPISODES, LATEST_EPISODES = 3, 1000


def cautions(parts: Parts) -> list[str]:
    if parts.evaluation.history.best_return is None:
        return []
    checks = logs_disagree, broken_bounds, unproven, no_progress, early_endings, missing_metrics
    return [caution for check in checks if (caution := check(parts))]


def logs_disagree(parts: Parts) -> str:
    return "".join(each.caution for each in parts.callbacks if isinstance(each, LogAgreement))


def broken_bounds(parts: Parts) -> str | None:
    history = parts.evaluation.history
    verdicts = history.verdicts(parts.evaluation.bounds)
    broken = "; and ".join(f"the bound {bound_text(each)}" for each in verdicts if not each["kept"])
    if history.best_failed_check:
        return f"On new episodes, THE SAVED POLICY BREAKS {broken}."
    return broken and f"NO POLICY KEPT ITS BOUNDS. The saved one came nearest, and breaks {broken}."


def unproven(parts: Parts) -> str | None:
    history, goal = parts.evaluation.history, parts.threshold_stop
    least = goal.threshold if isinstance(goal.threshold, float | int) else 0.0
    is_enough = history.best_rank(goal.threshold) >= Rank(0, least)
    if goal.solved or goal.threshold is None or not (is_enough and history.test_was_too_long):
        return None
    lowest = history.disasters[RETURN].lowest
    return (
        "The saved policy's score reaches the goal, but by too little to rule out a repeat of the "
        f"worst episodes of this run, whose lowest return was {readable(lowest)}. "
        "Train longer: that can widen the margin, and it allows a longer test."
    )


def no_progress(parts: Parts) -> str | None:
    if parts.evaluation.history.best_updates != 0:
        return None
    has_learned = parts.agent.updates and not parts.threshold_stop.solved
    if parts.config.init_from:
        text = "The saved policy is that of init_from: no later one scored higher."
        return text if has_learned else None
    reason = "no later one scored higher" if has_learned else "the run ended in its warm-up"
    return f"The saved policy is from before any learning: {reason}."


def missing_metrics(parts: Parts) -> str:
    history = parts.evaluation.history
    played = count_of(history.last_episodes, "episode")
    return " ".join(
        f"{one_line(name)} had no value in {count:,} of the {who}'s last {played} of evaluation."
        for who, counts in (("agent", history.last_missing), ("baseline", history.baseline_missing))
        for name, count in counts.items()
    )


def early_endings(parts: Parts) -> str | None:
    history = parts.evaluation.history
    goal = parts.threshold_stop
    replay = parts.dataset.store.replay
    first, stop, terminated = latest_episodes(replay)
    share, lengths = history.best_terminated, stop - first
    limit = time_limit_in(lengths, terminated)
    if limit:
        terminated = terminated & (lengths < limit)
        share -= np.mean(np.array(history.best_lengths or [limit]) >= limit)
    is_meant = max(history.best_metrics.get(key) or 0 for key in SUCCESS_KEYS) >= 0.5
    is_meant |= "terminated" in parts.config.require
    is_meant |= goal.solved and goal.threshold != "baseline"
    if share >= 0.5 and not is_meant and ending_early_pays(replay, first, stop, terminated):
        return (
            "Ending early pays here, since each step costs reward, and the saved policy terminates "
            f"{share:.0%} of its episodes. If that is a crash or a trip, and not the goal, train "
            "with require.terminated.max=0."
        )
    if limit and limit > 1:
        return (
            "Most episodes terminate at the same step, and none lasts longer. If that is a "
            "time limit, return it from step() as truncated, not as terminated: otherwise the "
            "critics learn that nothing follows."
        )
    return None


def latest_episodes(replay: Replay) -> tuple[np.ndarray, ...]:
    """Their first steps, their stops, and whether they terminated."""
    episodes = replay.episodes
    rows = np.arange(max(episodes.added - min(len(episodes), LATEST_EPISODES), 0), episodes.added)
    rows = rows[episodes.take("first", rows) >= replay.oldest]
    return tuple(episodes.take(name, rows) for name in ("first", "stop", "terminated"))


def time_limit_in(lengths: np.ndarray, terminated: np.ndarray) -> int | None:
    """The greatest length, if most episodes have it and all of those terminated."""
    is_longest = lengths == lengths.max(initial=0)
    is_usual = is_longest.sum() >= max(FEWEST_EPISODES, len(lengths) / 2)
    return int(lengths.max()) if is_usual and terminated[is_longest].all() else None


def ending_early_pays(
    replay: Replay, first: np.ndarray, stop: np.ndarray, terminated: np.ndarray
) -> bool:
    """Whether terminations with no reward beat lasting, or if none lasts, sooner is better."""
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
