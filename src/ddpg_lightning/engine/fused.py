"""The fused back end: it records each step once, and replays a whole block in one compiled call."""

import logging
from collections import Counter
from collections.abc import Sequence

import torch

from ddpg_lightning.engine.eager import EagerEngine
from ddpg_lightning.engine.graph import Buffer, Instruction, Operand, Unrecordable
from ddpg_lightning.engine.kernels import codes
from ddpg_lightning.engine.objective import Forward, MovingAverage
from ddpg_lightning.engine.plan import Plan
from ddpg_lightning.engine.recorded import FirstCall, Recorded, Setup
from ddpg_lightning.engine.threads import Team
from ddpg_lightning.errors import InputError

log = logging.getLogger(__name__)

# Recording costs as much as this many eager updates, so one that lasts fewer does not pay.
LEAST_USEFUL_UPDATES, MOST_WASTED_RECORDINGS = 100, 3
Steps = tuple[Forward, ...]
Averages = Sequence[MovingAverage]


class FusedEngine(EagerEngine):
    """Replays recorded steps.

    One that cannot be recorded runs eagerly, or if `is_strict` raises.
    """

    def __init__(
        self,
        block_size: int,
        threads: int | None = None,
        in_bf16: bool = False,
        is_strict: bool = False,
        seed: int = 0,
    ) -> None:
        super().__init__(block_size)
        self.setup, self.is_strict = Setup(Team(threads), in_bf16, seed), is_strict
        self.recorded: dict[tuple[Forward, int], Recorded] = {}
        self.eager: set[Forward] = set()
        self.wasted: Counter[tuple[Forward, int]] = Counter()
        self.plans: dict[tuple[object, ...], Plan] = {}
        self.rates = torch.zeros(16)  # of the averages

    def run_slots(self, steps: Steps, averages: Averages, done: int, count: int) -> None:
        keys = [(step, index) for step in steps for index in range(len(step.functions))]
        for key in keys:
            if key in self.recorded and (cause := self.recorded[key].staleness()):
                is_wasted = done - self.recorded.pop(key).made_at < LEAST_USEFUL_UPDATES
                self.wasted[key] = (self.wasted[key] + 1) * is_wasted
                self.plans.clear()
                if self.wasted[key] >= MOST_WASTED_RECORDINGS:
                    self.give_up(key[0], cause)
        if all(key in self.recorded and done < self.recorded[key].check_at for key in keys):
            self.replay(steps, averages, done, count)
        else:  # one step at a time, with the same results
            super().run_slots(steps, averages, done, count)

    def run_step(self, step: Forward, slot: int, update: int) -> None:
        key, first = (step, step.function_at(update)), None
        if key not in self.recorded and step not in self.eager:
            first = FirstCall(step, self.minibatch(slot), update)
            if first.refusal:
                self.give_up(step, first.refusal)
                self.apply(step, slot, first.outcome)
                return
        try:
            if first:
                self.recorded[key] = Recorded(step, first, self, self.setup, slot)
            elif key in self.recorded and update >= self.recorded[key].check_at:
                self.recorded[key].check(slot, update)
        except Unrecordable as refusal:
            self.give_up(step, refusal)
        except Exception as error:  # the function itself has run, so this is the recording's fault
            self.give_up(step, Unrecordable(f"could not be recorded ({error!r})"))
        if step in self.eager:
            super().run_step(step, slot, update)
        else:
            self.recorded[key].plan.run(update - 1, slot, 1)

    def give_up(self, step: Forward, refusal: Unrecordable) -> None:
        cause = f"{refusal.line or 'it'} {refusal.reason}"
        if self.is_strict:
            raise InputError(f"backend=fused cannot run '{step.name}': {cause}. Set backend=auto.")
        log.warning(
            "The update's step '%s' runs in eager torch, which is slower: %s.", step.name, cause
        )
        self.eager.add(step)
        self.recorded = {key: each for key, each in self.recorded.items() if key[0] is not step}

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
