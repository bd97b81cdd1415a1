"""Learning through a model of the plant, after DHMBPO (Kubo et al. 2025).

The actor's action is also valued by a short rollout of the model, with gradients through it. The
critics learn those values beside the real ones. Both count by the model's measured accuracy.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ddpg_lightning.agent.dynamics_model import ERRORS_RATE, TINY, Model
from ddpg_lightning.agent.terms.entropy import NoEntropy
from ddpg_lightning.agent.terms.term import Choice, Term, Work, transitions_in
from ddpg_lightning.engine.objective import Batch, Objective
from ddpg_lightning.experience.transitions import Block, Transitions

HIDDEN = 128, 128, 128


class AgentParts(NamedTuple):
    """What the term needs of the agent. Values are [N]."""

    actor: nn.Module
    entropy: NoEntropy
    target_values: Callable[[Tensor, Tensor], Tensor]
    critic_step: Callable[[str, Callable[[Batch], dict[str, Tensor]]], Objective]
    critic_losses: Callable[[Tensor, Tensor, Tensor], Tensor]  # of observations, actions, targets


def model_weight(model_error: Tensor, critic_error: Tensor) -> Tensor:
    """Weighs two estimates of a value inversely to their variances."""
    return critic_error / (critic_error + model_error + TINY)


class Dynamics(Term):
    def __init__(self, observations: int, actions: int, horizon: int, agent: AgentParts) -> None:
        self.model = Model(observations, actions, HIDDEN)
        self.horizon, self.agent = horizon, agent
        self.networks = {"dynamics": self.model}

    def rollout(
        self, observations: Tensor, actions: Tensor, gamma: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Σ γ^k r_k + γ^H Q′(s_H, a_H) on the model, and the entropy bonuses on the way."""
        actor, entropy, target_values, *_ = self.agent
        value = bonuses = torch.zeros_like(observations[:, 0])
        discount = value + 1
        for _ in range(self.horizon):
            observations, rewards, goes_on = self.model.sample(observations, actions)
            value, discount = value + discount * rewards, discount * goes_on * gamma
            noisy = entropy.noisy(observations, actor(observations))
            actions = noisy.tanh()
            bonuses = bonuses + discount.detach() * entropy.bonus(observations, noisy)
        return value + discount * target_values(observations, actions), bonuses

    def actor_values(
        self, values: Tensor, batch: Batch, choice: Choice, results: dict[str, Tensor]
    ) -> Tensor:
        """(1 − w) Q + w · the rollout's value"""
        observations, actions, _ = choice
        imagined, bonuses = self.rollout(observations, actions, batch["gamma"])
        results |= {
            "model_starts": observations,
            "model_actions": actions,
            "model_values": imagined,
        }
        return values + batch["model_weight"] * (imagined + bonuses - values)

    def model_loss(self, batch: Batch) -> dict[str, Tensor]:
        return {"dynamics": self.model.loss(transitions_in(batch, "single_"))}

    def critic_loss(self, batch: Batch) -> dict[str, Tensor]:
        rows = batch["model_starts"], batch["model_actions"], batch["model_values"]
        return {"critics on the model": self.agent.critic_losses(*rows)}

    def configure_optimizers(self) -> list[torch.optim.Optimizer]:
        optimizer = self.model.optimizer()
        self.step = Objective("dynamics", [self.model_loss], optimizer=optimizer)
        self.critic_step = self.agent.critic_step("critics on the model", self.critic_loss)
        return [optimizer, self.critic_step.optimizer]

    @torch.no_grad()
    def measure(self, steps: Transitions, gamma: float) -> None:
        """Compares the model's prediction of r + γ V(s′), and the critics', with real steps."""
        model, (actor, _, target_values, *_) = self.model, self.agent
        after, rewards, goes_on = model(steps.observations, steps.actions)
        both = torch.cat([steps.next_observations, after])
        real, predicted = target_values(both, actor(both).tanh()).chunk(2)
        wanted = steps.rewards + steps.discounts * real
        guesses = (
            rewards + gamma * goes_on * predicted,
            target_values(steps.observations, steps.actions),
        )
        rate = model.rate(ERRORS_RATE)
        model.value_errors.lerp_((torch.stack(guesses) - wanted).var(1, correction=0), rate)

    def curves(self) -> dict[str, float]:
        return {"dynamics/weight": float(model_weight(*self.model.value_errors))}

    def work(self, block: Block) -> Work:
        gamma, steps = block.hyperparameters.gamma, block.single_steps
        assert steps
        self.model.follow(steps)
        self.measure(steps.rows(0), gamma)
        weight = model_weight(*self.model.value_errors)
        # Adam would undo a weight on the loss.
        rate = float(weight) * block.hyperparameters.critic_learning_rate
        self.critic_step.optimizer.param_groups[0]["lr"] = rate
        columns = {"gamma": weight.new_tensor(gamma), "model_weight": weight}
        columns = {name: each.expand(block.updates) for name, each in columns.items()}
        return Work((self.step,), columns | steps.columns("single_"), (self.critic_step,))
