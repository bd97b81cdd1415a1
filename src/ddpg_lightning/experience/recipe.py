"""The rules of `robust`: a pure function from settings and run statistics to hyperparameters.

docs/algorithms.md gives each rule with its reason.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ddpg_lightning.config.schema import AnnealConfig

WARMUP_STEPS = 5000
FEW_ACTUATORS, MANY_ACTIONS = 2, 5
SHORT_CORRELATIONS, ALL_CORRELATIONS = (0.0, 0.5), (0.0, 0.8, 0.97)
SPARSE_GAMMA, GOAL_GAMMA, SHORTEST_EPISODE = 0.93, 0.98, 20
AVERAGED_SHARE, LEAST_ACTOR_TAU = 0.05, 0.02
EMBEDDING_SIZE, FEWEST_EMBEDDED_INPUTS = 64, 11
# Goal tasks have short episodes, and may take many. Extra updates would soon be most of the time.
HINDSIGHT_EXTRA_STEPS = 30_000
# An update's cost grows a little slower than the square of the width.
WIDTH_EXPONENT, UPDATES_EXPONENT = 0.3, 0.5
WIDTH_STEP = 16  # the kernels are quickest on multiples of this


class Settings(NamedTuple):
    """The config's values that the rules read. None, or "adaptive", leaves one to its rule."""

    gamma: float = 0.99
    anneal: AnnealConfig = AnnealConfig()
    n_step: int | None = 3
    target_rule: str = "min"
    smoothing: float | None = 0.2
    actor_learning_rate: float | None = 4e-4
    critic_learning_rate: float = 1e-3
    saturation_penalty: float = 0.0
    tau: float = 0.15
    actor_tau: float | str | None = None  # None is `tau`
    block_size: int = 32
    correlations: Sequence[float] | None = (0.0,)
    uniform_share: float | None = 0.0
    warmup_steps: int | None = 1000
    warmup_episodes: int | None = None
    updates_per_step: float = 1.0
    updates_per_episode: int = 0
    hidden: Sequence[int] = (128, 128)
    embedding_size: int | None = 0
    activation: str | None = "relu"
    precision: str = "float32"
    effort: float = 1.0
    is_pretrained: bool = False  # by `init_from`


class RunStatistics(NamedTuple):
    """What is known of the task, and of the run so far."""

    input_size: int = 1
    action_size: int = 1
    is_continuous: bool = True
    has_hindsight: bool = False
    has_teacher: bool = False  # a controller or a run to imitate
    steps: int = 0  # as the episode began
    updates: int = 0  # when the target networks next move
    imitation_noise_scale: float = 1.0
    # Of the replay.
    terminated_share: float = 0.0  # of its episodes
    longest_episode: int = 0
    rewards_are_sparse: bool = False
    rewards_are_costs: bool = False  # none is above 0, and some are below
    termination_is_penalised: bool = False
    goals_are_static: bool = False  # most episodes leave the achieved goal where it was

    @property
    def actuators(self) -> int:
        return self.action_size if self.is_continuous else 1


class Hyperparameters(NamedTuple):
    """The values in force, with annealing applied."""

    gamma: float
    n_step: int
    target_rule: str  # never "adaptive"
    smoothing: float  # σ of the noise on the target action
    actor_learning_rate: float
    critic_learning_rate: float
    learning_rate_scale: float  # annealing's factor in those two, for any other optimiser
    saturation_penalty: float
    actor_tau: float
    noise_scale: float  # multiplies the exploration noise and `uniform_share`
    correlations: Sequence[float]
    uniform_share: float
    warmup_steps: int
    warmup_episodes: int | None
    updates_per_step: float
    updates_per_episode: int
    extra_updates_until: int | None  # short episodes earn `updates_per_episode` before this step
    values_start_at_zero: bool  # a categorical critic's, and not at the mean of its bins
    critic_hidden: Sequence[int]
    embedding_size: int
    activation: str
    allows_bf16: bool


