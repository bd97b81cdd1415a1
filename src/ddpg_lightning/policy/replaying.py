"""Play a saved policy on its environment."""

import contextlib
import shlex
from collections.abc import Sequence
from pathlib import Path

from ddpg_lightning.config.loading import load_config
from ddpg_lightning.config.schema import EnvConfig
from ddpg_lightning.envs.simulator import Simulator
from ddpg_lightning.envs.space_records import space_to_record
from ddpg_lightning.errors import InputError
from ddpg_lightning.policy.evaluation import MOST_SIDE_BY_SIDE, Arena, Played
from ddpg_lightning.policy.file import load_policy
from ddpg_lightning.policy.policy import Policy
from ddpg_lightning.run_folder import RunFolder


def replay_saved(
    source: Path, seeds: Sequence[int], env_id: str | None, render: bool
) -> tuple[str, Played]:
    policy = load_policy(source)
    env = environment_for(policy, RunFolder(source), env_id)

    def build() -> Simulator:
        simulator = Simulator(env, render)
        refuse_other_spaces(policy, simulator)
        return simulator

    most = 1 if render or env.single_instance else MOST_SIDE_BY_SIDE
    with contextlib.closing(Arena(build, most)) as arena:
        return env.id, arena.play(policy, seeds)


def environment_for(policy: Policy, folder: RunFolder, env_id: str | None) -> EnvConfig:
    """A run folder's config may import a module. A bare file may not, unless the user names it."""
    has_config = folder.config.is_file()
    trained_on = load_config(folder.config).env if has_config else policy.env
    if trained_on.max_episode_steps == "auto":
        trained_on.max_episode_steps = policy.env.max_episode_steps
    if env_id is not None and env_id != trained_on.id:
        return EnvConfig(id=env_id, single_instance=trained_on.single_instance)
    if env_id is None and not has_config and ":" in trained_on.id:
        raise InputError(
            f"{folder.path} was trained on {trained_on.id}, and a bare file may not import code. "
            f"If you trust that module, pass --env {shlex.quote(trained_on.id)}"
        )
    return trained_on


def refuse_other_spaces(policy: Policy, simulator: Simulator) -> None:
    for kind, own, other in [
        ("observation", policy.observations.space, simulator.observations.space),
        ("action", policy.actions.space, simulator.actions.space),
    ]:
        # An observation's bounds play no part in a policy; an action's do.
        with_bounds = kind == "action"
        if space_to_record(own, with_bounds) != space_to_record(other, with_bounds):
            simulator.close()
            shown = [" ".join(str(space).split())[:120] for space in (own, other)]
            raise InputError(
                f"the policy's {kind} space is {shown[0]}, but that of {simulator.config.id} "
                f"is {shown[1]}"
            )
