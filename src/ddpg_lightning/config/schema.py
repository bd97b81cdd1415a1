"""Every config key, with its type, default, valid range and meaning.

A preset changes some of the defaults. The docstrings here are the reference in docs/config.md:
after a change, run `python -m tests.test_docs` to write it again.
"""

from dataclasses import dataclass, field
from typing import Any

from ddpg_lightning.versions import VERSIONS

CONFIG_VERSION = VERSIONS["config"]
DEFAULT_MINUTES = 60
AUTO = ("auto",)


def key(default: Any, **rules: Any) -> Any:
    """Declares a key that has rules, or a mutable default.

    `least`, `above` and `most` bound a number or a list's items; `words` lists the texts allowed;
    `own=True` also allows `module:Name`; `items` bounds a list's length.
    """
    if isinstance(default, list | dict):
        return field(default_factory=default.copy, metadata=rules)
    return field(default=default, metadata=rules)


@dataclass
class EnvConfig:
    """The environment. See docs/environments.md."""

    id: str = ""
    """A registered Gymnasium id, `module:Id-v0`, or your own class or factory as `module:Name`."""
    kwargs: dict[str, Any] = key({})
    """Keyword arguments for the environment's constructor."""
    max_episode_steps: int | str | None = key(None, least=1, words=AUTO)
    """The time limit of an episode. `null` uses the environment's own, if it has one."""
    reset_options: dict[str, Any] = key({})
    """Passed to every `reset` as `options`."""
    wrappers: list[Any] = key([])
    """Wrappers to apply, innermost first. Each is a name or `{name: ..., args: {...}}`. A name is
    `Residual`, a class in `gymnasium.wrappers`, or `module:Name`."""
    randomize: dict[str, Any] = key({})
    """Domain randomisation: constructor arguments (or, under `reset_options`, reset options) to
    sample for each episode. Two numbers are a range; any other list holds choices."""
    disturb: dict[str, Any] = key({})
    """Actuator `delay` in steps, actuator `gain`, and the standard deviation of sensor `noise`,
    sampled for each episode. Each is a number, a range or a list of choices. See
    docs/control.md."""
    names: list[Any] = key([])
    """A name, or `null`, for each component of the observation."""
    action_names: list[Any] = key([])
    """A name for each component of the action. Rules, traces, logs and exports use these names."""
    action_masks: bool = True
    """Use the environment's action mask, if it has one. See docs/actions.md."""
    metrics: dict[str, Any] = key({})
    """Figures to report for each episode: a key of `info` with its reduction (`sum`, `mean`, `max`,
    `min` or `last`), a name with `{function: module:name, reduction: ...}`, or `movement`, `length`
    or `terminated` with `built-in`. See docs/evaluating.md."""
    rebuild: bool | None = None
    """Build a new instance for every episode. `null` does so only for Box2D environments."""
    deterministic: bool = False
    """Declares that every episode is the same, so a few episodes prove the task solved."""
    real: bool = False
    """The environment is real equipment. See docs/real-plant.md."""
    single_instance: bool = False
    """Never hold two instances at once. Evaluation then shares the training instance."""
    workers: int = key(0, least=0, most=256)
    """The number of simulator processes. 0 runs one simulator in the training process."""
    max_failures: int = key(0, least=0)
    """The number of failed episodes that a run may skip before it stops."""
    timeout_seconds: float | None = key(None, above=0)
    """With workers, a `step` or `reset` that takes longer than this counts as a failure."""


@dataclass
class StopConfig:
    """When training ends. See docs/running.md."""

    threshold: float | str | None = key("auto", words=("auto", "baseline"))
    """The mean return that solves the task. `auto` is the environment's own, `baseline` asks for a
    clear lead over the baseline, and `null` trains for the whole budget."""
    max_episodes: int | None = key(None, least=1)
    """The budget in training episodes."""
    max_steps: int | None = key(None, least=1)
    """The budget in environment steps."""
    max_minutes: float | None = key(None, above=0)
    """The budget in minutes. If no budget is set at all, it is 60."""


