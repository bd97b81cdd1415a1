"""Holds the instances on which a run evaluates, and plays seeds there beside any baseline."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ddpg_lightning.config.schema import EnvConfig
from ddpg_lightning.envs.global_state import seed_generators
from ddpg_lightning.envs.pool.held import Held
from ddpg_lightning.envs.pool.pool import Pool, Tick
from ddpg_lightning.envs.recording import EpisodeRecording
from ddpg_lightning.envs.simulator import Simulator
from ddpg_lightning.envs.wrapping import Entries, unshared_names
from ddpg_lightning.errors import InputError, SimulatorError, closed_on_error
from ddpg_lightning.evaluation.baselines import baseline_player
from ddpg_lightning.evaluation.guarding import Fallback, Guarding
from ddpg_lightning.evaluation.jobs import Play, Played, new_instance, repeats
from ddpg_lightning.evaluation.players import Player, Watch
from ddpg_lightning.policy.policy import Policy

Results = dict[str, Played | SimulatorError]
"""One seed's, by role."""

generations = itertools.count()


class Evaluator:
    def __init__(
        self,
        pool: Pool,
        env: EnvConfig,
        baseline: str | None,
        policy: Policy,
        seed: int,
        fallback: Fallback | None,
    ) -> None:
        """Tries the instances, so that a wrong environment or baseline fails before training."""
        self.pool, self.env, self.has_baseline = pool, env, bool(baseline)
        self.shares_instance = self.has_baseline and env.single_instance and not env.rebuild
        self.generation: int | None = None
        self.first: EpisodeRecording | None = None  # the first episode, which may be played again
        pool.provide("evaluation", partial(new_evaluation_instance, env, policy, seed, fallback))
        if baseline:
            player = baseline_player(baseline, env, policy.env.wrappers)
            lender = "evaluation" if env.single_instance else None
            pool.provide("baseline player", lambda _: player)
            pool.provide("baseline", partial(new_instance, "baseline", seed, lender, {}))
        with closed_on_error(self):
            found = pool.call(partial(try_instances, self.has_baseline))
        self.time_limit: int | None = found[0]
        self.reward_wrappers: Entries = found[1]
        self.unshared_wrappers = unshared_names(*found[1:])

    def close(self) -> None:
        self.pool.drop("baseline", "baseline player", "evaluation")

    def check_goal(self, threshold: float | str | None) -> None:
        if threshold == "baseline" and self.unshared_wrappers:
            raise InputError(
                "stop.threshold=baseline compares returns, but the agent and the baseline "
                f"do not share {', '.join(self.unshared_wrappers)}, which may change the reward. "
                "If it does not, derive it from gymnasium.ObservationWrapper or ActionWrapper."
            )

    def renew_instances(self) -> None:
        """Switches to new instances, since a reset may leave the last policy's state behind."""
        if not self.env.single_instance:
            self.generation = next(generations)

    def play(
        self, player: Player, seeds: dict[int, bool], watch: Watch, tick: Tick
    ) -> dict[int, Results]:
        """Plays the seeds. Each maps to whether the baseline plays it too."""
        jobs = []
        for seed, with_baseline in seeds.items():
            ours = Play("evaluation", seed, player, watch, not self.first, self.generation)
            turns = [replace(ours, keeps_observations=True)]
            if with_baseline:
                # On one instance, a fixed order would split a cycle of scenarios between them.
                theirs = replace(ours, role="baseline", player=None, records=False)
                turns.insert(np.random.default_rng(seed).integers(2), theirs)
            jobs += turns
        # A lone seed stays on the first worker, as it must where seeds do not repeat.
        batches: Sequence[list[Play]] = [jobs] if len(seeds) > 1 else [[job] for job in jobs]
        results = [result for batch in batches for result in self.pool.run(batch, tick)]
        played: dict[int, Results] = {seed: {} for seed in seeds}
        for job, result in zip(jobs, results, strict=True):
            played[job.seed][job.role] = result
        return played

    def seeds_repeat(self, recording: EpisodeRecording, tick: Tick) -> bool:
        """Returns whether a recorded episode comes out the same again.

        On a shared instance it plays twice, so that once it follows the agent's own actions.
        """
        job = partial(repeats, "evaluation", recording)
        return all(self.pool.call(job, tick) for _ in range(1 + self.shares_instance))


def new_evaluation_instance(
    env: EnvConfig, policy: Policy, seed: int, fallback: Fallback | None, held: Held
) -> Simulator:
    around = held["training"] if env.single_instance else None
    seed_generators(seed)  # as when training's instance was built
    try:
        simulator = Simulator(env, around=around, guarding=Guarding.of(policy, fallback))
    except InputError as error:
        held_out = [
            key
            for key in ("kwargs", "randomize", "wrappers")
            if getattr(env, key) != getattr(policy.env, key)
        ]
        raise InputError(
            "".join(f"with evaluation.env.{key}: " for key in held_out[:1]) + str(error)
        ) from None
    simulator.role = "evaluation"
    if misfit := policy.misfit(simulator.observations, simulator.actions):
        simulator.close()
        raise InputError(f"training's {misfit} in the instance that evaluates")
    return simulator


def try_instances(has_baseline: bool, held: Held) -> tuple[int | None, Entries, Entries]:
    """The time limit, and the wrappers that may change the agent's reward and the baseline's."""
    ours = theirs = held["evaluation"]
    if has_baseline:
        held["baseline player"].begin(theirs := held["baseline"], 0)
    return ours.time_limit, ours.make.wrap.reward_wrappers, theirs.make.wrap.reward_wrappers
