"""The torch back end: it runs each step as it is written, on any device."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ddpg_lightning.engine.objective import (
    Batch,
    Forward,
    MovingAverage,
    Objective,
    Outcome,
    evaluate,
)

SLOTS = 64  # the minibatches that are held at once


class EagerEngine:
    name = "torch"

    def __init__(self, block_size: int) -> None:
        self.block_size = block_size  # the updates between two moves of the averages
        # Inputs and results, by name. The slot past the others is spare, for engines that record.
        self.table: dict[str, Tensor] = {}
        self.periods: dict[str, int] = {}  # of the results: the updates from one to the next

    @property
    def backend(self) -> str:
        return self.name

    def run(
        self,
        steps: Sequence[Forward],
        block: Batch,
        done: int,
        wanted: Sequence[str] = (),
        averages: Sequence[MovingAverage] = (),
    ) -> dict[str, Tensor]:
        """Make an update for each minibatch of [updates, batch, ...] tensors, after `done` others.

        Gives the `wanted` results, with a first axis over the updates in which each was computed.
        """
        updates = len(next(iter(block.values())))
        results: dict[str, list[Tensor]] = {name: [] for name in wanted}
        for start in range(0, updates, SLOTS):
            count, before = min(SLOTS, updates - start), done + start
            for name, values in block.items():
                if name not in self.table:
                    self.table[name] = values.new_empty(SLOTS + 1, *values.shape[1:])
                self.table[name][:count] = values[start : start + count]
            self.run_slots(tuple(steps), averages, before, count)
            for name, parts in results.items():
                if every := self.periods.get(name):
                    parts.append(self.table[name][(-before - 1) % every : count : every].clone())
        return {name: torch.cat(parts) for name, parts in results.items() if sum(map(len, parts))}

    def result_column(self, name: str, like: Tensor, step: Forward) -> Tensor:
        if name not in self.table:
            # The kernels read and write a result quickest with its batch axis innermost.
            column = like.new_zeros(SLOTS + 1, *like.shape[1:], *like.shape[:1])
            self.table[name] = column.movedim(-1, 1) if like.ndim else column
            self.periods[name] = step.every
        return self.table[name]

    def minibatch(self, slot: int) -> Batch:
        return {name: column[slot] for name, column in self.table.items()}

    def run_slots(
        self, steps: tuple[Forward, ...], averages: Sequence[MovingAverage], done: int, count: int
    ) -> None:
        for slot, update in enumerate(range(done + 1, done + count + 1)):
            self.run_update(steps, slot, update)
            if averages and update % self.block_size == 0:
                self.move(averages)

    def run_update(self, steps: Sequence[Forward], slot: int, update: int) -> None:
        for step in steps:
            if update % step.every == 0:
                self.run_step(step, slot, update)

    def run_step(self, step: Forward, slot: int, update: int) -> None:
        self.apply(step, slot, evaluate(step, step.function_at(update), self.minibatch(slot)))

    def apply(self, step: Forward, slot: int, outcome: Outcome) -> None:
        results, gradients = outcome
        for name, result in results.items():
            self.result_column(name, result, step)[slot] = result
        if isinstance(step, Objective):
            for parameter, gradient in gradients.items():
                # The fused Adam reads a gradient as if it lay like its parameter.
                parameter.grad = torch.empty_like(parameter).copy_(gradient)
            step.optimizer.step()
            step.optimizer.zero_grad()

    @torch.no_grad()
    def move(self, averages: Sequence[MovingAverage]) -> None:
        for average in averages:
            for behind, ahead in average.parameters:
                behind.lerp_(ahead, average.rate)
            average.copy_buffers()
