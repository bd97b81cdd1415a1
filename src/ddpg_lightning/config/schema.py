"""Every config key, with its type, default, valid range and meaning."""

from dataclasses import dataclass, field
from typing import Any

from ddpg_lightning.versions import VERSIONS

CONFIG_VERSION = VERSIONS["config"]
DEFAULT_MINUTES = 60


def key(default: Any, meaning: str, **rules: Any) -> Any:
    """Declare a key.

    Rules: `least`, `above` and `most` bound a number or a list's items; `words` lists the
    texts allowed; `own=True` also allows `module:Name`; `items` bounds a list's length.
    """
    metadata = {"meaning": meaning, **rules}
    if isinstance(default, list | dict):
        return field(default_factory=default.copy, metadata=metadata)
    return field(default=default, metadata=metadata)


def advised(default: Any, meaning: str, **rules: Any) -> Any:
    """A number that `auto` leaves to advice.py, which replaces the word before training."""
    return key(default, f"{meaning} Also `auto`.", words=("auto",), **rules)


def own_arguments() -> Any:
    return key({}, "Keyword arguments of your own class.")


@dataclass
class EnvConfig:
    id: str = key("", "A registered id, `module:Id-v0` or `module:callable`.")
    kwargs: dict[str, Any] = key({}, "Passed to the environment.")
    max_episode_steps: int | str | None = advised(
        None, "The time limit. `null` takes the environment's own, if it has one.", least=1
    )
    reset_options: dict[str, Any] = key({}, "Passed to each `reset`, as `options`.")
    wrappers: list[Any] = key(
        [],
        "Innermost first, each a name or `{name: ..., args: {...}}`. A name is `Residual`, one of "
        "`gymnasium.wrappers`, or `module:Name`.",
    )
    randomize: dict[str, Any] = key(
        {},
        "Arguments, and under `reset_options` options, that each episode draws from its seed. Two "
        "numbers are a range, and any other list holds choices.",
    )
    names: list[Any] = key([], "A name, or `null`, for each component of the observation.")
    metrics: dict[str, Any] = key(
        {},
        "Figures to report: a key of `info` with its reduction (`sum`, `mean`, `max`, `min` or "
        "`last`), a name with `{function: module:name, reduction: ...}`, or `movement`, `length` "
        "or `terminated` with `built-in`.",
    )
    rebuild: bool | None = key(
        None, "Build a new instance for each episode. `null` does so for Box2D environments."
    )
    deterministic: bool = key(
        False, "Your word that every episode is the same, so that a few of them solve the task."
    )
    single_instance: bool = key(
        False, "Never hold two instances: evaluate on the training one, between episodes."
    )
    workers: int = key(
        0, "Simulators, each in a process of its own. 0 steps one in ours.", least=0, most=256
    )
    max_failures: int = key(0, "Failed episodes that a run passes over.", least=0)
    timeout_seconds: float | None = key(
        None, "With workers: a step or a reset that takes longer has failed.", above=0
    )


@dataclass
class StopConfig:
    threshold: float | str | None = key(
        "auto",
        "The return that solves the task. `auto` is the environment's own, `baseline` asks for a "
        "clear lead over the baseline, and `null` uses the whole budget.",
        words=("auto", "baseline"),
    )
    max_episodes: int | None = key(None, "Budget in episodes.", least=1)
    max_steps: int | None = key(None, "Budget in environment steps.", least=1)
    max_minutes: float | None = key(
        None, "Budget in minutes. With no budget set, it is 60.", above=0
    )


@dataclass
class HeldOutConfig:
    kwargs: dict[str, Any] = key({}, "Replace these of `env.kwargs` in training's evaluations.")
    reset_options: dict[str, Any] = key({}, "Likewise for `env.reset_options`.")
    randomize: dict[str, Any] = key({}, "Likewise for `env.randomize`.")
    wrappers: list[Any] | None = key(None, "In place of `env.wrappers`. `null` keeps those.")


@dataclass
class EvaluationConfig:
    episodes: int | None = key(
        None,
        "Episodes that score a policy. `null` is 10, or as many as fit in 100,000 steps.",
        least=1,
        most=100,
    )
    every_steps: int | None = key(
        None, "Training steps between evaluations. `null` paces them by their cost.", least=1
    )
    video: str | None = key(
        None, "Save a `gif` or an `mp4` of each new best policy.", words=("gif", "mp4")
    )
    env: HeldOutConfig = field(default_factory=HeldOutConfig)


