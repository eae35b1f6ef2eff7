"""`gt.compile`'s recordings, replayed straight on the memory of torch's tensors.

The edition and the tensors' descriptions say when a recording fits. That is much quicker than a
call of a compiled function, which would need a gentensor tensor for each of torch's.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Hashable, Iterable, Sequence, Set
from functools import cached_property

import torch

from gentensor._bridge import calls, gpus, sharing
from gentensor._bridge.calls import Flags
from gentensor._bridge.editions import Edition
from gentensor._compile.customs import Customs
from gentensor._compile.floats import Formulae
from gentensor._compile.rates import Rates
from gentensor._compile.recorder import Listener
from gentensor._compile.replay import Arenas, Replay
from gentensor._compile.slots import Slots
from gentensor._compile.steps import Buffer, Late, Opaque, Operand, Step, buffers_of
from gentensor._core import tape
from gentensor._core.tensor import Tensor
from gentensor._engine import memory, moving
from gentensor._engine.recording import heard_by
from gentensor.kernels.cpu.memory import RECYCLED_BYTES
from gentensor.kernels.cpu.threads import get_num_threads
from gentensor.kernels.runtime.arrays import Array

_address_of = torch.Tensor.data_ptr
_address_in = operator.attrgetter("address")
_description = operator.attrgetter("shape", "dtype", "device")


def described(tensors: Sequence[torch.Tensor]) -> list[Hashable]:
    """All that a recording assumes of some tensors."""
    return [
        *map(_description, tensors),
        *map(torch.Tensor.stride, tensors),
        *map(torch.Tensor.is_neg, tensors),
    ]


def situation(tensors: Sequence[torch.Tensor], *more: Hashable) -> Hashable:
    return (get_num_threads(), *more, *described(tensors))


class Pass:
    """Steps from the `given` buffers to new tensors. The `kept` buffers outlast it too."""

    def __init__(
        self,
        steps: list[Step],
        given: Sequence[Buffer],
        results: Sequence[Operand],
        kept: Sequence[Buffer] = (),
    ) -> None:
        self._steps, self._given, self._kept = steps, given, kept
        self._results = [(x, _template(x)) for x in results]
        self.draws = any(isinstance(step, Late) for step in steps)

    @cached_property
    def _replay(self) -> tuple[Replay, list[int]]:
        """With it comes the order in which it takes the buffers. Its kernels compile only now."""
        made = [*(x.buffer for x, _ in self._results), *self._kept]
        replay = Replay(self._steps, set(self._given), set(made))
        numbers = {buffer: n for n, buffer in enumerate([*self._given, *made])}
        return replay, [numbers[buffer] for buffer in replay.lasting]

    def run(self, addresses: list[int], arenas: Arenas) -> tuple[list[torch.Tensor], list[Array]]:
        """From the addresses of the given buffers, to the results and the kept arrays."""
        results, kept = [], []
        for x, template in self._results:
            y = _allocated(x) if template is None else torch.empty_like(template)
            results.append(y)
            addresses.append(y.data_ptr())
        for buffer in self._kept:
            kept.append(array := buffer.device.empty(buffer.form))
            addresses.append(array.address)
        replay, order = self._replay
        replay.run_at([addresses[n] for n in order], None, arenas)
        return results, kept


def _template(x: Operand) -> torch.Tensor | None:
    """A tensor like a result. gentensor allocates large ones, since it reuses their pages."""
    if x.buffer.device.is_host and x.form.nbytes < RECYCLED_BYTES.start:
        return torch.empty(x.form.shape, dtype=sharing.dtype_of(x.layout), device="cpu")
    return None


def _allocated(x: Operand) -> torch.Tensor:
    shape, device = x.form.shape, x.buffer.device
    if gpus.is_in_use(device):
        return torch.empty(shape, dtype=sharing.dtype_of(x.layout), device=device.name)
    return sharing.theirs(memory.empty(shape, x.layout, device))


class Hearing(Listener):
    """Listens to one run. A function that reads a value goes on, and is only not replayed."""

    def __init__(self, edition: Edition, inputs: Sequence[Tensor]) -> None:
        slots = Slots([*inputs, *edition.walk.foreign])
        super().__init__(slots, Rates((), Formulae([], [])), ())
        self.edition, self.inputs, self.reads = edition, inputs, False

    def read(self, t: Tensor) -> None:
        if self.is_constant(t):
            super().read(t)
        else:
            self.reads = True
            self.give_up("it reads values")

    def results(self, tensors: Iterable[Tensor]) -> list[Operand]:
        with heard_by(self):
            return [self.operand(t, is_own=True) for t in tensors]

    def is_on(self, tensors: Sequence[torch.Tensor]) -> bool:
        """Whether each input is an allocation of its own, on the very memory of torch's tensor."""
        groups = self.slots.groups
        return len(groups) >= len(tensors) and all(
            array is t._array and (array.address == x.data_ptr() or not t.size)
            for array, t, x in zip(groups, self.inputs, tensors, strict=False)
        )


