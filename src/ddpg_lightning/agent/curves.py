"""Logs the learning curves, once an epoch, against environment steps."""

import statistics
from typing import NamedTuple, Protocol

import numpy as np
import pytorch_lightning as pl
import torch

from ddpg_lightning.agent.hooks import announce, log_curves
from ddpg_lightning.envs.metrics import Figures, mean_figures
from ddpg_lightning.evaluation.candidate import Candidate
from ddpg_lightning.experience.dataset import ExperienceDataset
from ddpg_lightning.experience.episode import INPUTS_KEPT


class Watched(Protocol):
    """What the curves read of the agent, which builds this callback."""

    dataset: ExperienceDataset
    critic_count: int
    losses: dict[str, tuple[float, int]]

    def values(self, observations: torch.Tensor, actions: torch.Tensor) -> torch.Tensor: ...
    def network_inputs(self, inputs: np.ndarray) -> torch.Tensor: ...
    def loss_weights(self) -> dict[str, float]: ...
    def curves(self) -> dict[str, float]: ...
    def log_for_monitors(self, name: str, value: float) -> None: ...


def metric_curves(who: str, metrics: Figures) -> dict[str, float]:
    return {f"{who}_metrics/{name}": value for name, value in metrics.items() if value is not None}


class ValueCheck(NamedTuple):
    """Means over the start of an episode, in the environment's own reward units."""

    q: float
    spread: float
    obtained: float


def check_values(agent: Watched) -> ValueCheck:
    """Compares Q with the returns of the latest episode.

    Only the first quarter counts, since near a time limit Q expects rewards that never come.
    """
    episode, scaling = agent.dataset.episode, agent.dataset.scaling
    count = min(INPUTS_KEPT, max(1, len(episode.rewards) // 4))
    observations = agent.network_inputs(np.array(episode.inputs[:count]))
    actions = torch.from_numpy(np.array(episode.actions[:count], np.float32))
    inputs = observations, actions.to(observations.device)
    values = agent.values(*inputs).cpu().numpy().astype(np.float64) / scaling.reward_scale
    values += scaling.value_zero(agent.dataset.gamma)
    obtained = episode.discounted_returns(agent.dataset.gamma)[:count]
    return ValueCheck(float(values.mean()), float(values.std(axis=0).mean()), sum(obtained) / count)


class Curves(pl.Callback):
    """Logs each epoch's curves, and calls `on_curves(trainer, agent, curves)` on the callbacks."""

    def on_train_start(self, trainer: pl.Trainer, agent: Watched) -> None:
        self.epoch_began = agent.dataset.clock.seconds

    def on_train_epoch_end(self, trainer: pl.Trainer, agent: Watched) -> None:
        dataset, episode = agent.dataset, agent.dataset.episode
        now, values = dataset.clock.seconds, check_values(agent)
        mean_return = statistics.fmean(each.total_reward for each in dataset.round)
        steps = sum(each.length for each in dataset.round)
        curves = {
            "train/return": mean_return,
            "train/length": steps / len(dataset.round),
            "speed/steps_per_second": steps / (now - self.epoch_began),
            "value/q": values.q,
            "value/discounted_return": values.obtained,
            **{f"loss/{name}": total / n for name, (total, n) in agent.losses.items() if n},
            **dataset.curves(),
            **agent.curves(),
            **{f"weights/{name}": weight for name, weight in agent.loss_weights().items()},
            **metric_curves("train", mean_figures([each.metrics for each in dataset.round])),
        }
        self.epoch_began = now
        if (saturated := episode.saturated_share()) is not None:
            curves["actions/saturated"] = saturated
        if agent.critic_count > 1:
            curves["value/disagreement"] = values.spread
        log_curves(trainer, curves)
        agent.log_for_monitors("train/return", mean_return)
        announce(trainer, "on_curves", curves)

    def on_evaluation(
        self, trainer: pl.Trainer, agent: Watched, candidate: Candidate, is_best: bool
    ) -> None:
        score, baseline = candidate.agent, candidate.baseline
        curves = {"eval/return": score.mean, "eval/length": score.steps / score.episodes}
        curves |= metric_curves("eval", mean_figures(score.metrics))
        if baseline.returns:
            curves |= {"eval/baseline": baseline.mean, "eval/lead": score.mean - baseline.mean}
            curves |= metric_curves("baseline", mean_figures(baseline.metrics))
        log_curves(trainer, curves)
