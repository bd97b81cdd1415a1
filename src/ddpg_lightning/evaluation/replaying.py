"""Plays a failed episode's actions again, in our own process, where a debugger can see them."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from ddpg_lightning.config.loading import evaluation_env, load_config
from ddpg_lightning.envs.global_state import seed_generators
from ddpg_lightning.envs.journal import open_journal, with_seed
from ddpg_lightning.envs.simulator import Simulator
from ddpg_lightning.errors import InputError
from ddpg_lightning.evaluation.baselines import baseline_player
from ddpg_lightning.storage.run_folder import RunFolder
from ddpg_lightning.text import count_of, one_line


def replay_failure(run: Path, file: Path, overrides: Sequence[str]) -> str:
    """Replays a failed episode. Raises as it did, or returns a line saying that it did not."""
    config = load_config(RunFolder.existing(run).config, overrides)
    (role, name, seed), actions = open_journal(file)
    env, name = config.env if role == "training" else evaluation_env(config), one_line(name)
    seed_generators(config.seed)  # as when the run built it
    is_baseline = role == "baseline" and config.baseline
    simulator = (
        baseline_player(str(config.baseline), env, config.env.wrappers).simulator()
        if is_baseline
        else Simulator(env)
    )
    with contextlib.closing(simulator), simulator.playing(seed, name):
        for line, action in enumerate(actions, 2):
            try:
                conformed = simulator.actions.conformed(action)
            except ValueError as error:
                raise InputError(f"{file}, line {line}, has {error}") from None
            if simulator.step(conformed).ends:
                break
    return (
        f"Played {count_of(simulator.steps, 'step')} of {with_seed(name, seed)}, and none failed."
    )
