"""A step's first call, and what a recording of it takes for granted."""

import itertools
from collections.abc import Iterable

import torch
from torch import Tensor

from ddpg_lightning.engine.adam import is_plain
from ddpg_lightning.engine.graph import Unrecordable
from ddpg_lightning.engine.objective import Forward, Objective, Outcome, evaluate
from ddpg_lightning.engine.tracing import CheckingTrace, Trace
from ddpg_lightning.engine.watching import Watch

CHECK_INTERVALS = 10_000, 50_000  # updates: the shortest, at the start, and the longest


class FirstCall:
    """A step's first call, run eagerly and watched. It counts as the update if recording fails."""

    def __init__(self, step: Forward, trace: CheckingTrace) -> None:
        function, self.trace = step.function_at(trace.update), trace
        self.watch, generator = Watch(step.functions[function]), torch.get_rng_state()
        with trace.following(), self.watch.following():
            self.outcome = evaluate(step, function, trace.batch)
        self.refusal = trace.refusal or self.watch.obstacle()
        if self.refusal is None:
            torch.set_rng_state(generator)


class Observed:
    """The part of a recording that tells whether it still does what its function does."""

    read: Iterable[Tensor]  # the tensors that outlive the update
    fingerprint: list[object]

    def __init__(self, step: Forward, first: FirstCall) -> None:
        self.made_at = self.check_at = first.trace.update
        self.step, self.function = step, step.function_at(self.made_at)
        self.watch, self.calls = first.watch, first.trace.calls

    def traced(self, trace: Trace) -> Outcome:
        """Run the function as it is written. It must call what it did the first time."""
        with trace.following():
            outcome = evaluate(self.step, self.function, trace.batch)
        if trace.refusal:
            raise trace.refusal
        for then, now in itertools.zip_longest(self.calls, trace.calls, fillvalue=(None, "")):
            if then[0] != now[0]:
                raise Unrecordable("computes something different on each call", now[1] or then[1])
        return outcome

    def schedule_check(self, update: int) -> None:
        shortest, longest = CHECK_INTERVALS
        self.check_at = update + min(max(4 * update, shortest), longest)

    def fingerprint_of(self, tensor: Tensor) -> object:
        return tensor.data_ptr()

    def current_fingerprint(self) -> list[object]:
        """Identifies the tensors that it reads, and its optimiser's."""
        found = [*map(self.fingerprint_of, self.read)]
        if isinstance(step := self.step, Objective):
            state = step.optimizer.state
            found += [
                (x.data_ptr(), *map(id, state.get(x, {}).values()), *(x._backward_hooks or ()))
                for x in step.parameters()
            ]
            found += [
                step.max_gradient_norm,
                is_plain(step.optimizer),
                *map(id, step.optimizer.param_groups),
            ]
        return found

    def staleness(self) -> Unrecordable | None:
        """What has changed, of all that the recording took for granted."""
        if self.fingerprint != self.current_fingerprint():
            return Unrecordable("reads tensors that keep being replaced")
        return self.watch.change("reads, as it changes again and again,")