class Backward:
    """The steps from the cotangents of some results to the gradients of the inputs `numbers`."""

    def __init__(self, hearing: Hearing, results: Sequence[Tensor], earlier: Set[Buffer]) -> None:
        with heard_by(None):
            seeds = [(y, moving.real_zeros(y.shape, y._layout, y._device)) for y in results]
        self.cotangents = [hearing.declare(g._array, g._device) for _, g in seeds]
        self.steps = hearing.steps = []
        with heard_by(hearing), tape.no_grad():
            found = calls.gradients(seeds, hearing.inputs)
            own = calls.unshared(list(found.values()), hearing.inputs)
        self.numbers, self.results = list(found), hearing.results(own)
        written = buffers_of(tuple(self.results)).union(
            *(buffers_of(x.outputs) for x in self.steps)
        )
        draws = any(isinstance(step, Late) for step in self.steps)
        if draws or written & {*earlier, *self.cotangents}:
            hearing.give_up("its backward pass draws random numbers, or writes to a tensor")
        self.reads = set().union(*(buffers_of(step.inputs) for step in self.steps)) & earlier


def _look_for_obstacles(hearing: Hearing, results: Sequence[Tensor], written: Set[Buffer]) -> None:
    foreign = hearing.given[len(hearing.inputs) :]
    if not written.isdisjoint(foreign) or hearing.changed_gradients().gradients:
        hearing.give_up("it changes a tensor that PyTorch cannot see")
    if hearing.edition.walk.catches and any(isinstance(x, Opaque) for x in hearing.steps):
        hearing.give_up("it may catch the error of a kernel")
    customs = Customs(tape.operations_behind(results, hearing.start))
    if customs.may_change_state or customs.has_variables or customs.tensors or customs.obstacle:
        hearing.give_up("a custom backward reaches something from outside")


class Recording:
    """One run, and a backward pass for each pattern of results that get cotangents.

    It is no good if its hearing gives up.
    """

    def __init__(
        self,
        hearing: Hearing,
        results: Sequence[Tensor],
        handed_out: Sequence[Tensor],
        patterns: Iterable[Flags] = (),
    ) -> None:
        operands, steps, given = hearing.results(handed_out), hearing.steps, hearing.given
        written = set().union(*(buffers_of(step.outputs) for step in steps))
        _look_for_obstacles(hearing, results, written)
        self._foreign = hearing.slots.groups[len(hearing.inputs) :]
        self._arenas = hearing.edition.arenas
        backward: dict[Flags, Backward] = {}
        for seeded in patterns if not hearing.obstacle else ():
            seeds = list(itertools.compress(results, seeded))
            try:
                backward[seeded] = Backward(hearing, seeds, {*given, *written})
            except (RuntimeError, TypeError, ValueError, ArithmeticError) as error:
                hearing.give_up(f"its backward pass raises {error!r}")
        reads = set().union(*(each.reads for each in backward.values()))
        if buffers_of(tuple(operands)) & {*reads, *given}:
            hearing.give_up("it returns memory that is still needed")
        kept = list(reads.difference(given))
        self._forward = Pass(steps, given, operands, kept)
        self.draws = self._forward.draws
        self.is_on_a_gpu = not all(buffer.device.is_host for buffer in given)
        self.backward = {
            seeded: (Pass(x.steps, [*given, *kept, *x.cotangents], x.results), x.numbers)
            for seeded, x in backward.items()
        }

    def run(self, tensors: Sequence[torch.Tensor]) -> tuple[list[torch.Tensor], list[Array]]:
        """The results, and what the backward passes need besides the inputs."""
        addresses = [*map(_address_of, tensors), *map(_address_in, self._foreign)]
        return self._forward.run(addresses, self._arenas)

    def go_back(
        self,
        seeded: Flags,
        tensors: Sequence[torch.Tensor],
        kept: Sequence[Array],
        cotangents: Sequence[torch.Tensor],
    ) -> list[torch.Tensor | None]:
        """A gradient, or None, for each input."""
        steps, numbers = self.backward[seeded]
        dense = [g.resolve_neg().contiguous() for g in cotangents]
        addresses = [*map(_address_of, tensors), *map(_address_in, (*self._foreign, *kept))]
        addresses += map(_address_of, dense)
        gradients: list[torch.Tensor | None] = [None] * len(tensors)
        for n, gradient in zip(numbers, steps.run(addresses, self._arenas)[0], strict=True):
            gradients[n] = gradient
        return gradients


def overlaps(tensors: Sequence[torch.Tensor], written: Sequence[int]) -> bool:
    """Whether a tensor that is written to may share memory with another."""
    starts = [x.untyped_storage().data_ptr() for x in tensors]
    return any(starts.count(starts[n]) > 1 for n in written)
