"""The back end for CUDA: it captures each step, with its optimiser's, as a CUDA graph.

A graph reads and writes fixed addresses. So each minibatch is copied to the table's spare slot,
and each learning rate to a tensor.
"""

import contextlib
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from ddpg_lightning.engine.adam import is_plain
from ddpg_lightning.engine.eager import SLOTS
from ddpg_lightning.engine.graph import Unrecordable
from ddpg_lightning.engine.objective import Batch, Forward, MovingAverage, Objective, Outcome
from ddpg_lightning.engine.observed import FirstCall, Observed
from ddpg_lightning.engine.replaying import ReplayingEngine
from ddpg_lightning.engine.tracing import CheckingTrace, storage, tensors_in
from ddpg_lightning.garbage import collection_paused

FROZEN_SETTINGS = "betas", "eps", "weight_decay"


class DeviceTrace(CheckingTrace):
    """Notes the tensors that a function reads, and refuses work that a replay would leave out."""

    def __init__(self, inputs: Batch, update: int) -> None:
        super().__init__(inputs, 0, update)
        self.read: dict[int, Tensor] = {}

    def run(self, operator: Any, name: str, args: Any, kwargs: Any, is_constant: bool) -> Any:
        result, given = operator(*args, **kwargs), tensors_in([*args, *kwargs.values()])
        is_on_cpu = any(each.is_cpu for each in tensors_in([*given, result]))
        if is_on_cpu and (name == "_to_copy" or not is_constant):
            self.refuse("uses a tensor that is on the CPU")
        self.read |= {id(each): each for each in given if storage(each) not in self.made}
        return result

    random = run


def groups_of(step: Forward) -> list[dict[str, Any]]:
    return step.optimizer.param_groups if isinstance(step, Objective) else []


def can_capture_optimizer(step: Forward) -> bool:
    return not isinstance(step, Objective) or (
        is_plain(step.optimizer) and all(group["fused"] for group in groups_of(step))
    )


@contextlib.contextmanager
def waiting_refused() -> Iterator[None]:
    """Makes torch raise before it waits for the GPU. CUDA's own error would break its generator."""
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # that the mode is a prototype
        torch.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode(before)


class Captured(Observed):
    def __init__(self, step: Forward, first: FirstCall, engine: "CudaGraphEngine") -> None:
        super().__init__(step, first)
        if not can_capture_optimizer(step):
            raise Unrecordable("needs more than a fused Adam or AdamW with no hooks")
        self.capture(engine, self.made_at)

    def capture(self, engine: "CudaGraphEngine", update: int) -> None:
        """Capturing runs the function's Python, and none of its kernels."""
        trace, self.graph = DeviceTrace(engine.minibatch(SLOTS), update), torch.cuda.CUDAGraph()
        # Other threads, such as a simulator's, may use the GPU meanwhile.
        capturing = torch.cuda.graph(self.graph, None, engine.stream, "thread_local")
        # Collecting an old graph would end the capture.
        with collection_paused(), capturing, waiting_refused():
            engine.apply(self.step, SLOTS, self.traced(trace))
        self.read = list(trace.read.values())
        self.fingerprint = self.current_fingerprint()
        self.schedule_check(update)

    def current_fingerprint(self) -> list[object]:
        settings = [group[name] for group in groups_of(self.step) for name in FROZEN_SETTINGS]
        return [*super().current_fingerprint(), *settings]


class CudaGraphEngine(ReplayingEngine[Captured]):
    name = "cuda_graphs"

    def __init__(self, block_size: int, device: torch.device) -> None:
        super().__init__(block_size)
        self.device, self.stream = device, torch.cuda.Stream(device)  # the default cannot capture
        self.rates: dict[tuple[Forward, int], Tensor] = {}  # for each parameter group

    def run_slots(
        self, steps: tuple[Forward, ...], averages: Sequence[MovingAverage], done: int, count: int
    ) -> None:
        self.drop_stale(steps, done)
        callers_stream = torch.cuda.current_stream(self.device)
        self.stream.wait_stream(callers_stream)
        with torch.cuda.stream(self.stream):
            self.write_rates(steps)
            super().run_slots(steps, averages, done, count)
        callers_stream.wait_stream(self.stream)

    def write_rates(self, steps: Sequence[Forward]) -> None:
        for step in steps:
            for index, group in enumerate(groups_of(step)):
                if (step, index) not in self.rates:
                    self.rates[step, index] = torch.zeros((), device=self.device)
                self.rates[step, index].fill_(group["lr"])

    def run_update(self, steps: Sequence[Forward], slot: int, update: int) -> None:
        for name, column in self.table.items():
            if name not in self.periods:
                column[SLOTS] = column[slot]
        super().run_update(steps, SLOTS, update)
        for name in self.periods:
            self.table[name][slot] = self.table[name][SLOTS]

    def run_step(self, step: Forward, slot: int, update: int) -> None:
        key = step, step.function_at(update)
        if key in self.recorded and update >= self.recorded[key].check_at:
            with self.recording(step):
                self.recorded[key].capture(self, update)
        if key in self.recorded:
            self.recorded[key].graph.replay()
        elif step in self.eager:
            super().run_step(step, slot, update)
        else:
            first = FirstCall(step, DeviceTrace(self.minibatch(slot), update))
            # This also makes Adam's state and the results' columns, which must outlive the graph.
            self.apply(step, slot, first.outcome)
            with self.recording(step):
                if first.refusal:
                    raise first.refusal
                self.recorded[key] = Captured(step, first, self)

    def apply(self, step: Forward, slot: int, outcome: Outcome) -> None:
        """Schedulers and checkpoints never see the tensor that stands in for a rate."""
        capturable = torch.cuda.is_current_stream_capturing()
        with contextlib.ExitStack() as undo:
            for index, group in enumerate(groups_of(step) if can_capture_optimizer(step) else ()):
                undo.callback(group.update, lr=group["lr"], capturable=group["capturable"])
                group.update(lr=self.rates[step, index], capturable=capturable)
            super().apply(step, slot, outcome)
