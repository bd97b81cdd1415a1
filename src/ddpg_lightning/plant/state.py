"""What a run on real equipment keeps between episodes, and for resuming."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from ddpg_lightning.errors import InputError
from ddpg_lightning.storage.atomic import write_atomically
from ddpg_lightning.versions import VERSIONS, refuse_newer


@dataclasses.dataclass
class State:
    """real.json. Policies are numbered from 0, the starting one."""

    version: int = VERSIONS["real"]
    saved: int = 0
    trial: int | None = None  # the policy that plays in its place
    gain: float = 0.0  # that the model predicts for it
    verdicts: list[str] = dataclasses.field(default_factory=list)  # on policy 1 and on
    latest: int = 0  # the one from which the next is trained
    learned_at: tuple[int, int] = (0, 0)  # steps and episodes
    episodes: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    seconds: float = 0.0
    # The last columns of steps.csv and of episodes.csv. Resuming may add to them.
    keys: list[str] = dataclasses.field(default_factory=list)
    metrics: list[str] = dataclasses.field(default_factory=list)

    def begun_by(self, policy: int) -> list[dict[str, Any]]:
        return [each for each in self.episodes if each["policy"] == policy]

    def played(self, policy: int) -> list[dict[str, Any]]:
        return [each for each in self.begun_by(policy) if each["is_whole"]]

    def write(self, path: Path) -> None:
        write_atomically(path, json.dumps(vars(self)).encode())


def read_state(path: Path) -> State:
    try:
        refuse_newer("real", (known := json.loads(path.read_bytes()))["version"], path)
        return State(**known)
    except (json.JSONDecodeError, LookupError, TypeError) as error:
        raise InputError(f"{path} is damaged ({error!r:.100})") from None
