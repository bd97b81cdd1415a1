"""Plays the episodes of a run's trials, beside its baseline if it has one."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ddpg_lightning.config.schema import EnvConfig
from ddpg_lightning.envs.global_state import seed_generators
from ddpg_lightning.envs.pool.held import Held
from ddpg_lightning.envs.pool.pool import Pool, Tick
from ddpg_lightning.envs.recording import Recording
from ddpg_lightning.envs.simulator import Simulator
from ddpg_lightning.errors import InputError, SimulatorError, closed_on_error
from ddpg_lightning.evaluation.baselines import baseline_player
from ddpg_lightning.evaluation.jobs import Play, new_instance, repeats
from ddpg_lightning.evaluation.players import Player, Watch
from ddpg_lightning.evaluation.score import EQUAL_EPISODES, Score
from ddpg_lightning.evaluation.trial import Trial
from ddpg_lightning.policy.policy import Policy

ANY_SEED = -1


class Evaluator:
    def __init__(
        self, pool: Pool, env: EnvConfig, baseline: str | None, policy: Policy, seed: int
    ) -> None:
        """A wrong environment or baseline shows here, before a run starts."""
        self.pool, self.env, self.has_baseline = pool, env, bool(baseline)
        pool.provide("evaluation", partial(new_evaluation_instance, env, policy, seed))
        if baseline:
            player = baseline_player(baseline, env, policy.env.wrappers)
            pool.provide("baseline player", lambda _: player)
            pool.provide("baseline", partial(new_instance, "baseline", seed, "evaluation", {}))
        with closed_on_error(self):
            self.time_limit: int | None = pool.call(partial(try_instances, self.has_baseline))
        self.first: Recording | None = None

    def close(self) -> None:
        self.pool.drop("baseline", "baseline player", "evaluation")

    def play(
        self,
        player: Player,
        trial: Trial,
        seeds: Sequence[int],
        known: dict[int, dict[str, Any]],
        watch: Watch,
        tick: Tick,
    ) -> dict[int, dict[str, Any]]:
        """By seed and role. `known` has the baseline's earlier episodes."""
        jobs, outlines = [], trial.agent.episodes < EQUAL_EPISODES
        for seed in seeds:
            turns = [Play("evaluation", seed, player, watch, not self.first, outlines)]
            if self.has_baseline and not known.keys() & {seed, ANY_SEED}:
                # In a fixed order, each would get its own half of a cycle of scenarios.
                place = np.random.default_rng(seed).integers(2)
                turns.insert(place, Play("baseline", seed, None, watch, False, outlines))
            jobs += turns
        # A lone seed stays on the first worker, as it must where seeds do not repeat.
        batches = [jobs] if len(seeds) > 1 else [[job] for job in jobs]
        results = [result for batch in batches for result in self.pool.run(batch, tick)]
        played: dict[int, dict[str, Any]] = {seed: {} for seed in seeds}
        for job, result in zip(jobs, results, strict=True):
            played[job.seed][job.role] = result
        return played

    def add(
        self,
        trial: Trial,
        played: dict[int, dict[str, Any]],
        known: dict[int, dict[str, Any]],
        may_use_several: Callable[[], bool],
    ) -> dict[int, SimulatorError]:
        """Gives the seeds that failed."""
        failed, added = {}, 0
        for seed, results in played.items():
            if errors := [each for each in results.values() if isinstance(each, SimulatorError)]:
                failed[seed], trial.failures = errors[0], trial.failures + 1
            elif (trial.is_scoring or trial.is_testing) and (not added or may_use_several()):
                ours, recording, _ = results["evaluation"]
                self.first, steps, added = self.first or recording, ours.steps, added + 1
                trial.agent.extend(ours)
                if theirs := results.get("baseline"):
                    trial.baseline.extend(theirs.score)
                    steps += theirs.score.steps
                elif self.has_baseline:
                    trial.baseline.extend(Score(**known.get(seed) or known[ANY_SEED]))
                trial.count(steps)
        return failed

    def seeds_repeat(self, recording: Recording, tick: Tick) -> bool:
        return bool(self.pool.call(partial(repeats, "evaluation", recording), tick))


def baseline_episodes(trial: Trial, seeds_recur: bool) -> dict[int, dict[str, Any]]:
    """Those that a later trial would play again, in the plain values that a checkpoint holds."""
    score = trial.baseline
    is_only_one = score.returns and trial.is_deterministic
    seeds = [ANY_SEED] if is_only_one else score.seeds if seeds_recur else []
    outline = "same" if is_only_one else None
    return {
        seed: {"seeds": [seed], "outlines": [outline]}
        | {name: [getattr(score, name)[index]] for name in ("returns", "lengths", "metrics")}
        for index, seed in enumerate(seeds)
        if not score.cut_short
    }


def new_evaluation_instance(env: EnvConfig, policy: Policy, seed: int, held: Held) -> Simulator:
    around = held["training"] if env.single_instance else None
    seed_generators(seed)  # as when training's instance was built
    try:
        simulator = Simulator(env, around=around)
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


def try_instances(has_baseline: bool, held: Held) -> int | None:
    if has_baseline:
        held["baseline player"].begin(held["baseline"], 0)
    return held["evaluation"].time_limit
