"""Builds the dataset and the agent that a config describes."""

import functools
import logging
from typing import Any

import numpy as np

from ddpg_lightning.agent.base import Agent
from ddpg_lightning.agent.heads import CategoricalHead, CompressedHead, ValueHead
from ddpg_lightning.agent.image_agent import ImageAgent
from ddpg_lightning.agent.intel_ac.module import IntelAgent
from ddpg_lightning.agent.learned_loss import LearnedConsensusLoss
from ddpg_lightning.agent.losses import ActorLoss, CriticLoss
from ddpg_lightning.agent.module import DDPGAgent
from ddpg_lightning.agent.networks import ELU, RELU
from ddpg_lightning.agent.targets import BuiltInTarget
from ddpg_lightning.config.bounds import bounds_of
from ddpg_lightning.config.conflicts import rules_out_bins
from ddpg_lightning.config.fitted import learns_from_logs
from ddpg_lightning.config.loading import differing_keys, load_config, preset_of
from ddpg_lightning.config.plugins import build_part
from ddpg_lightning.config.schema import Config, LossConfig, ReplayConfig
from ddpg_lightning.config.unused_keys import warn_of_keys_that_intel_ac_ignores
from ddpg_lightning.envs.spaces.masks import WITHOUT_MASKS
from ddpg_lightning.errors import InputError, closed_on_error
from ddpg_lightning.experience.dataset import ExperienceDataset
from ddpg_lightning.experience.recipe import Settings
from ddpg_lightning.experience.replay import Layout, RecentReplay, Replay
from ddpg_lightning.policy.guard import Guard

log = logging.getLogger(__name__)


def build_dataset(config: Config) -> ExperienceDataset:
    dataset = ExperienceDataset(
        config.env,
        config.seed,
        gamma=float(config.gamma),
        n_step=config.target.n_step,
        batch_size=config.replay.batch_size,
        capacity=int(config.replay.capacity),
        warmup_steps=config.warmup_steps,
        warmup_episodes=config.warmup_episodes,
        noise=config.noise,
        replay=functools.partial(build_replay, config.replay),
        priority=config.replay.priority,
        dual=config.replay.dual,
        updates=config.updates,
        scaling=config.scaling,
        policy_config=config.policy,
        fallback=config.baseline,
        bounds=bounds_of(config.require),
        hindsight=config.replay.hindsight,
        imitate=config.imitate,
        imitates_residual=not (config.init_from or config.network.shared),
        has_logs=bool(config.data.files) and not learns_from_logs(config),
        settings=settings_of(config),
    )
    if dataset.store.replay.layout.pixels:
        with closed_on_error(dataset):
            refuse_with_images(config)
    threshold = config.stop.threshold
    dataset.scaling.reward_goal = (
        threshold if isinstance(threshold, float) else dataset.collector.simulator.threshold
    )
    say_what_yields(config, bool(dataset.store.hindsight))
    return dataset


def say_what_yields(config: Config, has_hindsight: bool) -> None:
    """Names the preset's rules and parts that another key has turned off."""
    preset = preset_of(config)
    if (
        has_hindsight
        and config.anneal.first_gamma is None
        and preset.anneal.first_gamma == "adaptive"
    ):
        log.warning(
            "gamma stays at %g: setting it turns off %s's rule for it. To keep the rule, leave "
            "gamma out, or add anneal.first_gamma=adaptive.",
            *(config.gamma, config.algorithm),
        )
    if (
        preset.critics.bins
        and (rules_out_bins(config) or config.replay.dual.enabled)
        and not config.critics.bins
    ):
        log.warning(
            "critics.bins is off: %s uses no bins with this loss, compression or dual replay.",
            config.algorithm,
        )


def settings_of(config: Config) -> Settings:
    """The recipe's settings that are no arguments of the dataset, the agent or a callback."""
    return Settings(
        anneal=config.anneal,
        tau=config.soft_update.tau,
        actor_tau=config.soft_update.actor_tau,
        updates_per_step=config.updates.per_step,
        updates_per_episode=config.updates.per_episode,
        hidden=config.network.hidden,
        embedding_size=config.critics.embedding,
        activation=config.critics.activation,
        effort=config.effort,
        is_pretrained=config.init_from is not None,
    )


