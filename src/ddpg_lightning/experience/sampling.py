"""Pure steps from drawn indices to a block of transitions."""

import numpy as np
import torch

from ddpg_lightning.experience.replay import Replay
from ddpg_lightning.experience.transitions import Transitions


def n_step_transitions(replay: Replay, indices: np.ndarray, gamma: float, n: int) -> Transitions:
    """(s_t, s_{t+m}, a_t, Σ_{k<m} γ^k r_{t+k}, discount), where m is n, or the steps left.

    The discount is γ^m, or 0 where s_{t+m} is a termination: a time limit bootstraps.
    """
    steps, episodes = replay.steps, replay.episodes.take
    episode = steps.take("episode", indices).astype(np.int64)
    stop = episodes("stop", episode)
    after = np.minimum(indices + n, stop)
    powers = np.float32(gamma) ** np.arange(n + 1, dtype=np.float32)
    rewards, discounts = steps.take("reward", indices), powers.take(after - indices)
    for k in range(1, n):
        later = indices + k
        rewards += powers[k] * steps.take("reward", later) * (later < stop)
    (ends,) = (after == stop).nonzero()
    discounts[ends] *= ~episodes("terminated", ended := episode[ends])

    def now_and_next(column: str) -> tuple[np.ndarray, np.ndarray]:
        now, later = (stacks(replay, each, episode, column) for each in (indices, after))
        last = episodes(f"last_{column}", ended)
        later[ends, later.shape[1] - last.shape[1] :] = last
        return now, later

    actions = steps.take("action", indices)
    batch = Transitions(*now_and_next("observation"), actions, rewards, discounts, indices)
    if replay.layout.pixels:
        images, next_images = now_and_next("pixels")
        return batch._replace(images=images, next_images=next_images)
    return batch


def frames_ahead(replay: Replay, indices: np.ndarray, ahead: np.ndarray) -> np.ndarray:
    """What was seen so many steps later, which must be within the same episode."""
    episode, later = replay.steps.take("episode", indices).astype(np.int64), indices + ahead
    frames = replay.steps.take("observation", later)
    (ends,) = (later == replay.episodes.take("stop", episode)).nonzero()
    frames[ends] = replay.episodes.take("last_observation", episode[ends])
    return frames


def observations_at(replay: Replay, indices: np.ndarray) -> np.ndarray:
    return stacks(replay, indices, replay.steps.take("episode", indices).astype(np.int64))


def stacks(
    replay: Replay, indices: np.ndarray, episode: np.ndarray, column: str = "observation"
) -> np.ndarray:
    """What the policy saw at these steps. An episode's first observation fills its stack."""
    if replay.layout.stack > 1:
        first = replay.episodes.take("first", episode)[:, None]
        indices = np.maximum(indices[:, None] + np.arange(1 - replay.layout.stack, 1), first)
    return replay.steps.take(column, indices).reshape(len(indices), -1)


def as_tensors(batch: Transitions, device: torch.device, *shape: int) -> Transitions:
    """Returns the batch as tensors, with `shape` as their leading axes."""
    tensors = batch.map(lambda array: torch.from_numpy(array).unflatten(0, shape))
    return tensors if device.type == "cpu" else tensors.map(lambda tensor: tensor.to(device))
