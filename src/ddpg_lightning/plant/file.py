"""The plant file: safetensors, with a JSON description in its metadata. It holds no code."""

import functools
import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from ddpg_lightning.envs.spaces.records import space_from_record, space_to_record
from ddpg_lightning.errors import InputError
from ddpg_lightning.logs.episodes import Episodes
from ddpg_lightning.plant.model import Ensemble
from ddpg_lightning.plant.plant import Plant, Record
from ddpg_lightning.policy.file import METADATA_KEY
from ddpg_lightning.storage.atomic import write_atomically
from ddpg_lightning.versions import VERSIONS, refuse_newer

SPACES, LOGS = ("observation_space", "action_space"), Episodes._fields[:-1]
OF_RECORD = "names", "action_names", "given", "drivers", "absent", "measured", "length", "earlier"
OF_PLANT = "history", "held_out", "report"


def save_plant(plant: Plant, path: Path) -> None:
    record = plant.record
    arrays = {f"logs.{name}": getattr(record.logs, name) for name in LOGS}
    arrays["logs.measures"] = record.measures
    for name, each in ("model", plant.model), ("measurer", plant.measurer):
        for index, layer in enumerate([(each.weights, each.bias), *each.layers] if each else []):
            arrays[f"{name}.{index}.weights"], arrays[f"{name}.{index}.bias"] = layer
    description: dict[str, Any] = {"version": VERSIONS["plant"]}
    description |= {name: space_to_record(getattr(record, name)) for name in SPACES}
    description |= {name: getattr(record, name) for name in OF_RECORD}
    description |= {name: getattr(plant, name) for name in OF_PLANT}
    arrays = {name: np.ascontiguousarray(each) for name, each in arrays.items()}
    write_atomically(path, safetensors.numpy.save(arrays, {METADATA_KEY: json.dumps(description)}))


def read_plant(path: Path) -> Plant:
    if not path.is_file():
        raise InputError(
            f"{path} is missing. Only a run from logs alone, or with env.real, has one."
        )
    return read_once(path.resolve(), path.stat().st_mtime_ns)


@functools.lru_cache(2)  # since `env.randomize` builds an instance for each episode
def read_once(path: Path, changed_at: int) -> Plant:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            description = json.loads(file.metadata()[METADATA_KEY])
        if (version := int(description["version"])) <= VERSIONS["plant"]:
            plant = build_plant(description, safetensors.numpy.load_file(path))
    except (safetensors.SafetensorError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged, or is not a plant file ({error!r:.100})") from None
    refuse_newer("plant", version, path)
    return plant


def build_plant(description: dict[str, Any], arrays: dict[str, np.ndarray]) -> Plant:
    def ensemble(name: str) -> Ensemble:
        count = sum(each.startswith(f"{name}.") for each in arrays) // 2
        linear, *layers = (
            (arrays[f"{name}.{index}.weights"], arrays[f"{name}.{index}.bias"])
            for index in range(count)
        )
        return Ensemble(*linear, layers)

    infos = np.array([{}] * len(arrays["logs.lengths"]))
    known: dict[str, Any] = {name: space_from_record(description[name]) for name in SPACES}
    known |= {name: description[name] for name in OF_RECORD}
    logs = Episodes._make([*(arrays[f"logs.{name}"] for name in LOGS), infos])
    record = Record(logs=logs, measures=arrays["logs.measures"], **known)
    measurer = ensemble("measurer") if record.measured else None
    return Plant(
        record, ensemble("model"), measurer=measurer, **{key: description[key] for key in OF_PLANT}
    )
