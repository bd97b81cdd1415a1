"""Finds whom the actor is to imitate."""

from ddpg_lightning.config.schema import EnvConfig
from ddpg_lightning.envs.simulator import Description
from ddpg_lightning.errors import InputError
from ddpg_lightning.evaluation.baselines import baseline_player
from ddpg_lightning.evaluation.players import Player, PolicyPlayer
from ddpg_lightning.experience.acting import Teacher, no_correction


def player_to_imitate(name: str | None, env: EnvConfig) -> Player | None:
    if name == "random":
        raise InputError("imitate needs a controller or a run; got random")
    corrected = [
        each["args"].get("controller") for each in env.wrappers if each["name"] == "Residual"
    ]
    if name and corrected and name not in corrected:
        raise InputError(
            "under Residual the agent starts as Residual's controller. Set imitate=null."
        )
    player = baseline_player(name, env, key="imitate") if name and not corrected else None
    if player and player.env.wrappers != env.wrappers:
        theirs, ours = (
            ", ".join(each["name"] for each in one.wrappers) or "none" for one in (player.env, env)
        )
        raise InputError(
            f"imitate: that run needs the same env.wrappers. It had {theirs}, and this has {ours}."
        )
    return player


def teacher_of(player: Player | None, simulator: Description, is_guided: bool) -> Teacher | None:
    if player is None:
        return no_correction if simulator.is_residual and is_guided else None
    if isinstance(player, PolicyPlayer):
        if misfit := player.policy.misfit(simulator.observations, simulator.actions):
            raise InputError(f"imitate: that policy's {misfit} in {player.env.id}")
    elif simulator.wrappers_change_actions:
        raise InputError(
            "imitate: env.wrappers change the action, so the controller's is not the agent's. Take "
            "that wrapper out. Actions need no scaling or clipping here."
        )
    return player.begin
