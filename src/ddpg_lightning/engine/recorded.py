"""One function of a step, recorded, with the checks that its recording still does as it does."""

import itertools
import zlib
from typing import NamedTuple

import torch
from torch import Tensor

from ddpg_lightning.engine.adam import Adam
from ddpg_lightning.engine.eager import SLOTS, EagerEngine
from ddpg_lightning.engine.graph import Buffer, Unrecordable
from ddpg_lightning.engine.objective import Forward, Objective, Outcome
from ddpg_lightning.engine.observed import FirstCall, Observed
from ddpg_lightning.engine.passes import independent_parts
from ddpg_lightning.engine.plan import Plan, Routine
from ddpg_lightning.engine.recording import Recording, laid_like, whole
from ddpg_lightning.engine.threads import Team
from ddpg_lightning.engine.tracing import Trace

RELATIVE_TOLERANCE, TOLERANCE = 2e-3, 1e-4
# Rounding can put a value on the other side of a kink. So a check that fails is made again, nearby.
TRIES, JITTER = 4, 1e-2


class Setup(NamedTuple):
    team: Team
    in_bf16: bool
    seed: int


class Recorded(Observed):
    def __init__(
        self, step: Forward, first: FirstCall, holder: EagerEngine, setup: Setup, slot: int
    ) -> None:
        super().__init__(step, first)
        self.holder, update = holder, self.made_at
        self.key = zlib.crc32(f"{step.name} {setup.seed}".encode())  # of its random draws
        recording = Recording(holder.minibatch(slot), self.key, update, setup.in_bf16)
        outcome = self.traced(recording)
        self.read, self.routine = recording.read, self.compile(recording, *outcome)
        self.plan = Plan([[self.routine]], setup.team)
        self.check(slot, update, outcome)
        self.fingerprint = self.current_fingerprint()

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

    def fingerprint_of(self, tensor: Tensor) -> object:
        """The kernels read float32 in place, and a copy of anything else."""
        is_in_place = tensor.dtype is torch.float32
        return tensor.data_ptr() if is_in_place else whole(tensor).numpy().tobytes()

    def check(self, slot: int, update: int, outcome: Outcome | None = None) -> None:
        """Compare the program with the function, on the same minibatch and random numbers."""
        table, noise, adam = self.holder.table, torch.Generator().manual_seed(0), self.routine.adam
        for is_retry in [False] + [True] * (TRIES - 1):
            for column in table.values():
                column[SLOTS] = column[slot]
                if is_retry and column.is_floating_point():
                    column[SLOTS] *= 1 + JITTER * torch.randn(column.shape[1:], generator=noise)
            if is_retry or outcome is None:
                outcome = self.traced(Trace(self.holder.minibatch(SLOTS), self.key, update))
            self.plan.run(update - 1, SLOTS, 1, is_check=True)
            (results, gradients), found = outcome, adam.gradients if adam else {}
            floor = TOLERANCE * max([0.01, *(float(x.norm()) for x in gradients.values())])
            pairs = [(table[name][SLOTS], x, TOLERANCE) for name, x in results.items()]
            pairs += [(found[parameter], x, floor) for parameter, x in gradients.items()]
            if all(itertools.starmap(agree, pairs)):
                self.schedule_check(update)
                return
        raise Unrecordable("gives other numbers when it is recorded", self.calls[0][1])


def agree(found: Tensor, wanted: Tensor, tolerance: float) -> bool:
    """Returns whether they are close. A result that is not finite passes, and is reported later."""
    is_near = (found - wanted).norm() <= RELATIVE_TOLERANCE * wanted.norm() + tolerance
    return bool(is_near or not wanted.isfinite().all())
