"""Every config key, with its type, default and valid range. docs/config.md says what each means.

A preset changes some of the defaults. Where `robust` sets a key to null, a rule gives its value.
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
    id: str = ""
    kwargs: dict[str, Any] = key({})
    max_episode_steps: int | str | None = key(None, least=1, words=AUTO)
    reset_options: dict[str, Any] = key({})
    wrappers: list[Any] = key([])
    randomize: dict[str, Any] = key({})
    disturb: dict[str, Any] = key({})
    names: list[Any] = key([])
    action_names: list[Any] = key([])
    action_masks: bool = True
    metrics: dict[str, Any] = key({})
    rebuild: bool | None = None
    deterministic: bool = False
    real: bool = False
    single_instance: bool = False
    workers: int = key(0, least=0, most=256)
    max_failures: int = key(0, least=0)
    timeout_seconds: float | None = key(None, above=0)


@dataclass
class StopConfig:
    threshold: float | str | None = key("auto", words=("auto", "baseline"))
    max_episodes: int | None = key(None, least=1)
    max_steps: int | None = key(None, least=1)
    max_minutes: float | None = key(None, above=0)


@dataclass
class HeldOutConfig:
    kwargs: dict[str, Any] = key({})
    reset_options: dict[str, Any] = key({})
    randomize: dict[str, Any] = key({})
    wrappers: list[Any] | None = None


@dataclass
class EvaluationConfig:
    episodes: int | None = key(None, least=1, most=100)
    every_steps: int | None = key(None, least=1)
    video: str | None = key(None, words=("gif", "mp4"))
    env: HeldOutConfig = field(default_factory=HeldOutConfig)


@dataclass
class PolicyConfig:
    action_repeat: int = key(1, least=1, most=1000)
    stack: int = key(1, least=1, most=100)
    past_actions: bool = False
    max_move: Any = key(None, above=0)
    track: list[Any] = key([])
    guard: list[Any] = key([])


@dataclass
class OwnNetworkConfig:
    name: str = key("mlp", words=("mlp",), own=True)
    args: dict[str, Any] = key({})


@dataclass
class NetworkConfig:
    hidden: list[int] = key([128, 128], least=1, most=8192, items=(0, 16))
    layer_norm: bool = False
    shared: bool = False
    actor: OwnNetworkConfig = field(default_factory=OwnNetworkConfig)
    critic: OwnNetworkConfig = field(default_factory=OwnNetworkConfig)


@dataclass
class ActorLossConfig:
    name: str = key("value", words=("value",), own=True)
    args: dict[str, Any] = key({})


@dataclass
class ActorConfig:
    learning_rate: float | None = key(1e-3, above=0)
    every: int = key(1, least=1)
    ascends: str = key("mean", words=("first", "mean", "each"))
    saturation_penalty: float = key(0.0, least=0)
    loss: ActorLossConfig = field(default_factory=ActorLossConfig)


@dataclass
class CriticsConfig:
    count: int = key(1, least=1, most=100)
    learning_rate: float = key(1e-3, above=0)
    activation: str | None = key("relu", words=("relu", "elu"))
    embedding: int | None = key(0, least=0, most=1024)
    bins: int | None = key(None, least=24, most=1024)


@dataclass
class DynamicsConfig:
    horizon: int = key(0, least=0, most=10)


@dataclass
class OptimizerConfig:
    weight_decay: float = key(0.0, least=0)
    max_gradient_norm: float | None = key(None, above=0)


@dataclass
class TargetConfig:
    name: str = key("separate", words=("separate", "min", "mean", "adaptive"), own=True)
    args: dict[str, Any] = key({})
    n_step: int | None = key(1, least=1, most=1000)
    smoothing: float | str | None = key(0.0, least=0, words=AUTO)
    smoothing_clip: float | None = key(None, above=0)
    compression: float | None = key(None, above=0)


@dataclass
class EmaConfig:
    share: float = key(0.0, least=0, most=1)
    tau: float | None = key(None, above=0, most=1)


@dataclass
class LossConfig:
    name: str = key("mse", words=("mse", "huber", "consensus"), own=True)
    args: dict[str, Any] = key({})
    alpha: float = key(0.6, least=0, most=1)
    eta: float = key(0.05, least=0)
    learn_weights: bool = False


@dataclass
class SoftUpdateConfig:
    tau: float = key(0.005, above=0, most=1)
    actor_tau: float | str | None = key(None, above=0, most=1, words=("adaptive",))
    every: int = key(1, least=1, most=10_000)


@dataclass
class UpdatesConfig:
    per_step: float = key(1.0, above=0, most=1000)
    per_episode: int = key(0, least=0, most=10_000)
    every_steps: int | None = key(None, least=1)
    max_wait: int | None = key(None, least=1)


@dataclass
class NoiseConfig:
    name: str = key("gaussian", words=("gaussian",), own=True)
    args: dict[str, Any] = key({})
    sigma: float | str = key(0.1, least=0, words=AUTO)
    entropy: float | None = key(None, least=-2.5, most=0.5)
    sigma_octaves: float = key(0.0, least=0, most=10)
    correlations: list[float] | None = key([0.0], least=0, most=1, items=(1, 100))
    share: float = key(1.0, least=0, most=1)
    uniform_share: float | None = key(0.0, least=0, most=1)
    warmup: str = key("uniform", words=("uniform", "gaussian"))
    discrete: str = key("roulette", words=("roulette", "argmax", "redraw"))


@dataclass
class DualReplayConfig:
    enabled: bool = False
    threshold: float = key(0.4, least=0)
    size: float = key(0.25, above=0, most=1)
    share: float = key(0.2, least=0, most=1)
    half_life: int = key(25_000, least=1)


@dataclass
class ReplayConfig:
    name: str = key("uniform", words=("uniform", "recent"), own=True)
    args: dict[str, Any] = key({})
    capacity: int | str = key(1_000_000, least=1, words=AUTO)
    priority: float = key(0.0, least=0, most=1)
    batch_size: int = key(128, least=1, most=65_536)
    hindsight: bool | str = key("auto", words=AUTO)
    dual: DualReplayConfig = field(default_factory=DualReplayConfig)


@dataclass
class DataConfig:
    files: list[Any] = key([])
    columns: dict[str, Any] = key({})
    reward: str | None = key(None, words=(), own=True)
    observations: list[Any] = key([])
    actions: dict[str, Any] = key({})
    given: list[Any] = key([])


@dataclass
class ScalingConfig:
    observations: bool = False
    reward_size: float | None = key(None, above=0)
    reward_span: float | None = key(None, above=0)
    reward_min: float | None = None
    reward_max: float | None = None


@dataclass
class AnnealConfig:
    first_gamma: float | str | None = key(None, least=0, most=1, words=("adaptive",))
    gamma_steps: int = key(1_000_000, least=1)
    noise_steps: int | None = key(None, least=1)
    rate_steps: int | None = key(None, least=1)


@dataclass
class CheckpointConfig:
    every_seconds: float = key(60.0, least=0)
    check_env: bool = True


@dataclass
class Config:
    version: int = key(CONFIG_VERSION, least=1)
    algorithm: str = "robust"
    seed: int = key(0, least=0, most=2**32 - 1)
    run_dir: str | None = None
    init_from: str | None = None
    baseline: str | None = None
    imitate: str | None = None
    require: dict[str, Any] = key({})
    effort: float = key(1.0, least=1, most=256)
    gamma: float | str = key(0.99, least=0, most=1, words=AUTO)
    warmup_steps: int | None = key(1000, least=0)
    warmup_episodes: int | None = key(None, least=1)
    backend: str = key("auto", words=("auto", "torch", "fused"))
    precision: str = key("float32", words=("float32", "auto"))
    threads: int | None = key(None, least=1, most=256)
    accelerator: str = key("cpu", words=("cpu", "gpu", "cuda", "mps", "auto"))
    logger: list[Any] = key([])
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