@dataclass
class HeldOutConfig:
    kwargs: dict[str, Any] = key({})
    """Overrides entries of `env.kwargs` in the evaluations during training."""
    reset_options: dict[str, Any] = key({})
    """Overrides entries of `env.reset_options` in those evaluations."""
    randomize: dict[str, Any] = key({})
    """Overrides entries of `env.randomize` in those evaluations."""
    wrappers: list[Any] | None = None
    """Replaces `env.wrappers` in those evaluations. `null` keeps them."""


@dataclass
class EvaluationConfig:
    """How policies are scored during training. See docs/solving.md."""

    episodes: int | None = key(None, least=1, most=100)
    """Episodes in one score. `null` is 10, or as many as fit in 100,000 steps."""
    every_steps: int | None = key(None, least=1)
    """Training steps between evaluations. `null` spaces them according to their cost."""
    video: str | None = key(None, words=("gif", "mp4"))
    """Save a video of each new best policy, in this format."""
    env: HeldOutConfig = field(default_factory=HeldOutConfig)


@dataclass
class PolicyConfig:
    """Behaviour that is stored in the policy, and exported with it. See docs/control.md."""

    action_repeat: int = key(1, least=1, most=1000)
    """Hold each action for this many steps."""
    stack: int = key(1, least=1, most=100)
    """Frame stacking: the actor sees the observations of this many recent decisions. With an
    [image](images.md) that no wrapper stacks, it sees at least 2."""
    past_actions: bool = False
    """The actor also sees the action before each stacked observation."""
    max_move: Any = key(None, above=0)
    """A rate limit: the largest change of the action in one step, in the action's own units. One
    number, or one for each component."""
    track: list[Any] = key([])
    """Pairs `[measured, wanted]` of observation components, by name or index. The actor sees each
    tracking error and its integral."""
    guard: list[Any] = key([])
    """Rules that limit an action or switch to a fallback, as in `{if: glucose < 70, then: {insulin:
    {max: 0}}}`. See docs/guards.md."""


@dataclass
class OwnNetworkConfig:
    name: str = key("mlp", words=("mlp",), own=True)
    """The built-in multilayer perceptron, or your own network. See docs/extending.md."""
    args: dict[str, Any] = key({})
    """Keyword arguments for your own class."""


@dataclass
class NetworkConfig:
    """The architecture of the actor and the critics."""

    hidden: list[int] = key([128, 128], least=1, most=8192, items=(0, 16))
    """The widths of the hidden layers."""
    layer_norm: bool = False
    """Apply LayerNorm before each hidden activation."""
    shared: bool = False
    """Use one network as both actor and critic, as IntelAC does."""
    actor: OwnNetworkConfig = field(default_factory=OwnNetworkConfig)
    critic: OwnNetworkConfig = field(default_factory=OwnNetworkConfig)


@dataclass
class ActorLossConfig:
    name: str = key("value", words=("value",), own=True)
    """The actor's loss. `value` maximises Q."""
    args: dict[str, Any] = key({})
    """Keyword arguments for your own class."""


@dataclass
class ActorConfig:
    """How the actor is trained."""

    learning_rate: float | None = key(1e-3, above=0)
    """Adam's learning rate for the actor. `null` is 0.001."""
    every: int = key(1, least=1)
    """Policy delay: the actor is updated once in this many critic updates."""
    ascends: str = key("mean", words=("first", "mean", "each"))
    """Which critic's Q the actor maximises: the first, the mean, or each in turn."""
    saturation_penalty: float = key(0.0, least=0)
    """The weight of an L2 penalty on the actor's output before tanh."""
    loss: ActorLossConfig = field(default_factory=ActorLossConfig)


@dataclass
class CriticsConfig:
    """The critics, and how they are trained."""

    count: int = key(1, least=1, most=100)
    """The number of critics."""
    learning_rate: float = key(1e-3, above=0)
    """Adam's learning rate for the critics."""
    activation: str | None = key("relu", words=("relu", "elu"))
    """The activation of their hidden layers. `null` is ELU, or ReLU with `embedding=0`."""
    embedding: int | None = key(0, least=0, most=1024)
    """What else the critics read. A number is a learned state-action embedding of that size, and 0
    is nothing. `null` is an embedding and a dynamics model's predictions, sized to the task."""
    bins: int | None = key(None, least=24, most=1024)
    """Learn Q as a categorical distribution over this many bins. `null` learns one number."""


