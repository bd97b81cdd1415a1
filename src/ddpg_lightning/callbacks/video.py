"""Films each new best policy."""

from typing import Any

import pytorch_lightning as pl

from ddpg_lightning.agent.base import Agent
from ddpg_lightning.callbacks.evaluation import Evaluation
from ddpg_lightning.evaluation.candidate import Candidate
from ddpg_lightning.evaluation.players import PolicyPlayer
from ddpg_lightning.evaluation.video import film
from ddpg_lightning.storage.run_folder import RunFolder


class Video(pl.Callback):
    def __init__(self, folder: RunFolder, evaluation: Evaluation, kind: str | None) -> None:
        self.folder, self.evaluation, self.kind = folder, evaluation, kind
        self.names: list[str] = []

    def on_fit_start(self, trainer: pl.Trainer, agent: Agent) -> None:
        """Deletes the videos that were made after the checkpoint of a resumed run."""
        for path in self.folder.clips():
            if path.name not in self.names:
                path.unlink()

    def on_evaluation(
        self, trainer: pl.Trainer, agent: Agent, candidate: Candidate, is_best: bool
    ) -> None:
        if self.kind and is_best and not self.evaluation.is_overdue():
            path = self.folder.videos / f"step-{agent.dataset.steps:09}.{self.kind}"
            self.folder.videos.mkdir(exist_ok=True)
            env, fallback = self.evaluation.open(agent).env, agent.dataset.fallback
            player = PolicyPlayer(env, agent.target_policy(), fallback=fallback)
            # Always one seed, so that the clips show the same situation.
            film(player, [0], path, lambda *_: self.evaluation.heed_signals())
            self.names.append(path.name)

    def state_dict(self) -> dict[str, Any]:
        return {"names": list(self.names)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.names = list(state["names"])