@dataclass
class PolicyConfig:
    action_repeat: int = key(1, "Steps for which each action is held.", least=1, most=1000)
    stack: int = key(
        1, "The actor sees the observations of this many latest decisions.", least=1, most=100
    )
    past_actions: bool = key(
        False,
        "Each of those comes with the action before it. `policy.max_move`, and `require` on "
        "movement, turn this on.",
    )
    max_move: Any = key(
        None,
        "The largest change of an action in one step, in its own units: a number, or one for each "
        "component.",
        above=0,
    )
    track: list[Any] = key(
        [],
        "Pairs `[measured, wanted]` of observation components, by name or index. The actor sees "
        "each error and its integral.",
    )


@dataclass
class OwnNetworkConfig:
    name: str = key("mlp", "`mlp`, or your own `module:Name`.", words=("mlp",), own=True)
    args: dict[str, Any] = own_arguments()


@dataclass
class NetworkConfig:
    hidden: list[int] = key(
        [128, 128], "Widths of the hidden layers.", least=1, most=8192, items=(0, 16)
    )
    layer_norm: bool = key(False, "LayerNorm before each hidden ReLU.")
    shared: bool = key(
        False, "IntelAC: one network, as wide as `network.hidden`, is both actor and critic."
    )
    actor: OwnNetworkConfig = field(default_factory=OwnNetworkConfig)
    critic: OwnNetworkConfig = field(default_factory=OwnNetworkConfig)


@dataclass
class ActorLossConfig:
    name: str = key(
        "value", "`value`, which climbs Q, or your own `module:Name`.", words=("value",), own=True
    )
    args: dict[str, Any] = own_arguments()


@dataclass
class ActorConfig:
    learning_rate: float | None = key(
        1e-3,
        "Adam's step size for the actor. `null` is 0.0004 where episodes terminate and there are "
        "over four actions, and else 0.001.",
        above=0,
    )
    every: int = key(1, "The actor moves on every n-th update.", least=1)
    ascends: str = key(
        "mean",
        "The critic that the actor climbs: the `first`, their `mean`, or `each` in turn.",
        words=("first", "mean", "each"),
    )
    saturation_penalty: float = key(0.0, "Weight of the squared output before tanh.", least=0)
    loss: ActorLossConfig = field(default_factory=ActorLossConfig)


@dataclass
class CriticsConfig:
    count: int = key(1, "The number of critics, K.", least=1, most=100)
    learning_rate: float = key(1e-3, "Adam's step size for the critics.", above=0)
    activation: str | None = key(
        "relu",
        "Of their hidden layers: `relu` or `elu`. `null` is ELU with an embedding, and else ReLU.",
        words=("relu", "elu"),
    )
    embedding: int | None = key(
        0,
        "The size of a learned state-action embedding that they read. 0 is none, and `null` is 64 "
        "where there are more than 10 inputs.",
        least=0,
        most=1024,
    )
    bins: int | None = key(
        None,
        "Learn Q as the mean of this many bins. `null` learns it as one number.",
        least=24,
        most=1024,
    )


@dataclass
class TargetConfig:
    name: str = key(
        "separate",
        "The next state's value: each critic's `separate` target copy, their `min`, their "
        "`mean`, or your own `module:Name`. `adaptive` is the mean until an episode terminates, "
        "and then the minimum.",
        words=("separate", "min", "mean", "adaptive"),
        own=True,
    )
    args: dict[str, Any] = own_arguments()
    n_step: int | None = key(
        1,
        "Rewards summed before bootstrapping. `null` is 3 where episodes terminate or rewards are "
        "rare, and else 1.",
        least=1,
        most=1000,
    )
    smoothing: float | str | None = advised(
        0.0,
        "σ of the noise on the target action. `null` is 0.2 where episodes terminate and there are "
        "over four actions, and else 0.1.",
        least=0,
    )
    smoothing_clip: float | None = key(None, "Bound on that noise; `null` for none.", above=0)
    compression: float | None = key(
        None, "Below 0, the critics learn c · asinh(Q / c), with this c. `null` is Q.", above=0
    )


@dataclass
class EmaConfig:
    share: float = key(
        0.0, "The EMA critics' share of the target, 1 − w. 0 turns them off.", least=0, most=1
    )
    tau: float | None = key(None, "Their rate. `null` is 1 − (1 − τ)^5.", above=0, most=1)


@dataclass
class LossConfig:
    name: str = key(
        "mse",
        "The critic loss: `mse`, `huber`, `consensus` (eq. 16), or your own `module:Name`.",
        words=("mse", "huber", "consensus"),
        own=True,
    )
    args: dict[str, Any] = own_arguments()
    alpha: float = key(0.6, "α of eq. 16, on the mean error. β is 1 − α.", least=0, most=1)
    eta: float = key(0.05, "η of eq. 16, on a critic's distance from the mean.", least=0)
    learn_weights: bool = key(False, "Learn α, β and η, starting from those values.")


