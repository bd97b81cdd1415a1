"""`init_from`: a new run that starts from another's networks and scaling."""

import json
import shlex
from typing import Any

from ddpg_lightning.agent.base import Agent
from ddpg_lightning.config.loading import config_from_dict, differing_keys, value_at
from ddpg_lightning.config.schema import Config
from ddpg_lightning.config.yaml_text import parse_yaml
from ddpg_lightning.errors import InputError
from ddpg_lightning.experience.dataset import ExperienceDataset
from ddpg_lightning.policy.file import policy_from_bytes
from ddpg_lightning.storage.checkpoint import RUN_KEY, read_whole_checkpoint, tensor_to_bytes
from ddpg_lightning.storage.run_folder import checkpoint_to_start_from

# These decide what the weights mean.
MUST_AGREE = ("network.", "critics.count", "policy.stack", "target.compression", "scaling.")
MAY_DIFFER = ("scaling.reward_min", "scaling.reward_max")


def start_from_run(source: str, agent: Agent, dataset: ExperienceDataset) -> None:
    path = checkpoint_to_start_from(source)
    checkpoint = read_whole_checkpoint(path)
    run, simulator = checkpoint[RUN_KEY], dataset.simulator
    policy = policy_from_bytes(tensor_to_bytes(run["policy"]), str(path))
    if misfit := policy.misfit(simulator.observations, simulator.actions):
        raise InputError(f"init_from: that run's {misfit} in {dataset.config.env.id}")
    saved = config_from_dict(parse_yaml(run["config"], str(path)))
    refuse_other_networks(saved, dataset.config)
    load_networks(agent, checkpoint["state_dict"])
    dataset.scaling.load_state_dict(run["experience"]["scaling"])


def refuse_other_networks(saved: Config, config: Config) -> None:
    keys = [key for key in differing_keys(saved, config) if key.startswith(MUST_AGREE)]
    if keys := [key for key in keys if key not in MAY_DIFFER]:
        values = [f"{key}={json.dumps(value_at(saved, key))}" for key in keys]
        raise InputError(f"init_from: that run's networks need {shlex.join(values)}. Set the same.")


def load_networks(agent: Agent, weights: dict[str, Any]) -> None:
    """An EMA that the other run lacked starts from its target critics."""
    for name, network in agent.named_children():
        is_missing = not any(key.startswith(f"{name}.") for key in weights)
        prefix = "target_critics." if name == "ema_critics" and is_missing else f"{name}."
        if name.endswith(("actor", "critics", "network")):
            own = {key: value for key, value in weights.items() if key.startswith(prefix)}
            try:
                network.load_state_dict({key.removeprefix(prefix): own[key] for key in own})
            except RuntimeError as error:
                problem = " ".join(str(error).split())
                raise InputError(f"init_from: that run's {name} does not fit. {problem}") from None
