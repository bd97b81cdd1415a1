"""The fused back end: it records each step once, and replays a whole block in one compiled call."""

from collections.abc import Sequence

import torch

from ddpg_lightning.engine.graph import Buffer, Instruction, Operand
from ddpg_lightning.engine.kernels import codes
from ddpg_lightning.engine.objective import Forward, MovingAverage
from ddpg_lightning.engine.observed import FirstCall
from ddpg_lightning.engine.plan import Plan
from ddpg_lightning.engine.recorded import Recorded, Setup
from ddpg_lightning.engine.replaying import ReplayingEngine, keys_of
from ddpg_lightning.engine.threads import Team
from ddpg_lightning.engine.tracing import CheckingTrace

Steps = tuple[Forward, ...]
Averages = Sequence[MovingAverage]


class FusedEngine(ReplayingEngine[Recorded]):
    name = "fused"

    def __init__(
        self,
        block_size: int,
        threads: int | None = None,
        in_bf16: bool = False,
        is_strict: bool = False,
        seed: int = 0,
    ) -> None:
        super().__init__(block_size, is_strict)
        self.setup = Setup(Team(threads), in_bf16, seed)
        self.plans: dict[tuple[object, ...], Plan] = {}
        self.rates = torch.zeros(16)  # of the averages

    def run_slots(self, steps: Steps, averages: Averages, done: int, count: int) -> None:
        if self.drop_stale(steps, done):
            self.plans.clear()
        keys = keys_of(steps)
        if all(key in self.recorded and done < self.recorded[key].check_at for key in keys):
            self.replay(steps, averages, done, count)
        else:  # one step at a time, with the same results
            super().run_slots(steps, averages, done, count)

    def run_step(self, step: Forward, slot: int, update: int) -> None:
        key, first = (step, step.function_at(update)), None
        if key not in self.recorded and step not in self.eager:
            first = FirstCall(step, CheckingTrace(self.minibatch(slot), 0, update))
            if first.refusal:
                self.give_up(step, first.refusal)
                self.apply(step, slot, first.outcome)
                return
        with self.recording(step):
            if first:
                self.recorded[key] = Recorded(step, first, self, self.setup, slot)
            elif key in self.recorded and update >= self.recorded[key].check_at:
                self.recorded[key].check(slot, update)
        if step in self.eager:
            super().run_step(step, slot, update)
        else:
            self.recorded[key].plan.run(update - 1, slot, 1)

    def move(self, averages: Averages) -> None:
        self.replay((), averages, self.block_size - 1, 1)

    def replay(self, steps: Steps, averages: Averages, done: int, count: int) -> None:
        pairs = [(index, pair) for index, each in enumerate(averages) for pair in each.parameters]
        self.rates.numpy()[: len(averages)] = [each.rate for each in averages]
        key = steps, *(each.data_ptr() for _, pair in pairs for each in pair)
        if key not in self.plans:
            moves, rates = [], Buffer(len(self.rates), tensor=self.rates)
            for index, pair in pairs:
                out, online = (Operand(Buffer(x.numel(), tensor=x.detach()), 0, 1) for x in pair)
                moves.append(
                    Instruction(
                        codes.LERP, out.buffer.size, out, (out, online, Operand(rates, index))
                    )
                )
            routines = [
                [self.recorded[step, i].routine for i in range(len(step.functions))]
                for step in steps
            ]
            self.plans[key] = Plan(routines, self.setup.team, self.block_size, moves)
        self.plans[key].run(done, 0, count)
        for average in averages:
            average.copy_buffers()