@dataclass
class SoftUpdateConfig:
    tau: float = key(0.005, "τ: how far the targets move to the online networks.", above=0, most=1)
    actor_tau: float | str | None = key(
        None,
        "The target actor's rate. `null` is τ. `adaptive` falls from τ to 0.02 where episodes "
        "terminate and rewards are not rare.",
        above=0,
        most=1,
        words=("adaptive",),
    )
    every: int = key(1, "Updates between two moves: the length of a block.", least=1, most=10_000)


@dataclass
class UpdatesConfig:
    per_step: float = key(1.0, "Updates for each step after the warm-up.", above=0, most=1000)
    per_episode: int = key(
        0, "A short episode earns at least this many, up to 4 for each step.", least=0, most=10_000
    )
    every_steps: int | None = key(
        None, "Update after every n steps. `null` updates after the episode.", least=1
    )
    max_wait: int | None = key(
        None, "The most steps that updates wait for a long episode to end.", least=1
    )


@dataclass
class NoiseConfig:
    name: str = key(
        "gaussian", "`gaussian`, or your own `module:Name`.", words=("gaussian",), own=True
    )
    args: dict[str, Any] = own_arguments()
    sigma: float | str = advised(
        0.1, "σ of the exploration noise, for actions in [−1, 1].", least=0
    )
    sigma_octaves: float = key(
        0.0, "Each episode multiplies σ by 2^U(−this, this).", least=0, most=10
    )
    correlations: list[float] | None = key(
        [0.0],
        "Each episode draws its AR(1) correlation here. `null` is [0, 0.8, 0.97] with one action "
        "or rare rewards, and else [0, 0.5].",
        least=0,
        most=1,
        items=(1, 100),
    )
    share: float = key(1.0, "Share of steps on which the noise is added.", least=0, most=1)
    uniform_share: float | None = key(
        0.0,
        "Share of steps with a uniform action. `null` is 0.1 for discrete actions or up to two "
        "continuous ones, and else 0.",
        least=0,
        most=1,
    )
    warmup: str = key(
        "uniform",
        "Warm-up actions: `uniform`, or the `gaussian` noise alone at σ 1, which turns to the "
        "largest of its correlations after 150 decisions of an episode.",
        words=("uniform", "gaussian"),
    )
    discrete: str = key(
        "roulette",
        "How training picks a discrete action from the noisy vector: `roulette`, `argmax`, or "
        "`redraw`, which is argmax with the stored vector drawn anew for each update.",
        words=("roulette", "argmax", "redraw"),
    )


@dataclass
class DualReplayConfig:
    enabled: bool = key(False, "Keep a second buffer of surprising transitions.")
    threshold: float = key(0.4, "The absolute TD error above which one is admitted.", least=0)
    size: float = key(0.25, "Its capacity, as a share of `replay.capacity`.", above=0, most=1)
    share: float = key(0.2, "Its share of a batch at the start.", least=0, most=1)
    half_life: int = key(25_000, "Updates in which that share halves.", least=1)


@dataclass
class ReplayConfig:
    name: str = key(
        "uniform",
        "Sampling: `uniform`, `recent` (favours new rows), or your own `module:Name`.",
        words=("uniform", "recent"),
        own=True,
    )
    args: dict[str, Any] = own_arguments()
    capacity: int | str = advised(
        1_000_000, "Transitions kept. A preset's value shrinks to fit the memory.", least=1
    )
    priority: float = key(
        0.0, "The exponent of a step's TD error in its chance of being drawn.", least=0, most=1
    )
    batch_size: int = key(128, "Transitions in one update.", least=1, most=65_536)
    hindsight: bool | str = key(
        "auto",
        "Also learn from each step as if a later `achieved_goal` had been its goal. `auto` does so "
        "wherever the environment allows it.",
        words=("auto",),
    )
    dual: DualReplayConfig = field(default_factory=DualReplayConfig)


@dataclass
class DataConfig:
    files: list[Any] = key(
        [],
        "Logged steps to learn from: CSV, Excel or Parquet files, folders or patterns of them, or "
        "`minari:ID`. `data=FILE` is short for this.",
    )
    columns: dict[str, Any] = key({}, "A log's own name for a column, under our name for it.")
    reward: str | None = key(
        None,
        "For logs with no reward: `module:callable` of `(observation, action, next_observation)`, "
        "each an array of rows.",
        words=(),
        own=True,
    )


@dataclass
class ScalingConfig:
    observations: bool = key(False, "Standardise observations by running statistics.")
    reward_size: float | None = key(
        None, "Scale rewards to this mean size. `null` leaves them.", above=0
    )
    reward_span: float | None = key(
        None,
        "Or scale them once, so that the threshold lies this far above the untrained return.",
        above=0,
    )
    reward_min: float | None = key(None, "Training raises a step's reward to this. Scores do not.")
    reward_max: float | None = key(None, "Training lowers a step's reward to this. Scores do not.")