@dataclass
class DynamicsConfig:
    """Model-based learning."""

    horizon: int = key(0, least=0, most=10)
    """Also learn from rollouts of this many steps on a learned model. 0 uses no model."""


@dataclass
class OptimizerConfig:
    """Regularisation of the actor and the critics."""

    weight_decay: float = key(0.0, least=0)
    """AdamW's weight decay."""
    max_gradient_norm: float | None = key(None, above=0)
    """Clip the norm of the gradients to this. `null` does not clip."""


@dataclass
class TargetConfig:
    """The temporal-difference (TD) target."""

    name: str = key("separate", words=("separate", "min", "mean", "adaptive"), own=True)
    """How the target critics value the next state: each for itself, by their minimum, or by their
    mean. `adaptive` lets the recipe choose."""
    args: dict[str, Any] = key({})
    """Keyword arguments for your own class."""
    n_step: int | None = key(1, least=1, most=1000)
    """The number of rewards summed before bootstrapping. `null` lets the recipe choose."""
    smoothing: float | str | None = key(0.0, least=0, words=AUTO)
    """Target policy smoothing: σ of the noise on the target action. `null` is 0.1, or 0 with
    `noise.entropy`, whose own noise does this job."""
    smoothing_clip: float | None = key(None, above=0)
    """Clip that noise to this size. `null` does not clip."""
    compression: float | None = key(None, above=0)
    """With this c, the critics learn a negative Q as c · asinh(Q / c). `null` is off."""


@dataclass
class EmaConfig:
    """Exponential moving averages (EMA) of the critics, as in multi-critic EMA DDPG."""

    share: float = key(0.0, least=0, most=1)
    """The weight of the EMA critics in the TD target. 0 turns them off."""
    tau: float | None = key(None, above=0, most=1)
    """Their update rate. `null` is 1 − (1 − τ)^5, where τ is `soft_update.tau`."""


@dataclass
class LossConfig:
    """The critics' loss."""

    name: str = key("mse", words=("mse", "huber", "consensus"), own=True)
    """The loss. `consensus` is equation 16 of the multi-critic EMA paper."""
    args: dict[str, Any] = key({})
    """Keyword arguments for your own class."""
    alpha: float = key(0.6, least=0, most=1)
    """For `consensus`: α, the weight of the ensemble's mean error. β is 1 − α."""
    eta: float = key(0.05, least=0)
    """For `consensus`: η, the weight of a critic's distance from the ensemble's mean."""
    learn_weights: bool = False
    """For `consensus`: learn α, β and η, starting from the values above."""


@dataclass
class SoftUpdateConfig:
    """Polyak averaging of the target networks."""

    tau: float = key(0.005, above=0, most=1)
    """τ: the fraction of the way that a target network moves toward the online network."""
    actor_tau: float | str | None = key(None, above=0, most=1, words=("adaptive",))
    """A separate τ for the target actor. `null` is `tau`; `adaptive` lets the recipe choose."""
    every: int = key(1, least=1, most=10_000)
    """The number of gradient updates between two moves of the target networks."""


@dataclass
class UpdatesConfig:
    """How many gradient updates are made, and when."""

    per_step: float = key(1.0, above=0, most=1000)
    """The update-to-data ratio: updates for each environment step after the warm-up. A value
    below 1 turns off a preset's `per_episode`."""
    per_episode: int = key(0, least=0, most=10_000)
    """A short episode gets at least this many updates, but no more than 4 for each step."""
    every_steps: int | None = key(None, least=1)
    """Update after every this many steps. `null` updates after each episode."""
    max_wait: int | None = key(None, least=1)
    """In a long episode, update after this many steps instead of waiting for its end."""


