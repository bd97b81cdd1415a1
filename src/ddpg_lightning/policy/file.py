"""The policy file: safetensors, with a JSON description in its metadata. It holds no code."""

import dataclasses
import hashlib
import io
import json
import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from ddpg_lightning.config.bounds import bounds_of
from ddpg_lightning.config.checks import checked_layer
from ddpg_lightning.config.schema import EnvConfig, PolicyConfig
from ddpg_lightning.config.yaml_text import dump_yaml, parse_yaml
from ddpg_lightning.envs.spaces.actions import action_adapter
from ddpg_lightning.envs.spaces.observations import ObservationAdapter
from ddpg_lightning.envs.spaces.records import space_from_record, space_to_record
from ddpg_lightning.errors import InputError
from ddpg_lightning.policy.operations import Operation
from ddpg_lightning.policy.policy import FALLBACK_REMEDY, Policy, Seen
from ddpg_lightning.policy.withheld import without_arguments
from ddpg_lightning.storage.atomic import write_atomically
from ddpg_lightning.storage.run_folder import RunFolder
from ddpg_lightning.versions import VERSIONS, refuse_newer

log = logging.getLogger(__name__)

# The digest is of the whole file, with this in its place.
BLANK_DIGEST = b"0" * 64
FIRST_WITH_DIGEST = 3
METADATA_KEY = "ddpg_lightning"
INTEGRAL_BOUNDS = "memory.integral_bounds"


def save_policy(policy: Policy, folder: RunFolder) -> None:
    """Write a run's policy file, to be shared. Its raw observations go beside it."""
    seen = policy.seen and policy.seen._replace(samples=None)
    shared = dataclasses.replace(policy, env=without_arguments(policy.env), seen=seen)
    content = policy_to_bytes(shared)
    if folder.policy.is_file() and folder.policy.read_bytes() == content:
        return
    if policy.seen and policy.seen.samples is not None:
        np.save(samples := io.BytesIO(), policy.seen.samples)
        write_atomically(folder.samples, samples.getvalue())
    write_atomically(folder.policy, content)


def policy_to_bytes(policy: Policy) -> bytes:
    """The whole policy, private parts included, as a checkpoint holds it."""
    arrays: dict[str, np.ndarray] = {}

    def described(operations: Sequence[Operation], prefix: str = "") -> Iterator[dict]:
        for index, (kind, own, source) in enumerate(map(Operation.copy, operations)):
            arrays.update(named := {f"{prefix}{index}.{n}": each for n, each in enumerate(own)})
            yield {"kind": kind, "arrays": [*named], "source": source}

    for name, array in policy.seen._asdict().items() if policy.seen else ():
        if array is not None:
            arrays[f"seen.{name}"] = np.array(array, order="C")
    if policy.config.track:
        arrays[INTEGRAL_BOUNDS] = policy.memory.integral_bounds
    description = {
        "version": VERSIONS["policy"],
        "sha256": BLANK_DIGEST.decode(),
        "operations": list(described(policy.operations)),
        "familiar": list(described(policy.familiar, "familiar.")),
        "observation_space": space_to_record(policy.observations.space),
        "mask_size": policy.observations.mask_size,
        "action_space": space_to_record(policy.actions.space),
        "policy": dataclasses.asdict(policy.config),
        "factory_wrappers": policy.factory_wrappers,
        "is_trained": policy.is_trained,
        "broken_bounds": policy.broken_bounds,
        "unchecked_bounds": policy.unchecked_bounds,
        **({"not_ahead_of": policy.not_ahead_of} if policy.not_ahead_of else {}),
        # As YAML, since JSON would turn the numeric keys of `kwargs` into text.
        "env": dump_yaml(dataclasses.asdict(policy.env)),
    }
    blank = safetensors.numpy.save(arrays, {METADATA_KEY: json.dumps(description)})
    return blank.replace(BLANK_DIGEST, hashlib.sha256(blank).hexdigest().encode(), 1)


