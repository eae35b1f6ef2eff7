"""Writes down the calls that pass the door while a function runs."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from weakref import WeakKeyDictionary

from gentensor._compile import operations, places
from gentensor._compile.outputs import Outputs
from gentensor._compile.rates import Rates
from gentensor._compile.slots import Slots, is_tie
from gentensor._compile.steps import Bound, Buffer, Late, Launch, Opaque, Operand, Step
from gentensor._core import tape
from gentensor._core.tensor import Tensor
from gentensor._engine import door, memory, moving
from gentensor._engine.calls import Call
from gentensor._engine.recording import Recorder, Work, current, heard_by
from gentensor._ops.grouping.table_rows import gradient_of, tensors_of
from gentensor.algebras.protocol.nesting import Layout, layout_for
from gentensor.kernels.errors import TraceError
from gentensor.kernels.programs.loops import broadcast_nest
from gentensor.kernels.runtime.arrays import Array, HostArray, Role
from gentensor.kernels.runtime.device import Device
from gentensor.kernels.scalar.scalars import plain

SHARES_MEMORY = "it writes to memory that it reaches both as a tensor and as a NumPy array"


class Listener(Recorder):
    """The function runs as it always does, so a recording may be given up at any moment.

    Memory is a slot's, or is made during the call, or else is a constant, since the function can
    reach nothing else.
    """

    def __init__(self, slots: Slots, rates: Rates, shared: Sequence[HostArray]) -> None:
        self._rates = rates
        self._shared = [(array, array.tobytes()) for array in shared]
        """NumPy's arrays that the function reaches as slots too, with what they hold at first."""
        self.steps: list[Step] = []
        self.slots, self.start = slots, tape.mark()
        self.obstacle: str | None = None
        self.moments: list[Outputs] = []
        """The gradients that the slots had at each opaque step."""
        self._places: WeakKeyDictionary[Array, tuple[Buffer, int]] = WeakKeyDictionary()
        devices = {t._array.whole: t._device for t in slots.tensors}
        self.given = [self.declare(array, devices[array.whole]) for array in slots.groups]
        self._ties = set(tape.operations_behind(filter(is_tie, slots.tensors)))
        self.first_gradients = [t._grad for t in slots.tensors]

    def give_up(self, obstacle: str) -> None:
        self.obstacle = self.obstacle or obstacle
        if current.recorder is self:
            current.recorder = Recorder()

    def declare(self, array: Array, device: Device) -> Buffer:
        """Give the allocation of an array a buffer, which begins where the array does."""
        buffer = Buffer(device, array.form)
        self._places[array.whole] = buffer, array.address
        return buffer

    def is_constant(self, t: Tensor) -> bool:
        place = self._places.get(t._array.whole)
        return bool(t._version.writes) if place is None else place[0].constant is not None

    def operand(self, t: Tensor, is_own: bool = False) -> Operand:
        """Where a tensor is. One that `is_own` is written to or handed out, so is no constant."""
        array = t._array
        if t._layout.scalar.objects:
            self.give_up("it computes with Python objects")
        if t._version.is_exposed and any(x.tobytes() != first for x, first in self._shared):
            self.give_up(SHARES_MEMORY)
        if array.form.role is Role.COUNTER or self.obstacle:
            nowhere = Buffer(t._device, array.form, Array(None, 0, array.form))
            return Operand(nowhere, array.address, array.form, t._layout)
        if self.is_constant(t) and t._version.is_exposed:
            if is_own:
                self.give_up("it writes to a NumPy array, or returns a tensor that shares one")
            with heard_by(None):  # NumPy may change it before the next use.
                return self._constant(moving.copied(t, t._device))
        if array.whole not in self._places:
            self.declare(array.whole, t._device).constant = (
                array.whole if t._version.writes else None
            )
        if is_own and self.is_constant(t):
            self._own(t)
        buffer, address = self._places[array.whole]
        return Operand(buffer, array.address - address, array.form, t._layout)

    def _constant(self, t: Tensor) -> Operand:
        return Operand(Buffer(t._device, t._array.form, t._array), 0, t._array.form, t._layout)

    def _detach(self, t: Tensor) -> Operand:
        """The steps so far read a copy of a constant's allocation, which is about to change."""
        whole = t._array.whole
        scalars, layout = (
            whole.split((whole.form.scalars,)),
            layout_for((), plain(whole.form.dtype)),
        )
        with heard_by(None):
            copy = moving.copied(memory.holding(scalars, layout, t._device), t._device)
        if not whole.form.is_dense:
            self.give_up("it changes a constant whose memory has gaps")
        buffer, _ = self._places.pop(whole)
        buffer.constant = copy._array
        return Operand(buffer, 0, copy._array.form, layout)

    def _own(self, t: Tensor) -> None:
        source = self._detach(t)
        target = source._replace(buffer=self.declare(t._array.whole, t._device))
        nest = broadcast_nest(*[source.form.shape] * 3)
        self.steps.append(Launch(door.copying(source.layout), nest, (source,), (target,)))

    def launch(self, call: Call) -> None:
        outputs = tuple([self.operand(t, is_own=True) for t in call.outputs])
        inputs = tuple(map(self.operand, call.inputs))
        self.steps.append(Launch(call.program, call.nest, inputs, outputs))

    def read(self, t: Tensor) -> None:
        if t._layout.scalar.objects:
            self.give_up("it computes with Python objects")
        elif not self.is_constant(t):
            raise TraceError(
                f"a compiled function reads the value of a tensor at {places.users_line()}. A "
                "recording cannot depend on values, as with item(), `if t` or a mask as an index. "
                "Use gt.where, or return the tensor and read it outside"
            )
        elif t._array.whole in self._places:
            self._detach(t)

    def backward(self, t: Tensor) -> None:
        earlier = (each for each in tape.operations_behind([t]) if each.number < self.start)
        if not self._ties.issuperset(earlier):
            self.give_up("its backward pass goes on into operations from before the call")

    def changed_gradients(self) -> Outputs:
        """Those of the slots that are not what they were."""
        outputs = Outputs(self.slots.tensors, partial(self.operand, is_own=True))
        for number, t in enumerate(self.slots.tensors):
            if t._grad is not self.first_gradients[number]:
                tensors = tensors_of(gradient_of(t))
                if any(each.requires_grad for each in tensors):
                    self.give_up("it leaves a gradient that is on the tape")
                outputs.gradients[number] = tuple(map(outputs.add, tensors))
        return outputs

    def step(
        self, work: Work, inputs: Sequence[Tensor], written: Sequence[Tensor], is_pure: bool
    ) -> Sequence[Tensor]:
        if is_pure and all(map(self.is_constant, inputs)):
            with heard_by(None):
                return work(*inputs)
        targets = tuple([self.operand(t, is_own=True) for t in written])
        given, gradients = tuple(map(self.operand, inputs)), self.changed_gradients()
        # If it raises and the function goes on, later calls may fail elsewhere, or not at all.
        earlier, self.obstacle = self.obstacle, self.obstacle or "it catches an error of a kernel"
        with heard_by(None):
            found = [moving.copied(t, t._device) for t in work(*inputs, *written)]
        self.obstacle = earlier
        for t in found:
            self.declare(t._array, t._device)
        results = tuple(map(self.operand, found))
        self.steps.append(
            Opaque(work, given, targets, results, gradients.operands, len(self.moments))
        )
        self.moments.append(gradients.finished())
        return found

    def operation(
        self, function: Callable[..., object], args: Sequence[object], kwargs: Mapping[str, object]
    ) -> object:
        return operations.as_one_step(function, args, kwargs)

    def late(self, values: Callable[[], HostArray], layout: Layout) -> Tensor:
        now, values = self._rates.settled(values)
        t = memory.on_host(now, layout)
        self.declare(t._array, t._device)
        self.steps.append(Late(values, (self.operand(t),)))
        return t

    def bind(self, number: int, value: float, make: Callable[[float], Tensor]) -> Tensor | None:
        if current.recorder is not self:
            return None
        with heard_by(None):
            single = make(value)
            t = memory.on_host(door.on_host(single).copy(), single._layout)
        self.declare(t._array, t._device)
        self.steps.append(Bound(number, make, (self.operand(t),)))
        return t