@dataclass
class NoiseConfig:
    """Exploration noise. Its sizes are for actions scaled to [−1, 1]."""

    name: str = key("gaussian", words=("gaussian",), own=True)
    """The noise process."""
    args: dict[str, Any] = key({})
    """Keyword arguments for your own class."""
    sigma: float | str = key(0.1, least=0, words=AUTO)
    """σ, the standard deviation of the noise. Setting it turns off a preset's `entropy`."""
    entropy: float | None = key(None, least=-2.5, most=0.5)
    """Learn the size of the noise, as SAC does, with this target entropy in nats per action.
    It replaces `sigma` and `sigma_octaves`, if all actions are continuous."""
    sigma_octaves: float = key(0.0, least=0, most=10)
    """Each episode multiplies σ by 2^u, where u is uniform within ± this value."""
    correlations: list[float] | None = key([0.0], least=0, most=1, items=(1, 100))
    """Each episode picks the noise's AR(1) correlation from this list. `null` lets the recipe
    choose."""
    share: float = key(1.0, least=0, most=1)
    """The fraction of steps on which noise is added."""
    uniform_share: float | None = key(0.0, least=0, most=1)
    """The fraction of steps that take a uniformly random action. `null` lets the recipe choose."""
    warmup: str = key("uniform", words=("uniform", "gaussian"))
    """Actions during the warm-up: uniformly random, or Gaussian noise alone."""
    discrete: str = key("roulette", words=("roulette", "argmax", "redraw"))
    """How training picks a discrete action from the actor's noisy scores. `roulette` samples in
    proportion to them. `redraw` is `argmax`, with the stored scores resampled for each update."""


@dataclass
class DualReplayConfig:
    enabled: bool = False
    """Keep a second buffer of transitions with a large TD error."""
    threshold: float = key(0.4, least=0)
    """The absolute TD error above which a transition enters the second buffer."""
    size: float = key(0.25, above=0, most=1)
    """The second buffer's capacity, as a fraction of `replay.capacity`."""
    share: float = key(0.2, least=0, most=1)
    """The fraction of each batch that comes from the second buffer, at the start."""
    half_life: int = key(25_000, least=1)
    """The number of updates in which that fraction halves."""


@dataclass
class ReplayConfig:
    """The replay buffer."""

    name: str = key("uniform", words=("uniform", "recent"), own=True)
    """How transitions are sampled. `recent` favours new ones."""
    args: dict[str, Any] = key({})
    """Keyword arguments for your own class."""
    capacity: int | str = key(1_000_000, least=1, words=AUTO)
    """The number of transitions kept. A preset's value shrinks if memory is short."""
    priority: float = key(0.0, least=0, most=1)
    """Prioritised replay: the exponent of a transition's TD error. 0 is off."""
    batch_size: int = key(128, least=1, most=65_536)
    """The number of transitions in one update."""
    hindsight: bool | str = key("auto", words=AUTO)
    """Hindsight experience replay. `auto` uses it wherever the environment allows. See
    docs/goals.md."""
    dual: DualReplayConfig = field(default_factory=DualReplayConfig)


@dataclass
class DataConfig:
    """Logged data to learn from. See docs/head-start.md and docs/from-logs.md."""

    files: list[Any] = key([])
    """CSV, Excel or Parquet files, folders or glob patterns of them, or `minari:ID`. `data=FILE` is
    short for this key."""
    columns: dict[str, Any] = key({})
    """Maps an expected column name to the name that your log uses."""
    reward: str | None = key(None, words=(), own=True)
    """For logs with no reward: a function of `(observation, action, next_observation)`, each an
    array with one row per step."""
    observations: list[Any] = key([])
    """With no `env.id`: the columns that the policy reads."""
    actions: dict[str, Any] = key({})
    """With no `env.id`: the columns that the policy sets, with their limits, as in `{valve: [0,
    4]}`."""
    given: list[Any] = key([])
    """Observed columns that the controller cannot influence, such as the weather. The fitted model
    replays them instead of predicting them."""


@dataclass
class ScalingConfig:
    """Normalisation for training. Scores always use the real reward."""

    observations: bool = False
    """Standardise observations with running statistics."""
    reward_size: float | None = key(None, above=0)
    """Scale rewards to this mean absolute size. `null` does not scale them."""
    reward_span: float | None = key(None, above=0)
    """Or scale them once, so that the threshold lies this far above the untrained return."""
    reward_min: float | None = None
    """Clip each step's reward from below at this value."""
    reward_max: float | None = None
    """Clip each step's reward from above at this value."""


