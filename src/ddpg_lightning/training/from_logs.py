"""`data` with no `env.id`: fits a plant to the logs, and makes it the run's environment."""

import dataclasses
import logging
import math
from typing import Any

from ddpg_lightning.config.fitted import learns_from_logs
from ddpg_lightning.config.loading import evaluation_env, load_config
from ddpg_lightning.config.schema import Config
from ddpg_lightning.errors import InputError
from ddpg_lightning.evaluation.baselines import baseline_player, fallback_for
from ddpg_lightning.evaluation.players import PolicyPlayer
from ddpg_lightning.logs.sources import check_data
from ddpg_lightning.plant.file import read_plant, save_plant
from ddpg_lightning.plant.identify import identify, refuse_uninformative
from ddpg_lightning.plant.plant import Plant
from ddpg_lightning.plant.recording import record_from_files, reward_of
from ddpg_lightning.plant.report import draw_fit, report_text
from ddpg_lightning.plant.scoring import (
    MOST_EPISODES,
    OnPlant,
    beats,
    plant_id,
    scores_on_members,
    separate_seeds,
)
from ddpg_lightning.policy.compiled import quickest_actor
from ddpg_lightning.policy.file import read_policy, save_policy
from ddpg_lightning.policy.policy import NOT_AHEAD
from ddpg_lightning.storage.run_folder import RunFolder, files_to_start_from
from ddpg_lightning.text import count_of
from ddpg_lightning.training.init_from import typed

log = logging.getLogger(__name__)

LONGEST_STACK = 8
NOT_COMPARED = (
    "The policy was compared with no controller, since the logs' return is that of other "
    "conditions. Name yours as baseline."
)


def on_plant(config: Config, plant: Plant, is_penalised: bool = True) -> Config:
    name = plant_id(plant, reward_of(config.data), is_penalised)
    return dataclasses.replace(config, env=dataclasses.replace(config.env, id=name))


def on_new_plant(config: Config) -> Config:
    """Fits a plant, and returns the config to train on it. Other runs' configs pass through."""
    if not learns_from_logs(config) or isinstance(config.env.id, OnPlant):
        return config
    if not config.data.files:
        raise InputError("a fitted plant needs logs in data, or its run in env.kwargs.run")
    check_data(config.data)
    refuse_uninformative(record := record_from_files(config.env, config.data, config.policy.track))
    plant = identify(record, config.seed)
    log.warning("%s", report_text(plant.report))
    return on_plant(with_memory(config, plant), plant)


def with_memory(config: Config, plant: Plant) -> Config:
    """Returns the config with a stack and n-step returns that span the plant's dead time."""
    steps = plant.report["dead_time"] + 1
    if steps == 1 or config.target.n_step or config.policy.stack > 1:
        return config
    steps = math.ceil(steps / config.policy.action_repeat)
    values: dict[str, Any] = {"target.n_step": steps}
    if config.init_from:
        theirs = read_policy(files_to_start_from(config.init_from)[0]).config
        values |= {"policy.stack": theirs.stack, "policy.past_actions": theirs.past_actions}
    else:
        values |= {"policy.stack": min(steps, LONGEST_STACK), "policy.past_actions": True}
    log.warning(
        "The plant has %s of dead time, so the run sets %s. Set target.n_step to override that.",
        *(count_of(plant.report["dead_time"], "step"), typed(values)),
    )
    return load_config(config, values)


def on_saved_plant(config: Config, folder: RunFolder) -> Config:
    return on_plant(config, read_plant(folder.plant)) if learns_from_logs(config) else config


def keep_plant(config: Config, folder: RunFolder) -> None:
    if isinstance(config.env.id, OnPlant):
        save_plant(config.env.id.plant, folder.plant)
        draw_fit(config.env.id.plant, folder.fit)
        log.warning("%s shows the model's predictions.", folder.fit)


def add_model_scores(summary: dict[str, Any], config: Config, folder: RunFolder) -> None:
    """Adds the saved policy's scores on the held-out members, without penalties."""
    if not isinstance(config.env.id, OnPlant):
        return
    plant, policy = config.env.id.plant, read_policy(folder.policy)
    env = evaluation_env(on_plant(config, plant, is_penalised=False))
    fallback = fallback_for(policy.config, env, config.baseline)
    actor = quickest_actor(list(policy.operations))
    player = PolicyPlayer(env, policy, actor=actor, fallback=fallback)
    summary["model"] = scores_on_members(player, range(MOST_EPISODES)) | {"fit": plant.report}
    if not config.data.files:  # a candidate of `env.real`, which the equipment judges
        return
    rival, is_ahead = "the controller that wrote the logs", summary["model"]["beats_logs"]
    if is_ahead is None and config.baseline and config.baseline != "random":
        is_ahead = beats(player, baseline_player(config.baseline, env, config.env.wrappers))
        rival, summary["model"]["beats_baseline"] = "its baseline", is_ahead
    if is_ahead is None:
        summary["cautions"].append(NOT_COMPARED)
    elif not is_ahead:
        remedy = "Log larger moves of the actions, or train longer."
        if len(separate_seeds(player)) < 2:
            remedy = "The logs are too short to tell. Log more, or lower env.max_episode_steps."
        summary["cautions"].append(f"{NOT_AHEAD.format(rival)} {remedy}")
        save_policy(dataclasses.replace(policy, not_ahead_of=rival), folder)
