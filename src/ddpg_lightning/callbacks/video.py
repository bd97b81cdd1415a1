"""Films each new best policy."""

import contextlib
from typing import Any

import pytorch_lightning as pl

from ddpg_lightning.callbacks.threshold_stop import ThresholdStop
from ddpg_lightning.config.loading import evaluation_env
from ddpg_lightning.evaluation.baselines import Entrant
from ddpg_lightning.evaluation.evaluator import Abandoned
from ddpg_lightning.evaluation.judge import Verdict
from ddpg_lightning.evaluation.players import PolicyPlayer
from ddpg_lightning.evaluation.video import film
from ddpg_lightning.policy.file import policy_from_bytes
from ddpg_lightning.storage.run_folder import RunFolder


class Clips(pl.Callback):
    """Must come before `ThresholdStop`, which may evaluate as training starts."""

    def __init__(self, folder: RunFolder, threshold_stop: ThresholdStop) -> None:
        self.folder = folder
        self.threshold_stop = threshold_stop
        self.dataset = threshold_stop.dataset
        self.names: list[str] = []
        threshold_stop.listeners.append(self.film_if_best)

    def on_train_start(self, trainer: pl.Trainer, agent: Any) -> None:
        """A resumed run forgets what came after its checkpoint."""
        for path in self.folder.clips():
            if path.name not in self.names:
                path.unlink()

    def film_if_best(self, verdict: Verdict) -> None:
        config = self.dataset.config
        steps = self.dataset.steps
        best = self.threshold_stop.best_policy
        if config.evaluation.video and best and self.threshold_stop.best_at_step == steps:
            player = PolicyPlayer(policy_from_bytes(best, "the best policy"))
            path = self.folder.videos / f"step-{steps:09}.{config.evaluation.video}"
            self.folder.videos.mkdir(exist_ok=True)
            with contextlib.suppress(Abandoned):
                # Always one seed, so that the clips show the same situation.
                film(
                    Entrant(player, evaluation_env(config)), [0], path, self.threshold_stop.gives_up
                )
                self.names.append(path.name)

    def state_dict(self) -> dict[str, Any]:
        return {"names": list(self.names)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.names = list(state["names"])
