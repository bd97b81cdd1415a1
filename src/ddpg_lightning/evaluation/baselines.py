"""A player with the environment that it plays on: a saved policy, or a baseline."""

import contextlib
import dataclasses
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ddpg_lightning.config.checks import OWN_NAME
from ddpg_lightning.config.loading import load_config
from ddpg_lightning.config.schema import EnvConfig
from ddpg_lightning.envs.metrics import refuse_unseen
from ddpg_lightning.envs.simulator import Simulator
from ddpg_lightning.envs.wrapping import modules_named
from ddpg_lightning.errors import InputError
from ddpg_lightning.evaluation.evaluator import MOST_SIDE_BY_SIDE, Arena, Played
from ddpg_lightning.evaluation.players import ControllerPlayer, Player, PolicyPlayer, RandomPlayer
from ddpg_lightning.policy.file import load_policy
from ddpg_lightning.storage.run_folder import RunFolder

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Entrant:
    player: Player
    env: EnvConfig
    owner: str = "the policy"
    unproven_metrics: tuple[str, ...] = ()  # those that no run has found in `info`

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
            refuse_unseen(self.unproven_metrics, [each.metrics for each in arena.simulators])
        return played


def baseline_entrant(name: str, env: EnvConfig) -> Entrant:
    """Another run plays `env` through its own wrappers."""
    if name == "random":
        return Entrant(RandomPlayer(), env)
    if is_missing(name):
        raise InputError(
            f"baseline: '{name}' is no run folder or policy file, seen from here. It may also be "
            "module:callable, or random. If it has moved, pass baseline=PATH. Except on resuming, "
            "baseline=null leaves out one that a config names."
        )
    if not os.path.exists(path := Path(name).expanduser()):
        return Entrant(ControllerPlayer(name), env)
    policy, folder = load_policy(path), RunFolder(path)
    if folder.config.is_file():
        wrappers = load_config(folder.config).env.wrappers
    elif named := modules_named(wrappers := policy.env.wrappers):
        raise InputError(
            f"baseline: {path} was trained with {named[0]}, and a bare file may not import code. "
            "Name its run folder."
        )
    if env.id:  # a study's check of the name alone has no environment
        warn_of_other_wrappers(env.wrappers, wrappers)
    return Entrant(
        PolicyPlayer(policy), dataclasses.replace(env, wrappers=wrappers), "the baseline"
    )


def is_missing(baseline: str) -> bool:
    """Whether it can only be a path, and nothing is there."""
    is_code = baseline == "random" or OWN_NAME.fullmatch(baseline) or ".py:" in baseline
    return not is_code and not os.path.exists(Path(baseline).expanduser())


def warn_of_other_wrappers(ours: list[dict[str, Any]], theirs: list[dict[str, Any]]) -> None:
    unshared = {each["name"] for each in ours + theirs if not (each in ours and each in theirs)}
    if names := sorted(unshared - {"Residual"}):
        log.warning(
            "The agent and the baseline differ in env.wrappers: %s. If that changes the reward or "
            "the task, their returns do not compare.",
            ", ".join(names),
        )
