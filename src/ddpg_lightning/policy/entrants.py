"""A player with the environment that it plays on: a saved policy, or a baseline."""

import contextlib
import dataclasses
import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ddpg_lightning.config.checks import OWN_NAME
from ddpg_lightning.config.loading import load_config, override_items
from ddpg_lightning.config.schema import Config, EnvConfig
from ddpg_lightning.envs.making import LENT
from ddpg_lightning.envs.metrics import refuse_unseen
from ddpg_lightning.envs.simulator import Simulator
from ddpg_lightning.envs.wrapping import modules_named
from ddpg_lightning.errors import InputError
from ddpg_lightning.policy.evaluation import MOST_SIDE_BY_SIDE, Arena, Played
from ddpg_lightning.policy.file import load_policy
from ddpg_lightning.policy.players import ControllerPlayer, Player, PolicyPlayer, RandomPlayer
from ddpg_lightning.run_folder import RunFolder

# What belongs to one environment, and means nothing to another.
OF_ONE_ENVIRONMENT = ["env.kwargs={}", "env.reset_options={}", "env.max_episode_steps=null"]


@dataclasses.dataclass(frozen=True)
class Entrant:
    player: Player
    env: EnvConfig
    owner: str = "the policy"

    def simulator(self, **how: Any) -> Simulator:
        is_policy = isinstance(self.player, PolicyPlayer)
        simulator = Simulator(self.env, for_controller=not is_policy, **how)
        if isinstance(self.player, PolicyPlayer) and (
            misfit := self.player.policy.misfit(simulator.observations, simulator.actions)
        ):
            simulator.close()
            raise InputError(f"{self.owner}'s {misfit} in {self.env.id}")
        return simulator

    def arena(self, **how: Any) -> Arena:
        """`how` is passed to each Simulator. One that is watched plays alone."""
        is_alone = any(how.values()) or self.env.single_instance
        return Arena(lambda: self.simulator(**how), 1 if is_alone else MOST_SIDE_BY_SIDE)

    def play(self, seeds: Sequence[int], render_mode: str | None = None) -> Played:
        with contextlib.closing(self.arena(render_mode=render_mode)) as arena:
            played = arena.play(self.player, seeds)
            refuse_unseen([simulator.metrics for simulator in arena.simulators])
        return played


def saved_entrant(
    source: Path, env_id: str | None = None, overrides: Sequence[str] = ()
) -> tuple[Entrant, str | None]:
    """A saved policy on its own environment or another, and the baseline that its run names."""
    policy, folder = load_policy(source), RunFolder(source)
    has_config = folder.config.is_file()
    saved = load_config(folder.config) if has_config else Config(env=policy.env)
    if saved.env.max_episode_steps == "auto":
        saved.env.max_episode_steps = policy.env.max_episode_steps
    config = Config(env=saved.env, baseline=saved.baseline)
    typed = [key for key, _ in override_items(overrides)]
    if env_id is not None and env_id != saved.env.id:
        dropped = [] if saved.env.id.startswith(LENT) else OF_ONE_ENVIRONMENT
        config = load_config(config, [f"env.id={env_id}", *dropped])
    config = load_config(config, overrides)
    if others := [key for key in typed if key != "baseline" and key.partition(".")[0] != "env"]:
        raise InputError(f"{others[0]} plays no part in evaluating. Only env.* and baseline do.")
    if not has_config and env_id is None and "env.id" not in typed:
        refuse_importing(folder.path, saved.env)
    return Entrant(PolicyPlayer(policy), config.env), config.baseline


def refuse_importing(file: Path, env: EnvConfig) -> None:
    """A run folder's config may import a module. A bare file may not, unless the user says so."""
    if env.id.startswith(LENT):
        return  # it names no module, and building it says so
    if named := [env.id] * (":" in env.id) + modules_named(env.wrappers):
        raise InputError(
            f"{file} was trained on {', '.join(named)}, and a bare file may not import code. "
            f"If you trust that code, pass --env {shlex.quote(env.id)}"
        )


def baseline_entrant(name: str, env: EnvConfig) -> Entrant:
    """Another run plays `env` through its own wrappers."""
    if name == "random":
        return Entrant(RandomPlayer(), env)
    path = Path(name).expanduser()
    if not os.path.exists(path):
        if OWN_NAME.fullmatch(name) or ".py:" in name:
            return Entrant(ControllerPlayer(name), env)
        raise InputError(
            f"baseline: '{name}' is no run folder or policy file. It may also be module:callable, "
            "or random."
        )
    policy, folder = load_policy(path), RunFolder(path)
    if folder.config.is_file():
        wrappers = load_config(folder.config).env.wrappers
    elif named := modules_named(wrappers := policy.env.wrappers):
        raise InputError(
            f"baseline: {path} was trained with {named[0]}, and a bare file may not import code. "
            "Name its run folder."
        )
    return Entrant(
        PolicyPlayer(policy), dataclasses.replace(env, wrappers=wrappers), "the baseline"
    )
