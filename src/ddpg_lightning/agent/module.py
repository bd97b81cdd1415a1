"""The LightningModule's update: TD targets, the critics' loss and the actor's, in plain torch.

Every back end runs these functions. All but `torch` record each once, and replay the recording.
"""

from functools import partial

import torch
from torch import Tensor, nn

from ddpg_lightning.agent.actor_critic import ActorCritic
from ddpg_lightning.agent.losses import (
    CONSENSUS_TERMS,
    CriticLoss,
    clipped_straight_through,
    critic_term,
)
from ddpg_lightning.agent.targets import BuiltInTarget, TargetNetworks
from ddpg_lightning.agent.terms.dynamics import AgentParts
from ddpg_lightning.agent.terms.term import Choice, transitions_in
from ddpg_lightning.engine.objective import Batch, Forward, Function, Objective
from ddpg_lightning.errors import InputError
from ddpg_lightning.experience.transitions import Block, Transitions


class DDPGAgent(ActorCritic):
    """An actor and K critics. N is the batch size, which is a batch's first axis."""

    def configure_optimizers(self) -> list[torch.optim.Optimizer]:
        """The steps of an update, and their optimisers. A loss that is a module is trained too."""
        actor_rate, critic_rate = self.learning_rates
        with_actor = (each for term in self.terms for each in term.trained_with_actor())
        self.actor_optimizer = self.adam(self.actor, self.actor_loss, *with_actor, rate=actor_rate)
        critic_optimizer = self.adam(self.critics, self.critic_loss, rate=critic_rate)
        turns = {"first": [0], "each": range(self.critic_count), "mean": [None]}[self.ascends]
        actor_losses = (partial(self.actor_objective, only=critic) for critic in turns)
        self.critic_steps = (
            Forward("target", [self.targets]),
            self.objective("critics", critic_optimizer, self.critic_objective),
            Forward("errors", [self.errors]),
        )
        self.actor_step = self.objective(
            "actor", self.actor_optimizer, *actor_losses, every=self.actor_every
        )
        of_terms = [each for term in self.terms for each in term.configure_optimizers()]
        return [self.actor_optimizer, critic_optimizer, *of_terms]

    def fit_block(self, block: Block) -> dict[str, Tensor]:
        if not self.updates and block.hyperparameters.values_start_at_zero:
            self.start_values_at_zero()
        steps, columns = list(self.critic_steps), block.transitions.columns()
        later: list[Forward] = [self.actor_step]
        for work in (term.work(block) for term in self.terms):
            steps, later = [*steps, *work.steps], [*later, *work.later_steps]
            columns |= work.columns
        wanted = ["critics", "actor", *CONSENSUS_TERMS]
        wanted += ["td_errors"] * bool(block.update_priorities)
        wanted += ["targets"] * (type(self.td_target) is not BuiltInTarget)
        averages = self.averages() if self.averages else []

        results = self.engine.run([*steps, *later], columns, self.updates, wanted, averages)

        if block.update_priorities:
            block.update_priorities(results.pop("td_errors"))
        if "targets" in results:
            self.widen_bins(results.pop("targets"))
        return self.reported(results)

    def targets(self, batch: Batch) -> dict[str, Tensor]:
        """All that the critics need of the target networks."""
        steps = transitions_in(batch)
        features = self.embedding.features(steps.observations, steps.actions)
        return {"targets": self.td_targets(steps).T, "features": features}

    def td_targets(self, steps: Transitions) -> Tensor:
        """y for each critic, [K, N]."""

        def actor(observations: Tensor) -> Tensor:
            return self.target_actor(observations).tanh()

        def smoothed_actor(observations: Tensor) -> Tensor:
            noisy = self.entropy.target_noisy(observations, self.target_actor(observations))
            return self.with_noise(noisy.tanh())

        def values(critics: nn.Module, observations: Tensor, actions: Tensor) -> Tensor:
            actions = self.choices(steps, observations, actions)
            return self.target_values(critics, observations, actions)

        networks = TargetNetworks(
            actor=actor,
            smoothed_actor=smoothed_actor,
            critics=partial(values, self.target_critics),
            ema_critics=partial(values, self.ema_critics) if self.ema_critics else None,
        )
        targets = self.td_target(steps, networks)
        count = self.critic_count
        rows = len(steps.rewards)
        if targets.shape not in [(rows,), (1, rows), (count, rows)]:
            raise InputError(
                f"target.name: the target gave shape {list(targets.shape)}, "
                f"not [N] = {[rows]} or [K, N] = {[count, rows]}"
            )
        return targets.detach().float().expand(count, rows)

    def target_values(self, critics: nn.Module, observations: Tensor, actions: Tensor) -> Tensor:
        features = self.embedding.target_features(observations, actions)
        return self.head.to_value(critics(observations, features))

    def critic_objective(self, batch: Batch) -> dict[str, Tensor]:
        outputs = self.critics(batch["observations"], batch["features"])
        losses = self.head.loss(self.critic_loss, outputs, batch["targets"].T)
        if losses.ndim > 1:
            raise InputError(
                f"loss.name: the loss has shape {list(losses.shape)}, not [K]. "
                "Average it over the batch."
            )
        return {"critics": losses, "outputs": self.head.on_targets_scale(outputs.detach()).T}

    def errors(self, batch: Batch) -> dict[str, Tensor]:
        """Returns the errors for the curves and the priorities, in the head's units."""
        outputs, targets = batch["outputs"].T, self.head.to_output(batch["targets"].T)
        terms = {name: critic_term(name, outputs, targets).mean() for name in CONSENSUS_TERMS}
        return terms | {"td_errors": (outputs - targets).abs().amax(dim=0)}

    def actor_objective(self, batch: Batch, only: int | None) -> dict[str, Tensor]:
        """Returns the actor's loss, on the critic `only`, or with None on all of them."""
        steps, outputs = transitions_in(batch), []
        results: dict[str, Tensor] = {}

        def actor(observations: Tensor) -> Tensor:
            output = self.actor(observations)
            outputs.extend([output] if observations is steps.observations else [])
            return self.entropy.noisy(observations, output)

        def critics(observations: Tensor, actions: Tensor) -> Tensor:
            if steps.lowest_actions is not None and observations is steps.observations:
                limits = steps.lowest_actions, steps.highest_actions
                actions = clipped_straight_through(actions, *limits)
            values = partial(values_of, observations)
            return self.choices.valued(steps, observations, actions, values)

        def values_of(observations: Tensor, actions: Tensor) -> Tensor:
            known = batch["features"] if observations is steps.observations else None
            features = self.embedding.features(observations, actions, known)
            values = self.head.maximised(self.critics(observations, features, only))
            for term in self.terms:
                values = term.actor_values(
                    values, batch, Choice(observations, actions, features), results
                )
            return values

        loss = self.actor_loss(steps, actor, critics)
        if loss.numel() != 1:
            raise InputError(
                f"actor.loss.name: the loss has shape {list(loss.shape)}. Average it to one number."
            )
        output = outputs[0] if outputs else self.actor(steps.observations)
        return results | {"actor": loss + sum(t.actor_loss(batch, output) for t in self.terms)}

    def parts_for_dynamics(self) -> AgentParts:
        def values(observations: Tensor, actions: Tensor) -> Tensor:
            each = self.target_values(self.target_critics, observations, actions)
            return each.amin(0) if getattr(self.td_target, "rule", "") == "min" else each.mean(0)

        def step(name: str, loss: Function) -> Objective:
            optimizer = self.adam(self.critics, rate=self.learning_rates[1])
            return self.objective(name, optimizer, loss, every=self.actor_every)

        def losses(observations: Tensor, actions: Tensor, targets: Tensor) -> Tensor:
            outputs = self.critics(observations, self.embedding.features(observations, actions))
            return self.head.loss(self.critic_loss, outputs, targets.expand(self.critic_count, -1))

        return AgentParts(self.actor, self.entropy, values, step, losses)

    def reported(self, results: dict[str, Tensor]) -> dict[str, Tensor]:
        """The losses for the curves. With bins, the critics' is their squared error in bins."""
        losses, is_built_in = results.pop("critics"), type(self.critic_loss) is CriticLoss
        critic = results["own_error"] if self.head.bins > 1 and is_built_in else losses
        is_consensus = self.critic_count > 1 or bool(getattr(self.critic_loss, "mean_error", 0))
        if not (is_consensus or self.loss_weights()):
            results = {name: each for name, each in results.items() if name == "actor"}
        return {"critic": critic, **results}

    @torch.no_grad()
    def values(self, observations: Tensor, actions: Tensor) -> Tensor:
        features = self.embedding.features(observations, actions)
        outputs = self.critics.eval()(observations, features)  # with no dropout
        self.critics.train()
        return self.head.to_value(outputs)

    @torch.no_grad()
    def td_errors(self, block: Block) -> Tensor:
        """|y_i − Q_i|, averaged over the critics (eq. 12), [N]."""
        self.adopt(block)
        steps, to_output = block.transitions.flatten(), self.head.to_output
        values = self.values(steps.observations, steps.actions)
        return (to_output(self.td_targets(steps)) - to_output(values)).abs().mean(dim=0)