def build_replay(
    config: ReplayConfig, layout: Layout, capacity: int, rng: np.random.Generator
) -> Replay:
    built_in = {"uniform": Replay, "recent": RecentReplay}
    if config.name in built_in:
        return built_in[config.name](layout, capacity, rng)
    replay = build_part("replay", config, layout, capacity, rng, methods=["draw"])
    if not isinstance(replay, Replay):
        raise InputError(f"replay.name: {config.name} must subclass ddpg_lightning.Replay")
    return replay


def refuse_with_masks(config: Config, guard: Guard | None) -> None:
    reasons = {
        "dynamics.horizon": config.dynamics.horizon and "its model does not predict them",
        "network.shared": config.network.shared and "IntelAC's target would value masked actions",
        "policy.action_repeat": config.policy.action_repeat > 1 and "a held action may get masked",
        "a limit in policy.guard": guard and guard.has_limits and "it may leave no option allowed",
    }
    for name, reason in reasons.items():
        if reason:
            raise InputError(f"{name} cannot be used with action masks: {reason}. {WITHOUT_MASKS}")


def refuse_with_images(config: Config) -> None:
    remedies = {
        "network.shared": config.network.shared and "Use algorithm=robust",
        "replay.dual": config.replay.dual.enabled and "Set replay.dual.enabled=false",
        "data": config.data.files and "Imitate the controller that made the logs",
    }
    for name, remedy in remedies.items():
        if remedy:
            raise InputError(f"{name} cannot be used with images. {remedy}.")


def build_agent(config: Config, dataset: ExperienceDataset) -> Agent:
    network, actor, target = config.network, config.actor, config.target
    if dataset.collector.simulator.mask:
        refuse_with_masks(config, dataset.collector.memory.guard)
    if network.shared:
        preset = load_config(None, {"algorithm": "intel_ac", "env.id": config.env.id})
        warn_of_keys_that_intel_ac_ignores(differing_keys(preset, config))
        return IntelAgent(
            dataset,
            width=network.hidden[0],
            learning_rate=config.critics.learning_rate,
            block_size=config.soft_update.every,
            smoothing=(float(target.smoothing or 0), target.smoothing_clip),
            backend=config.backend,
            threads=config.threads,
            optimizer=config.optimizer,
            saturation_penalty=actor.saturation_penalty,
            averages_actor=config.soft_update.actor_tau is not None,
        )
    values = dataset.hyperparameters
    built_in = BuiltInTarget(target.name, config.ema.share)
    return (ImageAgent if dataset.store.replay.layout.pixels else DDPGAgent)(
        dataset,
        hidden=network.hidden,
        layer_norm=network.layer_norm,
        critics=config.critics.count,
        critic_hidden=values.critic_hidden,
        critic_activation={"elu": ELU, "relu": RELU}[values.activation],
        embedding_size=values.embedding_size,
        model_width=values.model_width,
        actor_learning_rate=actor.learning_rate,
        critic_learning_rate=config.critics.learning_rate,
        block_size=config.soft_update.every,
        actor_every=actor.every,
        ascends=actor.ascends,
        smoothing=None if target.smoothing is None else float(target.smoothing),
        smoothing_clip=target.smoothing_clip,
        ema=config.ema.share > 0,
        td_target=own_or("target", target, built_in),
        critic_loss=own_or("loss", config.loss, critic_loss(config.loss)),
        actor_loss=own_or("actor.loss", actor.loss, ActorLoss(actor.saturation_penalty)),
        head=value_head(config),
        cost_critics=len(dataset.store.costs),
        horizon=config.dynamics.horizon,
        actor=own_network("network.actor", network.actor),
        critic=own_network("network.critic", network.critic),
        backend=config.backend,
        optimizer=config.optimizer,
        threads=config.threads,
        precision=config.precision,
    )


def value_head(config: Config) -> ValueHead:
    if config.critics.bins:
        return CategoricalHead(config.critics.bins)
    return CompressedHead(config.target.compression) if config.target.compression else ValueHead()


def critic_loss(config: LossConfig) -> Any:
    if config.name != "consensus":
        return CriticLoss(huber=1.0) if config.name == "huber" else CriticLoss(own_error=1.0)
    weights = config.alpha, 1 - config.alpha, config.eta
    return LearnedConsensusLoss(weights) if config.learn_weights else CriticLoss(*weights)


def own_or(section: str, settings: Any, ours: Any) -> Any:
    return build_part(section, settings) if ":" in settings.name else ours


def own_network(section: str, settings: Any) -> Any:
    return functools.partial(build_part, section, settings) if ":" in settings.name else None
