"""Reads a Minari dataset, from its folder or by its id. It downloads nothing."""

from pathlib import Path

import gymnasium
import minari
import numpy as np
from gymnasium import spaces
from minari.storage import get_dataset_path

from ddpg_lightning.envs.spaces.observations import leaves
from ddpg_lightning.errors import InputError, install_command
from ddpg_lightning.logs.episodes import Episodes
from ddpg_lightning.logs.sources import refuse_more_steps
from ddpg_lightning.logs.task import ROUNDING, Task
from ddpg_lightning.text import one_line, shell_command

NO_BOUND = 1e30  # releases of Gymnasium write it as infinity, or as the largest float


def read_minari(name: str, task: Task) -> Episodes:
    folder = Path(name).expanduser() / "data"
    if not folder.is_dir():
        folder = get_dataset_path(name) / "data"
    if not folder.is_dir():
        fetch = shell_command("minari", "download", name)
        raise InputError(f"data: Minari has no dataset '{name}' here. Fetch it with: {fetch}")
    try:
        dataset = minari.MinariDataset(folder)
        refuse_more_steps(dataset.total_steps, task.capacity)
        stored = list(filter(len, dataset.iterate_episodes()))
    except InputError:
        raise
    except ImportError as error:
        extra = "parquet" if "arrow" in str(error) else "minari"
        raise InputError(
            f"data: the storage of {name} needs the '{extra}' extra: {install_command(extra)}"
        ) from None
    except Exception as error:  # each storage has its own kinds
        raise InputError(
            f"data: Minari cannot read '{name}', which may be damaged or incomplete: "
            f"{one_line(repr(error)):.300}. Fetch or write it again."
        ) from None
    refuse_other_task(name, dataset, task)
    if not stored:
        raise InputError(f"data: {name} has no step")
    if task.reward:
        task.note(name, "data.reward takes the place of its rewards")
    return Episodes.joined([checked_episode(name, each, task) for each in stored])


def refuse_other_task(name: str, dataset: minari.MinariDataset, task: Task) -> None:
    for kind, theirs, ours in [
        ("observation", dataset.observation_space, task.observations.space),
        ("action", dataset.action_space, task.actions.space),
    ]:
        their_parts, our_parts = dict(leaves(theirs, ())), dict(leaves(ours, ()))
        if not all(
            is_alike(their_parts.get(at), our_parts.get(at)) for at in our_parts | their_parts
        ):
            raise InputError(
                f"data: {name} is of another environment. Its {kind} space is {theirs}, and "
                f"{task.env.id} has {ours}."
            )
    spec, own = dataset.env_spec, gymnasium.registry.get(task.env.id.rpartition(":")[2])
    wrappers = {each["name"].rpartition(":")[2] for each in task.env.wrappers}
    if spec and (twice := wrappers & {each.name for each in spec.additional_wrappers}):
        raise InputError(
            f"data: {name} was recorded under {min(twice)}, which env.wrappers would apply again. "
            "Put that wrapper on in a factory, and name the factory as env.id."
        )
    # Two tasks may share their spaces.
    if spec and own and spec.id != own.id:
        if spec.name != own.name and spec.entry_point != own.entry_point:
            raise InputError(f"data: {name} is of another environment: {spec.id}, not {own.id}")
        task.note(name, f"it was recorded in {spec.id}, whose rewards may not be {own.id}'s")


def is_alike(theirs: spaces.Space | None, ours: spaces.Space | None) -> bool:
    """Returns whether two spaces are the same, but for the precision of a Box."""
    if not (isinstance(theirs, spaces.Box) and isinstance(ours, spaces.Box)):
        return theirs == ours
    first, second = (np.array([each.low, each.high], float) for each in (theirs, ours))
    return theirs.shape == ours.shape and np.allclose(
        first.clip(-NO_BOUND, NO_BOUND), second.clip(-NO_BOUND, NO_BOUND)
    )


def checked_episode(name: str, episode: minari.EpisodeData, task: Task) -> Episodes:
    low, high, _ = task.actions.limits()
    slack, steps = ROUNDING * (high - low), len(episode)
    try:
        seen = task.observations.flatten_any(episode.observations)
        task.observations.check_finite(seen)
        if seen.shape[:-1] != (steps + 1,):
            raise ValueError(f"it has {len(seen):,} observations for {steps:,} steps")
        applied = np.reshape(episode.actions, (steps, len(low)))
        rewards = task.rewards_of(seen[:-1], applied, seen[1:]) if task.reward else episode.rewards
        is_inside = ((low - slack <= applied) & (applied <= high + slack)).all(axis=1)
        for problem, is_right in {
            f"the action is outside {task.actions.space}": is_inside,
            "the reward is not finite": np.isfinite(rewards),
        }.items():
            if not is_right.all():
                raise ValueError(f"at step {is_right.argmin():,}, {problem}")
        terminated = bool(episode.terminations[-1])
    except (ValueError, TypeError, IndexError) as error:
        raise InputError(f"data: {name}, episode {episode.id}: {error}") from None
    return Episodes.one(seen, applied, rewards, terminated, of_steps(episode.infos or {}, steps))


def of_steps(infos: dict, steps: int) -> dict:
    """Returns the infos without the reset's, which Minari stores first."""
    return {
        key: of_steps(each, steps) if isinstance(each, dict) else each[-steps:]
        for key, each in infos.items()
        if isinstance(each, dict) or np.shape(each)[:1] in ((steps,), (steps + 1,))
    }
