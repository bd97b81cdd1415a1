"""One function of a step, recorded, with the checks that its recording still does as it does."""

import itertools
import zlib
from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from ddpg_lightning.engine.adam import Adam
from ddpg_lightning.engine.eager import SLOTS, EagerEngine
from ddpg_lightning.engine.graph import Buffer, Unrecordable
from ddpg_lightning.engine.objective import Forward, Objective, evaluate
from ddpg_lightning.engine.passes import independent_parts
from ddpg_lightning.engine.plan import Plan, Routine
from ddpg_lightning.engine.recording import Recording, laid_like, whole
from ddpg_lightning.engine.threads import Team
from ddpg_lightning.engine.tracing import Trace
from ddpg_lightning.engine.watching import Watch

CHECK_INTERVALS = 2000, 50_000  # updates: the shortest, at the start, and the longest
RELATIVE_TOLERANCE, TOLERANCE = 2e-3, 1e-4
# Rounding can put a value on the other side of a kink. So a check that fails is made again, nearby.
TRIES, JITTER = 4, 1e-2


class Setup(NamedTuple):
    team: Team
    in_bf16: bool
    seed: int


class Recorded:
    def __init__(
        self, step: Forward, holder: EagerEngine, setup: Setup, slot: int, update: int
    ) -> None:
        self.step, self.holder, self.function = step, holder, step.function_at(update)
        self.made_at = self.check_at = update
        self.key = zlib.crc32(f"{step.name} {setup.seed}".encode())  # of its random draws
        batch = holder.minibatch(slot)
        recording = Recording(batch, self.key, update, setup.in_bf16)
        self.watch = Watch()
        try:
            with self.watch.following(recording):
                results, gradients = evaluate(step, self.function, batch)
            self.calls, self.read = recording.calls, recording.read
            self.routine = self.compile(recording, results, gradients)
            self.plan = Plan([[self.routine]], setup.team)
            self.check(slot, update)
        except Exception:
            self.watch.undo()
            raise
        self.addresses = self.current_addresses()

    def compile(
        self, recording: Recording, results: dict[str, Tensor], gradients: dict[Tensor, Tensor]
    ) -> Routine:
        graph, step, turns = recording.graph, self.step, len(self.step.functions)
        for name, result in results.items():
            column = self.holder.result_column(name, result, step)
            out = graph.add(Buffer(result.numel(), False, whole(column), result.numel()))
            graph.store(laid_like(out, column[0], 0), recording.ids(result))
        adam = Adam(step, recording, gradients) if isinstance(step, Objective) else None
        graph.buffers[0].tensor = torch.from_numpy(graph.constants)
        parts = independent_parts(graph.instructions, may_split=turns == 1)
        return Routine(
            parts, graph.batch_size, step.every * turns, step.every * self.function, adam
        )

    def current_addresses(self) -> list[object]:
        """Of the tensors that it reads. Those that are not floats were copied into it."""
        found: list[object] = [
            (x.data_ptr(), x.is_floating_point() or x._version) for x in self.read
        ]
        if isinstance(step := self.step, Objective):
            state = step.optimizer.state
            found += [
                (x.data_ptr(), *map(id, state.get(x, {}).values())) for x in step.parameters()
            ]
            found += [step.max_gradient_norm, *map(id, step.optimizer.param_groups)]
        return found

    def staleness(self) -> Unrecordable | None:
        """What has changed, of all that the recording took for granted."""
        if self.addresses != self.current_addresses():
            return Unrecordable("reads tensors that are replaced again and again")
        return self.watch.change("reads, as it changes again and again,")

    def check(self, slot: int, update: int) -> None:
        """Run the function as it is written, with the same random numbers, and compare."""
        noise, adam = torch.Generator().manual_seed(0), self.routine.adam
        for is_retry in [False] + [True] * (TRIES - 1):
            for column in self.holder.table.values():
                column[SLOTS] = column[slot]
                if is_retry and column.is_floating_point():
                    column[SLOTS] *= 1 + JITTER * torch.randn(column.shape[1:], generator=noise)
            results, gradients = self.traced_again(update)
            self.plan.run(update - 1, SLOTS, 1, is_check=True)
            found = (self.holder.table[name][SLOTS] for name in results)
            floor = TOLERANCE * max([0.01, *(float(x.norm()) for x in gradients.values())])
            if agree(found, results.values(), TOLERANCE) and agree(
                adam.gradients.values() if adam else (), gradients.values(), floor
            ):
                self.check_at = update + min(
                    max(4 * update, CHECK_INTERVALS[0]), CHECK_INTERVALS[1]
                )
                return
        raise Unrecordable("gives other numbers when it is recorded", self.calls[0][1])

    def traced_again(self, update: int) -> tuple[dict[str, Tensor], dict[Tensor, Tensor]]:
        batch = self.holder.minibatch(SLOTS)
        trace, again = Trace(batch, self.key, update), Watch()
        try:
            with again.following(trace):
                found = evaluate(self.step, self.function, batch)
            self.watch.narrow_to(again)
            if change := self.watch.change("changes"):
                raise change
        finally:
            again.undo()
        for then, now in itertools.zip_longest(self.calls, trace.calls, fillvalue=(None, "")):
            if then[0] != now[0]:
                raise Unrecordable("computes something else than it did", now[1] or then[1])
        return found


def agree(found: Iterable[Tensor], wanted: Iterable[Tensor], tolerance: float) -> bool:
    """Where torch's own result is not finite, the run has diverged, and will say so."""
    return all(
        not b.isfinite().all() or (a - b).norm() <= RELATIVE_TOLERANCE * b.norm() + tolerance
        for a, b in zip(found, wanted, strict=True)
    )
