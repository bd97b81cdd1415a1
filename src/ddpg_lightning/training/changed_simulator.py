"""Notices, before resuming, that a simulator is no longer the one that the replay came from."""

import contextlib
import dataclasses
from typing import Any

import numpy as np

from ddpg_lightning.config.schema import Config
from ddpg_lightning.envs.global_state import seed_generators
from ddpg_lightning.envs.recording import EpisodeRecording
from ddpg_lightning.envs.simulator import Simulator
from ddpg_lightning.errors import InputError
from ddpg_lightning.evaluation.baselines import guarding_for
from ddpg_lightning.policy.file import policy_from_bytes
from ddpg_lightning.storage.run_folder import RunFolder
from ddpg_lightning.text import shell_command


def refuse_changed_simulator(
    folder: RunFolder, config: Config, policy_file: bytes, state: dict[str, Any] | None
) -> None:
    """Replays the last episode, to catch edits to the simulator that no config shows."""
    policy = policy_from_bytes(policy_file, str(folder.checkpoint))
    env = dataclasses.replace(config.env, max_episode_steps=policy.env.max_episode_steps)
    guarding = guarding_for(config.policy, env, config.baseline)
    seed_generators(config.seed)  # as when training built it
    with contextlib.closing(Simulator(env, guarding=guarding)) as simulator:
        if misfit := policy.misfit(simulator.observations, simulator.actions):
            raise InputError(
                f"the environment has changed: the run's {misfit} now. Start a new run."
            )
        if state is None:
            return
        recording = EpisodeRecording(**state)
        now = recording.replayed(simulator)
        change = recording.change_in(now, simulator)
        if change is None or not np.array_equal(now.outcomes, now.replayed(simulator).outcomes):
            return
    # Nothing can be told of a simulator that does not repeat an episode, on one instance or two.
    seed_generators(config.seed)
    with contextlib.closing(Simulator(env, guarding=guarding)) as another:
        if np.array_equal(now.outcomes, now.replayed(another).outcomes):
            raise changed_environment(
                folder,
                f"the environment has changed: replaying the last episode, {change}. (If it "
                "changes by itself, pass checkpoint.check_env=false.)",
            )


def changed_environment(folder: RunFolder, problem: str) -> InputError:
    return InputError(
        f"{problem} The replay holds the old environment's rewards. To fine-tune this run's "
        f"networks, start a new run with {shell_command(f'init_from={folder.path}')}"
    )