@dataclass
class AnnealConfig:
    first_gamma: float | str | None = key(
        None,
        "γ starts here, and moves to `gamma`. `null` holds it. `adaptive` starts lower only "
        "under hindsight, or while several actuators find rare rewards and no termination. With "
        "over two actuators, where most episodes terminate and none is fined for it, it rises "
        "past `gamma`.",
        least=0,
        most=1,
        words=("adaptive",),
    )
    gamma_steps: int = key(1_000_000, "The steps which that takes.", least=1)
    noise_steps: int | None = key(
        None, "With this T, exploration and smoothing fall as 1/√(1 + steps/T).", least=1
    )
    rate_steps: int | None = key(None, "Likewise for the learning rates.", least=1)


@dataclass
class CheckpointConfig:
    every_seconds: float = key(60.0, "Time between checkpoints; 0 saves each episode.", least=0)
    check_env: bool = key(True, "Before resuming, check that the simulator has not changed.")


@dataclass
class Config:
    version: int = key(CONFIG_VERSION, "The version of this format.", least=1)
    algorithm: str = key("robust", "The preset that the other keys start from.")
    seed: int = key(0, "Seeds every random stream.", least=0, most=2**32 - 1)
    run_dir: str | None = key(None, "The run folder. `null` makes a new one under `runs/`.")
    init_from: str | None = key(None, "A run, policy file or checkpoint to start from.")
    baseline: str | None = key(
        None, "What to compare with: your controller as `module:callable`, a run, or `random`."
    )
    imitate: str | None = key(
        None,
        "A controller or a run, as for `baseline`, that plays the warm-up and teaches the actor.",
    )
    require: dict[str, Any] = key(
        {},
        "Bounds on metrics, as in `{too_hot: {max: 0}}`. Also `min`. A bound is on the mean over "
        "episodes; one on a `max` or `min` reduction applies to every episode.",
    )
    effort: float = key(
        1.0, "Compute for each step: more updates, and wider critics.", least=1, most=256
    )
    gamma: float | str = advised(0.99, "The discount, γ.", least=0, most=1)
    warmup_steps: int | None = key(
        1000,
        "Steps of random actions before any update. `null` is 5,000, and with over four actions "
        "doubles both that and `warmup_episodes`.",
        least=0,
    )
    warmup_episodes: int | None = key(
        None, "The warm-up ends after this many episodes, if that is sooner.", least=1
    )
    backend: str = key(
        "auto",
        "The inner loop: `fused`, `torch`, or `auto` for fused wherever it applies.",
        words=("auto", "torch", "fused"),
    )
    precision: str = key(
        "float32",
        "`auto` lets the fused back end multiply in bf16, where that is much quicker.",
        words=("float32", "auto"),
    )
    threads: int | None = key(
        None,
        "CPU threads. `null` takes a second core for work that it leaves bit for bit as on one.",
        least=1,
        most=256,
    )
    accelerator: str = key(
        "cpu", "Lightning's accelerator.", words=("cpu", "gpu", "cuda", "mps", "auto")
    )
    logger: list[Any] = key(
        [], "More loggers, named as wrappers are: `csv`, `mlflow`, `wandb` or `module:Name`."
    )
    env: EnvConfig = field(default_factory=EnvConfig)
    data: DataConfig = field(default_factory=DataConfig)
    stop: StopConfig = field(default_factory=StopConfig)
    evaluation: EvaluationConfig = field(default_factory=EvaluationConfig)
    policy: PolicyConfig = field(default_factory=PolicyConfig)
    network: NetworkConfig = field(default_factory=NetworkConfig)
    actor: ActorConfig = field(default_factory=ActorConfig)
    critics: CriticsConfig = field(default_factory=CriticsConfig)
    target: TargetConfig = field(default_factory=TargetConfig)
    ema: EmaConfig = field(default_factory=EmaConfig)
    loss: LossConfig = field(default_factory=LossConfig)
    soft_update: SoftUpdateConfig = field(default_factory=SoftUpdateConfig)
    updates: UpdatesConfig = field(default_factory=UpdatesConfig)
    noise: NoiseConfig = field(default_factory=NoiseConfig)
    replay: ReplayConfig = field(default_factory=ReplayConfig)
    scaling: ScalingConfig = field(default_factory=ScalingConfig)
    anneal: AnnealConfig = field(default_factory=AnnealConfig)
    checkpoint: CheckpointConfig = field(default_factory=CheckpointConfig)
