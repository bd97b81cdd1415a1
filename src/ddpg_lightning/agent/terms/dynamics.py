"""Learning through a model of the plant, after DHMBPO (Kubo et al. 2025).

The actor's action is also valued by a short rollout of the model, with gradients through it. The
critics learn those values beside the real ones. Both count by the model's measured accuracy.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ddpg_lightning.agent.networks import ELU, StackedMLP, mlp
from ddpg_lightning.agent.terms.entropy import NoEntropy
from ddpg_lightning.agent.terms.term import Choice, Term, Work, transitions_in
from ddpg_lightning.engine.objective import Batch, Objective
from ddpg_lightning.experience.transitions import Block, Transitions

HIDDEN = 128, 128, 128
LEARNING_RATE, WEIGHT_DECAY = 1e-3, 0.05
FIRST_END_LOGIT, END_WEIGHT = -6.0, 0.3
LEAST_ERROR = 0.05  # of a component, in its deviations. Below this it gains no more weight
MOMENTS_RATE, ERRORS_RATE = 0.01, 0.1  # for each block
TINY = 1e-12


class Learner(NamedTuple):
    """What the term needs of the agent. Values are [N]."""

    actor: nn.Module
    entropy: NoEntropy
    target_values: Callable[[Tensor, Tensor], Tensor]
    critic_step: Callable[[str, Callable[[Batch], dict[str, Tensor]]], Objective]
    critic_losses: Callable[[Tensor, Tensor, Tensor], Tensor]  # of observations, actions, targets


def changes_in(steps: Transitions) -> Tensor:
    """What the model predicts: the change of the observation, and then the reward."""
    return torch.cat([steps.next_observations - steps.observations, steps.rewards[:, None]], dim=1)


def model_weight(model_error: Tensor, critic_error: Tensor) -> Tensor:
    """Weighs two estimates of a value inversely to their variances."""
    return critic_error / (critic_error + model_error + TINY)


class Model(nn.Module):
    """Predicts one step, in units of each component's deviation."""

    def __init__(self, observations: int, actions: int) -> None:
        super().__init__()
        self.network = StackedMLP(mlp(observations + actions, HIDDEN, observations + 2, True, ELU))
        self.network.weights.data[0, -1] = FIRST_END_LOGIT
        self.mean, self.variance, self.errors = (
            nn.Buffer(torch.full((observations + 1,), value)) for value in (0.0, 1.0, 1.0)
        )
        # The variances of the model's error in a value, and of the critics'.
        self.value_errors = nn.Buffer(torch.tensor([1.0, 0.0]))
        self.blocks = nn.Buffer(torch.zeros(()))

    def deviation(self) -> Tensor:
        return (self.variance + TINY).sqrt()

    def outputs(self, observations: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """The standardised changes, and the logit of a termination."""
        outputs = self.network.run(self.network.weights, torch.cat([observations, actions], 1))[0]
        return outputs[:, :-1], outputs[:, -1]

    def forward(self, observations: Tensor, actions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The mean next observation, the reward, and the chance that the episode goes on."""
        outputs, ends = self.outputs(observations, actions)
        changes = self.mean + self.deviation() * outputs
        return observations + changes[:, :-1], changes[:, -1], torch.sigmoid(-ends)

    def sample(self, observations: Tensor, actions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The same, with noise as large as its errors, so that no plan relies on fine detail."""
        after, rewards, goes_on = self(observations, actions)
        spread = (self.errors.sqrt() * self.deviation())[:-1]
        return after + spread * torch.randn_like(after), rewards, goes_on

    def misses(self, steps: Transitions) -> tuple[Tensor, Tensor]:
        """The squared errors of the changes, and the cross-entropy of the termination."""
        outputs, ends = self.outputs(steps.observations, steps.actions)
        wanted = (changes_in(steps) - self.mean) / self.deviation()
        surprise = functional.softplus(ends) - ends * (steps.discounts == 0)
        return (outputs - wanted).square(), surprise

    def loss(self, steps: Transitions) -> Tensor:
        """Components that it predicts well weigh more, so that noisy ones do not drown them."""
        squares, surprise = self.misses(steps)
        sizes = self.errors.sqrt().clamp(min=LEAST_ERROR)
        return ((squares * (sizes.mean() / sizes)).mean(dim=1) + END_WEIGHT * surprise).mean()

    def rate(self, least: float) -> float:
        """Of a moving average that is a plain mean over the first blocks."""
        return max(least, 1 / float(self.blocks))

    def follow_changes(self, steps: Transitions) -> None:
        self.blocks.add_(1)
        changes, rate = changes_in(steps), self.rate(MOMENTS_RATE)
        self.mean.lerp_(changes.mean(dim=0), rate)
        self.variance.lerp_((changes - self.mean).square().mean(dim=0), rate)


class Dynamics(Term):
    def __init__(self, observations: int, actions: int, horizon: int, learner: Learner) -> None:
        self.model, self.horizon, self.learner = Model(observations, actions), horizon, learner
        self.networks = {"dynamics": self.model}

    def rollout(
        self, observations: Tensor, actions: Tensor, gamma: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Σ γ^k r_k + γ^H Q′(s_H, a_H) on the model, and the entropy bonuses on the way."""
        actor, entropy, target_values, *_ = self.learner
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
        return {"critics on the model": self.learner.critic_losses(*rows)}

    def configure_optimizers(self) -> list[torch.optim.Optimizer]:
        optimizer = torch.optim.AdamW(
            self.model.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True
        )
        self.step = Objective("dynamics", [self.model_loss], optimizer=optimizer)
        self.critic_step = self.learner.critic_step("critics on the model", self.critic_loss)
        return [optimizer, self.critic_step.optimizer]

    @torch.no_grad()
    def measure(self, steps: Transitions, gamma: float) -> None:
        """Compares the model's prediction of r + γ V(s′), and the critics', with real steps."""
        model, (actor, _, target_values, *_) = self.model, self.learner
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
        model.errors.lerp_(model.misses(steps)[0].mean(dim=0), rate)

    def curves(self) -> dict[str, float]:
        return {"dynamics/weight": float(model_weight(*self.model.value_errors))}

    def work(self, block: Block) -> Work:
        gamma, steps = block.hyperparameters.gamma, block.single_steps
        assert steps
        self.model.follow_changes(steps.flatten())
        self.measure(steps.rows(0), gamma)
        weight = model_weight(*self.model.value_errors)
        # Adam would undo a weight on the loss.
        rate = float(weight) * block.hyperparameters.critic_learning_rate
        self.critic_step.optimizer.param_groups[0]["lr"] = rate
        columns = {"gamma": weight.new_tensor(gamma), "model_weight": weight}
        columns = {name: each.expand(block.updates) for name, each in columns.items()}
        return Work((self.step,), columns | steps.columns("single_"), (self.critic_step,))