def recipe(given: Settings, run: RunStatistics) -> Hyperparameters:
    """The hyperparameters in force: those that are given, and each other by its rule."""
    terminates, is_sparse = run.terminated_share > 0, run.rewards_are_sparse
    has_many_actions = run.action_size >= MANY_ACTIONS
    # With many actions the actor finds the critics' errors, and a fall makes those expensive.
    is_cautious = terminates and has_many_actions
    noise_scale = decay(run.steps, given.anneal.noise_steps) * run.imitation_noise_scale
    rate_scale = decay(run.steps, given.anneal.rate_steps)

    # More steps carry sparse rewards back sooner, but blame an action for the noise after it.
    n_step = given.n_step or (3 if (terminates or is_sparse) and not run.has_hindsight else 1)
    target_rule = given.target_rule
    if target_rule == "adaptive":  # pessimism pays where a mistake can end the episode
        target_rule = "min" if terminates else "mean"
    smoothing = given.smoothing
    if smoothing is None:
        smoothing = 0.2 if is_cautious else 0.1
    actor_rate = given.actor_learning_rate or (4e-4 if is_cautious else 1e-3)
    saturation_penalty = given.saturation_penalty
    if saturation_penalty and run.goals_are_static:  # while Q is flat the actor drifts
        saturation_penalty = max(saturation_penalty, 0.05)
    actor_tau = given.tau if isinstance(given.actor_tau, str) else given.actor_tau or given.tau
    # Where rewards are sparse, a termination is more often a goal than a fall.
    if given.actor_tau == "adaptive" and terminates and not is_sparse:
        actor_tau = averaging_rate(given.tau, run.updates // given.block_size)

    # A long push finds far goals. Where rewards already lead the way, it only misleads.
    correlations = given.correlations or (
        ALL_CORRELATIONS if is_sparse or run.action_size == 1 else SHORT_CORRELATIONS
    )
    uniform_share = given.uniform_share
    if uniform_share is None:  # a random action trips a gait, or a plant that a teacher controls
        uniform_share = 0.3 if run.goals_are_static else 0.1 * (run.actuators <= FEW_ACTUATORS)
        uniform_share *= not (run.has_teacher and run.is_continuous)

    warmup_steps, warmup_episodes = given.warmup_steps, given.warmup_episodes
    if run.has_teacher:  # the actor learns while the teacher plays
        warmup_steps = 0
    elif warmup_steps is None:  # after a short one, the first poor gait takes hold
        warmup_steps = WARMUP_STEPS * (2 if has_many_actions or run.has_hindsight else 1)
        warmup_episodes = warmup_episodes and warmup_episodes * (2 if has_many_actions else 1)
    extra_updates_until = HINDSIGHT_EXTRA_STEPS + 1 if run.has_hindsight else None
    if run.goals_are_static:  # such episodes teach little
        warmup_episodes, extra_updates_until = None, 0

    embedding_size = given.embedding_size
    if embedding_size is None:  # it doubles the cost of an update, which few inputs do not repay
        embedding_size = EMBEDDING_SIZE if run.input_size >= FEWEST_EMBEDDED_INPUTS else 0
    update_factor = given.effort**UPDATES_EXPONENT
    return Hyperparameters(
        gamma=discount(given, run),
        n_step=n_step,
        target_rule=target_rule,
        smoothing=noise_scale * smoothing,
        actor_learning_rate=rate_scale * actor_rate,
        critic_learning_rate=rate_scale * given.critic_learning_rate,
        learning_rate_scale=rate_scale,
        saturation_penalty=saturation_penalty,
        actor_tau=actor_tau,
        noise_scale=noise_scale,
        correlations=correlations,
        uniform_share=uniform_share,
        warmup_steps=warmup_steps,
        warmup_episodes=warmup_episodes,
        updates_per_step=update_factor * given.updates_per_step,
        updates_per_episode=round(update_factor * given.updates_per_episode),
        extra_updates_until=extra_updates_until,
        values_start_at_zero=run.rewards_are_costs and not given.is_pretrained,
        critic_hidden=[widened(width, given.effort) for width in given.hidden],
        embedding_size=widened(embedding_size, given.effort),
        activation=given.activation or ("elu" if embedding_size else "relu"),
        # Tasks too small for an embedding are quick anyhow, and often need the precision.
        allows_bf16=given.precision == "auto" and embedding_size > 0,
    )


def discount(given: Settings, run: RunStatistics) -> float:
    """γ, where 1 − γ moves geometrically from a first value to a last one."""
    first, last = given.anneal.first_gamma, given.gamma
    if isinstance(first, str):
        first, last = adaptive_discounts(given.gamma, run)
        first = first if first < last else None
    if first is None:
        return last
    done = min(1.0, run.steps / given.anneal.gamma_steps)
    return float(1 - (1 - first) ** (1 - done) * (1 - last) ** done)


def adaptive_discounts(gamma: float, run: RunStatistics) -> tuple[float, float]:
    """The first γ and the last."""
    if run.has_hindsight:  # no goal lies further off than an episode is long
        longest = max(run.longest_episode, SHORTEST_EPISODE)
        return min(GOAL_GAMMA, 1 - 2 / longest), min(gamma, 1 - 1 / longest)
    # A long horizon buries an action's effect in the errors of Q. One actuator must swing for long.
    if run.rewards_are_sparse and not run.terminated_share and run.actuators > 1:
        return SPARSE_GAMMA, gamma
    # A gait that sprints to a late fall pays, unless the horizon grows as the agent learns.
    if run.terminated_share and run.actuators > FEW_ACTUATORS and not run.termination_is_penalised:
        return gamma, 1 - (1 - gamma) / horizon_growth(run.terminated_share)
    return gamma, gamma


def horizon_growth(terminated_share: float) -> float:
    """From 1 where 40% of the episodes terminate to 4 where 60% do."""
    return min(max(1 + 15 * (terminated_share - 0.4), 1), 4)


def decay(steps: int, time_scale: int | None) -> float:
    """1 / √(1 + t / T), or 1 with no T."""
    return float((1 + steps / time_scale) ** -0.5) if time_scale else 1.0


def averaging_rate(tau: float, blocks: int) -> float:
    """The rate that averages over the latest twentieth of the blocks."""
    return min(tau, max(LEAST_ACTOR_TAU, 1 / (AVERAGED_SHARE * blocks + 1)))


def widened(width: int, effort: float) -> int:
    return width + WIDTH_STEP * round(width * (effort**WIDTH_EXPONENT - 1) / WIDTH_STEP)
