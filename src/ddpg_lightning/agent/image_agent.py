"""The agent for observations with images. It encodes a block, and then updates as on numbers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ddpg_lightning.agent.actor_operations import EPSILON, forms_of
from ddpg_lightning.agent.image_encoder import SHIFTS, ImageEncoder, Whitening
from ddpg_lightning.agent.module import DDPGAgent
from ddpg_lightning.agent.networks import target_network
from ddpg_lightning.engine.objective import Batch, Forward
from ddpg_lightning.experience.dataset import ExperienceDataset
from ddpg_lightning.experience.transitions import Block, Transitions
from ddpg_lightning.policy.operations import Operation, chain, renumbered, unchain

FITTED_IMAGES = 512


class ImageAgent(DDPGAgent):
    """An agent with an encoder, which the critics' loss trains on shifted images, as in DrQ-v2."""

    reads_images = True

    def __init__(self, dataset: ExperienceDataset, **options: Any) -> None:
        super().__init__(dataset, **options)
        observations, layout = dataset.collector.simulator.observations, dataset.store.replay.layout
        places = np.arange(layout.stack * layout.pixels).reshape(layout.stack, -1)
        self.whitenings = list(map(Whitening, observations.images, observations.by_image(places)))
        self.whitening_encoder = nn.ModuleList(self.whitenings)
        self.image_encoder = ImageEncoder(self.whitenings)
        # Each target network has an encoder that lags as far as it does.
        self.critics_image_encoder = target_network(self.image_encoder)
        self.actor_image_encoder = target_network(self.image_encoder)

    def configure_optimizers(self) -> list[torch.optim.Optimizer]:
        optimizer = self.adam(self.image_encoder, self.critics, rate=self.learning_rates[1])
        self.image_steps = (
            Forward("image_target", [self.targets]),
            self.objective("image_encoder", optimizer, self.encoder_objective),
        )
        return [*super().configure_optimizers(), optimizer]

    def target_networks(self) -> list[tuple[str, nn.Module, nn.Module]]:
        return [
            *super().target_networks(),
            ("tau", self.critics_image_encoder, self.image_encoder),
            ("actor_tau", self.actor_image_encoder, self.image_encoder),
        ]

    def fit_block(self, block: Block) -> dict[str, Tensor]:
        """The usual updates with the encoder held still, then as many of encoder and critics."""
        for whitening in self.whitenings:
            if not whitening.weight.any():  # nor did `init_from` bring a fitted one
                images = block.transitions.images.flatten(0, 1)[:FITTED_IMAGES]
                whitening.fit(images.numpy(force=True))
        rng = np.random.default_rng([self.dataset.collector.seed, self.updates])
        steps, whitened = self.encoded(block.transitions, rng)
        costs, singles = (
            steps if each is block.transitions else each and self.encoded(each, rng)[0]
            for each in (block.with_costs, block.single_steps)
        )
        encoded = block._replace(transitions=steps, with_costs=costs, single_steps=singles)
        losses = super().fit_block(encoded)
        self.engine.run(self.image_steps, steps.columns() | {"whitened": whitened}, self.updates)
        return losses

    def encoder_objective(self, batch: Batch) -> dict[str, Tensor]:
        numbers = batch["observations"][:, : len(self.dataset.scaling.mean)]
        observations = self.image_encoder(numbers, batch["whitened"])
        losses = self.critic_objective({**batch, "observations": observations})["critics"]
        return {"image_encoder": losses}

    def whitened(self, images: Tensor, shifts: np.ndarray) -> Tensor:
        return torch.cat([each(images.numpy(force=True), shifts) for each in self.whitenings], 1)

    @torch.no_grad()
    def encoded(self, steps: Transitions, rng: np.random.Generator) -> tuple[Transitions, Tensor]:
        """Returns the steps with features in place of their images, and those images whitened."""
        whitened = steps.rewards.new_empty(*steps.rewards.shape, sum(self.image_encoder.sizes))
        now, after = [], []
        for index, out in enumerate(whitened):  # one minibatch fits in the cache
            batch, shifts = steps.rows(index), rng.integers(len(SHIFTS), size=(2, len(out)))
            out[:] = self.whitened(batch.images, shifts[0])
            now.append(self.image_encoder(batch.observations, out))
            later = self.whitened(batch.next_images, shifts[1])
            after.append(self.critics_image_encoder(batch.next_observations, later))
        steps = steps._replace(observations=torch.stack(now), next_observations=torch.stack(after))
        return steps._replace(images=None, next_images=None), whitened

    @torch.no_grad()
    def network_inputs(self, inputs: np.ndarray) -> Tensor:
        pixels = inputs[:, self.dataset.store.replay.layout.places()[1]].astype(np.uint8)
        whitened = self.whitened(torch.from_numpy(pixels), np.zeros(len(pixels), int))
        return self.image_encoder.forward(super().network_inputs(inputs), whitened)

    def encoding(self, encoder: ImageEncoder, then: Sequence[Operation] = ()) -> list[Operation]:
        first = encoder.operations(self.whitenings, *self.dataset.store.replay.layout.places())
        return [*first, *renumbered(then, len(first))]

    def actor_operations(self, target: bool) -> list[Operation]:
        encoder = self.actor_image_encoder if target else self.image_encoder
        return self.encoding(encoder, super().actor_operations(target))

    def sigma_operations(self) -> list[Operation]:
        own = super().sigma_operations()
        return own and chain(own[0], self.encoding(self.image_encoder, unchain(own)))

    def load_encoder(self, operations: list[Operation]) -> list[Operation]:
        for encoder in self.image_encoder, self.critics_image_encoder, self.actor_image_encoder:
            if forms_of(own := self.encoding(encoder)) != forms_of(operations[: len(own)]):
                return operations
            for ours, theirs in zip(own, operations, strict=False):
                for view, values in zip(ours.arrays, theirs.arrays, strict=True):
                    view[...] = values if view is not EPSILON else view
        return renumbered(operations[len(own) :], -len(own))