def policy_from_bytes(content: bytes, source: str) -> Policy:
    try:
        arrays = safetensors.numpy.load(content)
        # safetensors gives metadata only for files: 8 bytes of length, then the JSON header.
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        description = json.loads(header["__metadata__"][METADATA_KEY])
        if (version := int(description["version"])) <= VERSIONS["policy"]:
            check_digest(content, description)
            policy = build_policy(description, arrays)
    except (safetensors.SafetensorError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{source} is damaged, or is not a policy file ({error!r:.100})") from None
    refuse_newer("policy", version, source)
    return policy


def check_digest(content: bytes, description: dict) -> None:
    if "sha256" in description or description["version"] >= FIRST_WITH_DIGEST:
        digest = str(description["sha256"])
        if hashlib.sha256(content.replace(digest.encode(), BLANK_DIGEST, 1)).hexdigest() != digest:
            raise ValueError("its checksum is wrong")


def build_policy(description: dict, arrays: dict[str, np.ndarray]) -> Policy:
    operations, familiar = (
        [
            Operation(op["kind"], tuple(arrays[name] for name in op["arrays"]), op["source"])
            for op in listed
        ]
        for listed in (description["operations"], description.get("familiar", ()))
    )
    # Version 1 has neither `policy` nor what was seen.
    env, config = parse_yaml(description["env"], "its environment"), description.get("policy", {})
    checked = [(f"env.{name}", env.get(name)) for name in ("wrappers", "names", "action_names")]
    checked_layer([*checked, ("policy", config)])
    seen = [arrays[key] for name in Seen._fields if (key := f"seen.{name}") in arrays]
    actions = action_adapter(space_from_record(description["action_space"]), is_stored=True)
    if (mask_size := description.get("mask_size", 0)) not in (0, actions.size):
        raise ValueError("its action mask does not fit its action space")
    policy = Policy(
        operations,
        ObservationAdapter(space_from_record(description["observation_space"]), mask_size),
        actions,
        EnvConfig(**env),
        PolicyConfig(**config),
        Seen(*seen) if seen else None,
        tuple(map(str, description.get("factory_wrappers", ()))),
        arrays[INTEGRAL_BOUNDS] if config.get("track") else None,
        bool(description.get("is_trained", True)),
        tuple(map(str, description.get("broken_bounds", ()))),
        tuple(map(str, description.get("unchecked_bounds", ()))),
        familiar,
        not_ahead_of=str(description.get("not_ahead_of", "")),
    )
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise ValueError("its weights are not finite")
    if any(each.kind == "convolution" and each.arrays[2].min() < 0 for each in operations):
        raise ValueError("a convolution reads outside its input")
    if policy.vectors(np.zeros(policy.input_size)).shape != (policy.actions.size,):
        raise ValueError("its operations do not fit its action space")
    policy.distance(np.zeros(policy.observations.size))  # which fails if it does not fit
    return policy


def load_policy(path: str | Path, fallback: Callable[[Any], Any] | None = None) -> Policy:
    """Open a run folder's policy, a policy file, or a checkpoint's target actor.

    It logs a warning if the policy is untrained, broke its bounds or needs a wrapper.
    `fallback` is the controller that plays where the policy's guard asks for that.
    """
    policy = read_policy(path)
    policy.fallback, cautions = fallback, policy.cautions()
    if policy.guard and policy.guard.has_fallback and not (fallback or policy.is_correction):
        cautions.append(f"Its guard may ask for a fallback, and then it raises. {FALLBACK_REMEDY}")
    if cautions:
        log.warning("%s: %s", path, " ".join(cautions))
    return policy


def read_policy(path: str | Path) -> Policy:
    """`load_policy`, without the warning."""
    path = Path(path).expanduser()
    if path.is_dir():
        path = RunFolder(path).policy
    if path.suffix == ".ckpt":
        from ddpg_lightning.storage.checkpoint import (  # needs torch
            read_checkpoint,
            tensor_to_bytes,
        )

        run = read_checkpoint(path)
        policy = policy_from_bytes(tensor_to_bytes(run["policy"]), str(path))
        # An older release's policy does not name its run's bounds.
        require = parse_yaml(run.get("config") or "{}", str(path)).get("require") or {}
        policy.unchecked_bounds = policy.unchecked_bounds or tuple(
            bound.name for bound in bounds_of(require)
        )
        return policy
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    return policy_from_bytes(content, str(path))
