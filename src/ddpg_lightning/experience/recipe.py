"""The rules of `robust`: a pure function from settings and run statistics to hyperparameters.

docs/algorithms.md gives each rule with its reason.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from ddpg_lightning.config.schema import AnnealConfig

Number = TypeVar("Number", int, float)

WARMUP_STEPS, ACTOR_LEARNING_RATE, SMOOTHING = 5000, 1e-3, 0.1
WHITE, LONG_CORRELATIONS = (0.0,), (0.0, 0.8, 0.97)
GOAL_GAMMA, SHORTEST_EPISODE = 0.98, 20
AVERAGED_SHARE, LEAST_ACTOR_TAU = 0.05, 0.02
# Goal tasks have short episodes, and may take many. Extra updates would soon be most of the time.
HINDSIGHT_EXTRA_STEPS = 30_000
# An update's cost grows a little slower than the square of the width.
WIDTH_EXPONENT, UPDATES_EXPONENT = 0.3, 0.5
WIDEST_MODEL = 128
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
    is_continuous: bool = True
    learns_noise: bool = False  # under `noise.entropy`
    has_hindsight: bool = False
    has_teacher: bool = False  # a controller or a run to imitate
    steps: int = 0  # as the episode began
    updates: int = 0  # when the target networks next move
    imitation_noise_scale: float = 1.0
    # Of the replay.
    terminates: bool = False  # one of its episodes has
    longest_episode: int = 0
    rewards_are_sparse: bool = False
    rewards_are_costs: bool = False  # none is above 0, and some are below
    goals_are_static: bool = False  # most episodes leave the achieved goal where it was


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
    model_width: int  # of the dynamics model that the critics read
    activation: str
    allows_bf16: bool


def recipe(given: Settings, run: RunStatistics) -> Hyperparameters:
    """Returns the hyperparameters in force: those that are given, and each other by its rule."""
    noise_scale = decay(run.steps, given.anneal.noise_steps) * run.imitation_noise_scale
    rate_scale = decay(run.steps, given.anneal.rate_steps)

    # 1. A termination is a rare step that decides the return: carry it back soon, and be cautious.
    n_step = given.n_step or (3 if run.terminates and not run.has_hindsight else 1)
    target_rule = given.target_rule
    if target_rule == "adaptive":
        target_rule = "min" if run.terminates else "mean"
    actor_tau = given.tau if isinstance(given.actor_tau, str) else given.actor_tau or given.tau
    if given.actor_tau == "adaptive" and run.terminates:
        actor_tau = averaging_rate(given.tau, run.updates // given.block_size)

    # 2. A long push finds far rewards. Where rewards already lead the way, it only misleads.
    correlations = given.correlations or (LONG_CORRELATIONS if run.rewards_are_sparse else WHITE)

    # 3. Noise on a discrete action's scores seldom changes the choice, so some are drawn at random.
    uniform_share = 0.0 if run.is_continuous else 0.1

    # 5. While goals seldom move, Q is flat: the actor drifts, and such episodes teach little.
    saturation_penalty, warmup_episodes = given.saturation_penalty, given.warmup_episodes
    warmup_steps = WARMUP_STEPS * (2 if run.has_hindsight else 1)
    extra_updates_until = HINDSIGHT_EXTRA_STEPS + 1 if run.has_hindsight else None
    if run.goals_are_static:
        saturation_penalty = saturation_penalty and max(saturation_penalty, 0.05)
        uniform_share = 0.0 if run.has_teacher and run.is_continuous else 0.3
        warmup_episodes, extra_updates_until = None, 0

    smoothing = 0.0 if run.learns_noise else SMOOTHING  # a learned noise smooths targets too
    update_factor = given.effort**UPDATES_EXPONENT
    width = model_width(run.input_size) if given.embedding_size is None else 0
    is_wide = bool(given.embedding_size) or width == WIDEST_MODEL  # others are quick anyhow
    return Hyperparameters(
        gamma=discount(given, run),
        n_step=n_step,
        target_rule=target_rule,
        smoothing=noise_scale * given_or(given.smoothing, smoothing),
        actor_learning_rate=rate_scale * (given.actor_learning_rate or ACTOR_LEARNING_RATE),
        critic_learning_rate=rate_scale * given.critic_learning_rate,
        learning_rate_scale=rate_scale,
        saturation_penalty=saturation_penalty,
        actor_tau=actor_tau,
        noise_scale=noise_scale,
        correlations=correlations,
        uniform_share=given_or(given.uniform_share, uniform_share),
        # The actor learns while a teacher plays.
        warmup_steps=0 if run.has_teacher else given_or(given.warmup_steps, warmup_steps),
        warmup_episodes=warmup_episodes,
        updates_per_step=update_factor * given.updates_per_step,
        updates_per_episode=round(update_factor * given.updates_per_episode),
        extra_updates_until=extra_updates_until,
        values_start_at_zero=run.rewards_are_costs and not given.is_pretrained,
        critic_hidden=[widened(width, given.effort) for width in given.hidden],
        embedding_size=widened(given_or(given.embedding_size, width // 2), given.effort),
        model_width=widened(width, given.effort),
        activation=given.activation or ("relu" if given.embedding_size == 0 else "elu"),
        allows_bf16=given.precision == "auto" and is_wide,
    )


def given_or(given: Number | None, chosen: Number) -> Number:
    return chosen if given is None else given


def model_width(inputs: int) -> int:
    """Returns a width that grows with what the model must predict."""
    return min(WIDEST_MODEL, WIDTH_STEP * round(2 * inputs**0.5))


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
    """Returns the first γ and the last."""
    if run.has_hindsight:  # 4. No goal lies further off than an episode is long.
        longest = max(run.longest_episode, SHORTEST_EPISODE)
        return min(GOAL_GAMMA, 1 - 2 / longest), min(gamma, 1 - 1 / longest)
    # Rule 1 again: a gait that sprints to a late fall pays, unless the horizon grows.
    return gamma, 1 - (1 - gamma) / (2 if run.terminates else 1)


def decay(steps: int, time_scale: int | None) -> float:
    """1 / √(1 + t / T), or 1 with no T."""
    return float((1 + steps / time_scale) ** -0.5) if time_scale else 1.0


def averaging_rate(tau: float, blocks: int) -> float:
    """The rate that averages over the latest twentieth of the blocks."""
    return min(tau, max(LEAST_ACTOR_TAU, 1 / (AVERAGED_SHARE * blocks + 1)))


def widened(width: int, effort: float) -> int:
    return width + WIDTH_STEP * round(width * (effort**WIDTH_EXPONENT - 1) / WIDTH_STEP)
