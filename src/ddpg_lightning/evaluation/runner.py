"""Plays a candidate's episodes until it needs no more."""

import dataclasses
import itertools
import logging
import math
from collections.abc import Callable, Iterator
from functools import partial

from ddpg_lightning.config.schema import EnvConfig
from ddpg_lightning.envs.simulator import Outcome, Simulator
from ddpg_lightning.errors import InputError, SimulatorError
from ddpg_lightning.evaluation.candidate import Candidate
from ddpg_lightning.evaluation.evaluator import Evaluator, Results
from ddpg_lightning.evaluation.history import History
from ddpg_lightning.evaluation.jobs import Played, cut_if_endless
from ddpg_lightning.evaluation.players import PolicyPlayer, Watch
from ddpg_lightning.evaluation.score import Score
from ddpg_lightning.policy.compiled import quickest_actor
from ddpg_lightning.policy.policy import Policy

log = logging.getLogger(__name__)

ANY_SEED = -1
PATIENCE_STEPS = 100_000
KEPT_OF_BASELINE = ("seeds", "returns", "lengths", "metrics")
NO_REPEATS = (
    "A seed does not repeat its episode on this simulator, so policies are compared on different "
    "episodes, and a run may not repeat or resume exactly. Draw from self.np_random, or set "
    "env.rebuild=true."
)
SHARED_STATE = (
    "a seed does not repeat its episode on this simulator, so under env.single_instance the agent "
    "and the baseline may inherit each other's state. Set env.rebuild=true, which closes and "
    "builds the one instance for each episode. Or train with no baseline, and compare afterwards "
    "with evaluate --baseline."
)


@dataclasses.dataclass
class Runner:
    evaluator: Evaluator
    history: History
    heed_signals: Callable[[], None]  # raises, to abandon the evaluation
    is_overdue: Callable[[], bool]
    deadline: float  # by `time.time`, for an episode that may be endless
    record_failures: Callable[[list[SimulatorError]], None]

    def play(
        self,
        policy: Policy,
        candidate: Candidate,
        seeds: Iterator[int],
        after_episodes: Callable[[], None] = lambda: None,
    ) -> None:
        history, evaluator = self.history, self.evaluator
        player, watch = self.player_and_watch(policy)
        seeds = (seed for seed in seeds if seed not in history.failed_seeds)
        while candidate.is_scoring or (candidate.is_testing and not self.is_overdue()):
            at_once = 1 if history.seeds_repeat is False else evaluator.pool.size
            batch = {
                seed: evaluator.has_baseline and not self.known_baseline(seed)
                for seed in itertools.islice(seeds, min(candidate.episodes_wanted, at_once))
            }
            self.add(candidate, evaluator.play(player, batch, watch, self.heed_signals))
            self.refuse_shared_state()
            if candidate.agent.returns:
                after_episodes()
        if evaluator.shares_instance and evaluator.first:
            history.seeds_repeat = None  # what is left behind may take many episodes to show
            self.refuse_shared_state()
        history.count(candidate)
        self.seeds_repeat()

    def refuse_shared_state(self) -> None:
        if self.evaluator.shares_instance and self.seeds_repeat() is False:
            raise InputError(SHARED_STATE)

    def player_and_watch(self, policy: Policy) -> tuple[PolicyPlayer, Watch]:
        deadline = math.inf if self.history.longest_episode else self.deadline
        watch = partial(cut_if_endless, PATIENCE_STEPS, deadline)
        if self.evaluator.env.workers:  # which hold the environment's code, and have no Numba
            kept = "names", "action_names", "action_masks"
            env = EnvConfig(**{name: getattr(policy.env, name) for name in kept})
            return PolicyPlayer(env, dataclasses.replace(policy, env=env)), watch

        def watch_here(simulator: Simulator, outcome: Outcome) -> None:
            self.heed_signals()
            watch(simulator, outcome)

        actor = quickest_actor(list(policy.operations))
        return PolicyPlayer(policy.env, policy, actor=actor), watch_here

    def add(self, candidate: Candidate, played: dict[int, Results]) -> None:
        """Adds played episodes to the candidate.

        Episodes on several instances count only where a seed repeats its episode.
        """
        failed, is_first = {}, True
        for seed, results in played.items():
            whole = {role: each for role, each in results.items() if isinstance(each, Played)}
            if errors := [each for each in results.values() if isinstance(each, SimulatorError)]:
                failed[seed] = errors[0]
                candidate.failures += 1
            elif (candidate.is_scoring or candidate.is_testing) and (
                is_first or self.seeds_repeat()
            ):
                self.add_episode(candidate, seed, whole)
                is_first = False
        self.note_failures(failed)

    def add_episode(self, candidate: Candidate, seed: int, results: dict[str, Played]) -> None:
        ours, history = results["evaluation"], self.history
        self.evaluator.first = self.evaluator.first or ours.recording
        candidate.agent.extend(ours.score)
        if "baseline" in results:
            candidate.baseline.extend(results["baseline"].score)
        elif known := self.known_baseline(seed):
            candidate.baseline.extend(known)
        candidate.count(sum(each.score.steps for each in results.values()))
        if not candidate.is_cut_short:
            history.longest_episode = max(history.longest_episode, ours.score.steps)

    def known_baseline(self, seed: int) -> Score | None:
        episodes = self.history.baseline_episodes
        known = episodes.get(seed) or (self.evaluator.env.deterministic and episodes.get(ANY_SEED))
        return Score(missing=[[]], **{k: known[k] for k in KEPT_OF_BASELINE}) if known else None

    def keep_baseline(self, candidate: Candidate, seeds_recur: bool) -> None:
        """Keep those of the baseline's episodes that a later evaluation would play again."""
        score = candidate.baseline
        if not (self.history.seeds_repeat and score.returns) or candidate.is_void:
            return
        seeds = [ANY_SEED] if candidate.is_deterministic else score.seeds if seeds_recur else []
        for index, seed in enumerate(seeds):
            episode = {name: [getattr(score, name)[index]] for name in KEPT_OF_BASELINE}
            self.history.baseline_episodes[seed] = episode

    def note_failures(self, failures: dict[int, SimulatorError]) -> None:
        self.history.failed_seeds += failures
        for error in failures.values():
            error.add_note("Evaluation leaves that seed out, and counts it as failed.")
        self.record_failures(list(failures.values()))

    def seeds_repeat(self) -> bool | None:
        """Whether a seed repeats its episode. The first call plays one again to see."""
        history, evaluator = self.history, self.evaluator
        if history.seeds_repeat is None and (first := evaluator.first):
            try:
                history.seeds_repeat = evaluator.seeds_repeat(first, self.heed_signals)
            except SimulatorError as error:  # the next episode is tried in its place
                evaluator.first = None
                self.note_failures({first.seed: error})
            if history.seeds_repeat is False:
                log.warning(NO_REPEATS)
        return history.seeds_repeat