@dataclass
class AnnealConfig:
    """Schedules over the run's steps."""

    first_gamma: float | str | None = key(None, least=0, most=1, words=("adaptive",))
    """γ starts at this value and moves to `gamma`. `null` keeps γ constant, and `adaptive` lets the
    recipe choose."""
    gamma_steps: int = key(1_000_000, least=1)
    """The number of steps over which γ moves."""
    noise_steps: int | None = key(None, least=1)
    """With this T, exploration noise and target smoothing decay as 1/√(1 + steps/T)."""
    rate_steps: int | None = key(None, least=1)
    """With this T, the learning rates decay as 1/√(1 + steps/T)."""


@dataclass
class CheckpointConfig:
    """Saving and resuming. See docs/running.md."""

    every_seconds: float = key(60.0, least=0)
    """The time between checkpoints. 0 saves after every episode."""
    check_env: bool = True
    """Before resuming, check that the simulator has not changed."""


@dataclass
class Config:
    """The run as a whole."""

    version: int = key(CONFIG_VERSION, least=1)
    """The version of the config format."""
    algorithm: str = "robust"
    """The preset that gives the other keys their defaults. See docs/algorithms.md."""
    seed: int = key(0, least=0, most=2**32 - 1)
    """Seeds every random stream."""
    run_dir: str | None = None
    """The folder for the run's files. `null` makes a new one under `runs/`."""
    init_from: str | None = None
    """A run, policy file or checkpoint to fine-tune."""
    baseline: str | None = None
    """What to compare with: your controller as `module:Name`, a run, or `random`."""
    imitate: str | None = None
    """A controller or a run that plays the warm-up, and that the actor starts by copying."""
    require: dict[str, Any] = key({})
    """Bounds on metrics, each with a `max` or a `min`, as in `{too_hot: {max: 0}}`. See
    docs/control.md."""
    effort: float = key(1.0, least=1, most=256)
    """Spend about this many times the compute on each step, to learn from fewer steps."""
    gamma: float | str = key(0.99, least=0, most=1, words=AUTO)
    """The discount factor, γ. Setting it keeps γ constant, unless you set `anneal.first_gamma`."""
    warmup_steps: int | None = key(1000, least=0)
    """Random steps before the first update. `null` is 5,000, or 10,000 with hindsight."""
    warmup_episodes: int | None = key(None, least=1)
    """End the warm-up after this many episodes, if that comes before `warmup_steps`."""
    backend: str = key("auto", words=("auto", "torch", "fused"))
    """`fused` runs the update on compiled CPU kernels, and `torch` in eager PyTorch. `auto` is
    fused on the CPU and uses CUDA graphs on a GPU, but runs eagerly any part that cannot be
    recorded. See docs/speed.md."""
    precision: str = key("float32", words=("float32", "auto"))
    """`auto` lets the fused back end multiply in bfloat16, where that is much faster."""
    threads: int | None = key(None, least=1, most=256)
    """CPU threads. `null` uses a second core only for work that gives the same result as on one."""
    accelerator: str = key("cpu", words=("cpu", "gpu", "cuda", "mps", "auto"))
    """Lightning's accelerator."""
    logger: list[Any] = key([])
    """Loggers besides TensorBoard: `csv`, `mlflow`, `wandb` or `module:Name`. See
    docs/lightning.md."""
    env: EnvConfig = field(default_factory=EnvConfig)
    data: DataConfig = field(default_factory=DataConfig)
    stop: StopConfig = field(default_factory=StopConfig)
    evaluation: EvaluationConfig = field(default_factory=EvaluationConfig)
    policy: PolicyConfig = field(default_factory=PolicyConfig)
    network: NetworkConfig = field(default_factory=NetworkConfig)
    actor: ActorConfig = field(default_factory=ActorConfig)
    critics: CriticsConfig = field(default_factory=CriticsConfig)
    dynamics: DynamicsConfig = field(default_factory=DynamicsConfig)
    optimizer: OptimizerConfig = field(default_factory=OptimizerConfig)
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
