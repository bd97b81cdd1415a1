"""Reads a Minari dataset, from its folder or by its id. It downloads nothing."""

from pathlib import Path

import minari
import numpy as np

from ddpg_lightning.envs.spaces.actions import ActionAdapter
from ddpg_lightning.envs.spaces.observations import ObservationAdapter
from ddpg_lightning.errors import InputError
from ddpg_lightning.logs.episodes import Episodes
from ddpg_lightning.logs.from_csv import ROUNDING
from ddpg_lightning.logs.sources import refuse_more_steps
from ddpg_lightning.text import shell_command


def read_minari(
    name: str, observations: ObservationAdapter, actions: ActionAdapter, most_steps: int
) -> Episodes:
    folder = Path(name).expanduser() / "data"
    try:
        dataset = minari.MinariDataset(folder) if folder.is_dir() else minari.load_dataset(name)
    except FileNotFoundError:
        raise InputError(
            f"data: Minari has no dataset '{name}' here. Fetch it with: "
            + shell_command("minari", "download", name)
        ) from None
    except (OSError, ValueError, KeyError, AssertionError) as error:
        raise InputError(f"data: Minari cannot open '{name}': {error!r}") from None
    refuse_more_steps(dataset.total_steps, most_steps)
    (low, high, _), episodes = actions.limits(), []
    for episode in filter(len, dataset.iterate_episodes()):
        try:
            seen = observations.flatten_any(episode.observations)
            observations.check_finite(seen)
            applied = np.reshape(episode.actions, (len(episode), -1))
            if applied.shape[1] != len(low):
                raise ValueError(f"an action has {applied.shape[1]} components, and not {len(low)}")
            slack = ROUNDING * (high - low)
            for what, is_right in {
                f"the action is outside {actions.space}": (
                    (low - slack <= applied) & (applied <= high + slack)
                ).all(axis=1),
                "the reward is not finite": np.isfinite(episode.rewards),
            }.items():
                if not is_right.all():
                    raise ValueError(f"at step {is_right.argmin():,}, {what}")
        except (ValueError, TypeError) as error:
            raise InputError(f"data: {name}, episode {episode.id}: {error}") from None
        episodes.append(
            Episodes.one(seen, applied, episode.rewards, bool(episode.terminations[-1]))
        )
    if not episodes:
        raise InputError(f"data: {name} has no step")
    return Episodes.joined(episodes)
