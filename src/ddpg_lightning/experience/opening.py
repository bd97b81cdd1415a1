"""Opens the training simulators, and builds what depends on them: the teacher and the memory."""

from functools import partial

from ddpg_lightning.config.schema import EnvConfig, PolicyConfig
from ddpg_lightning.envs.checks import check_moves, error_sizes, open_training
from ddpg_lightning.envs.instance import Description
from ddpg_lightning.envs.pool.pool import Pool
from ddpg_lightning.errors import InputError
from ddpg_lightning.evaluation.baselines import baseline_player
from ddpg_lightning.evaluation.guarding import Guarding, no_correction
from ddpg_lightning.evaluation.players import ControllerPlayer, Player, PolicyPlayer
from ddpg_lightning.experience.acting import Teacher
from ddpg_lightning.policy.memory import INTEGRAL_STEPS, PolicyMemory


def open_simulators(
    pool: Pool,
    env: EnvConfig,
    seed: int,
    imitate: str | None,
    imitates_residual: bool,
    guarding: Guarding | None,
) -> tuple[Description, Teacher | None]:
    """Gives their description, and whom the actor is to imitate."""
    player = player_to_imitate(imitate, env)
    simulator = open_training(pool, env, seed, isinstance(player, ControllerPlayer), guarding)
    if player:
        return simulator, teacher_of(player, simulator)
    return simulator, no_correction if simulator.is_residual and imitates_residual else None


def memory_for(
    config: PolicyConfig | None,
    env: EnvConfig,
    simulator: Description,
    pool: Pool,
    has_bounds: bool,
) -> PolicyMemory:
    """Builds the policy's memory. With `has_bounds`, a saved policy will bound its integrals."""
    memory = PolicyMemory(
        config or PolicyConfig(),
        simulator.observations,
        simulator.actions,
        env.names,
        env.action_names,
    )
    if memory.config.max_move and simulator.wrappers_change_actions:
        raise InputError(
            "env.wrappers change the action, so policy.max_move would not limit your "
            "environment's own. Take that wrapper out, or use require.movement.max."
        )
    if memory.config.max_move:
        pool.call(check_moves)
    if memory.config.track and not has_bounds:
        memory.integral_bounds = INTEGRAL_STEPS * pool.call(partial(error_sizes, memory.pairs))
    return memory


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


def teacher_of(player: Player, simulator: Description) -> Teacher:
    if isinstance(player, PolicyPlayer):
        if misfit := player.policy.misfit(simulator.observations, simulator.actions):
            raise InputError(f"imitate: that policy's {misfit} in {player.env.id}")
    elif simulator.wrappers_change_actions:
        raise InputError(
            "imitate: env.wrappers change the action, so the controller's is not the agent's. Take "
            "that wrapper out. Actions need no scaling or clipping here."
        )
    return player.begin
