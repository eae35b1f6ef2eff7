"""Runs a list of steps again: the launches between two opaque steps as one plan."""

from __future__ import annotations

import ctypes
import itertools
from collections import Counter, OrderedDict
from collections.abc import Callable, Hashable, Iterator, Sequence, Set
from typing import NamedTuple

from gentensor._compile.outputs import Memory
from gentensor._compile.passes import optimised
from gentensor._compile.passes.arena import laid_out
from gentensor._compile.steps import Bound, Buffer, Late, Launch, Opaque, Operand, Step, buffers_of
from gentensor._engine import door, moving
from gentensor._engine.calls import Planned
from gentensor._engine.recording import refuse_frozen_values
from gentensor.kernels.cpu.threads import get_num_threads
from gentensor.kernels.runtime.arrays import Array, HostArray, Role
from gentensor.kernels.runtime.device import Device
from gentensor.kernels.runtime.plans import Place, Plan
from gentensor.kernels.runtime.together import Placed, plan_together

_MOST_ARENAS = 8
"""Beyond so many devices and streams, the arena that has gone unused the longest is freed."""


class Arenas:
    """The memory for temporaries, which the recordings of one function take turns to use.

    Streams run side by side, and a CUDA graph at any time, so each has memory of its own.
    """

    def __init__(self) -> None:
        self._free: OrderedDict[tuple[Device, Hashable], Array] = OrderedDict()

    def take(self, device: Device, nbytes: int) -> Array:
        """A thread that finds it taken gets its own."""
        if device.is_capturing():
            return device.aligned(nbytes)
        arena = self._free.pop((device, device.stream()), None)
        if arena is not None and arena.form.nbytes >= nbytes:
            return arena
        del arena
        device.release()  # The plain call's temporaries were kept for a repeat that will not come.
        return device.aligned(nbytes)

    def give_back(self, device: Device, arena: Array) -> None:
        if not device.is_capturing():
            self._free[device, device.stream()] = arena
            if len(self._free) > _MOST_ARENAS:
                self._free.popitem(last=False)


class _Stretch(NamedTuple):
    """Launches on one device, with nothing between them."""

    device: Device
    plan: Plan
    launches: int


def _with_late_first(steps: Sequence[Step]) -> Iterator[Step]:
    """Values are asked for in order, and only once every earlier step that may raise has passed."""
    for _, run in itertools.groupby(steps, lambda step: isinstance(step, Opaque)):
        yield from sorted(run, key=lambda step: isinstance(step, Launch))


class Replay:
    """The caller brings the `given` buffers. Those that are `made` are new at each replay."""

    def __init__(self, steps: Sequence[Step], given: Set[Buffer], made: Set[Buffer]) -> None:
        self.recorded = sum(isinstance(step, Launch) for step in steps)
        steps = list(_with_late_first(optimised(steps, given | made)))
        used = set().union(*(buffers_of(step.inputs + step.outputs) for step in steps))
        constants = [buffer for buffer in used if buffer.constant is not None]
        self._made = list(made)
        self.lasting = [*(used & given), *made]
        self._places = {buffer: Place(n) for n, buffer in enumerate(self.lasting)}
        self._constants = constants  # The plans hold their addresses.
        for buffer in constants:
            assert buffer.constant is not None
            self._places[buffer] = Place(len(self.lasting), buffer.constant.address)
        self.arena_bytes: dict[Device, int] = {}
        temporaries = used.difference(self._places)
        for device in {buffer.device for buffer in temporaries}:
            own = {buffer for buffer in temporaries if buffer.device is device}
            offsets, self.arena_bytes[device] = laid_out(steps, own)
            number = len(self.lasting) + len(self.arena_bytes)
            self._places |= {buffer: Place(number, offset) for buffer, offset in offsets.items()}
        self.stages = list(self._staged(steps))
        self.launches = sum(x.launches for x in self.stages if isinstance(x, _Stretch))
        self.opaque_steps = sum(isinstance(x, Opaque) for x in self.stages)
        self._gpus = {buffer.device for buffer in used if not buffer.device.is_host}
        self._has_late_values = any(isinstance(x, Late) for x in self.stages)
        for device in {
            buffer.device for buffer in constants if buffer.form.role is not Role.COUNTER
        }:
            if not device.is_capturing():  # Another stream than this one may be filling them.
                device.synchronize()

    def _prepare_capture(self, device: Device) -> None:
        if self._has_late_values:
            refuse_frozen_values(device)
        device.keep_for_graph(self._constants)

    def _place(self, operand: Operand) -> Place:
        array, offset = self._places[operand.buffer]
        return Place(array, offset + operand.offset)

    def _staged(self, steps: Sequence[Step]) -> Iterator[_Stretch | Late | Bound | Opaque]:
        def device_of(step: Step) -> Device | None:
            return step.outputs[0].buffer.device if isinstance(step, Launch) else None

        for device, run in itertools.groupby(steps, device_of):
            calls, writes = [], Counter[Buffer]()
            for step in run:
                if not isinstance(step, Launch):
                    yield step
                    continue
                operands = step.inputs + step.outputs
                forms, places = [x.form for x in operands], list(map(self._place, operands))
                contents = [(x.buffer, writes[x.buffer]) for x in step.inputs]
                calls.append(Placed(step.program, step.nest, forms, places, contents))
                writes.update(x.buffer for x in step.outputs)
            if device is not None:
                whole = plan_together(device, get_num_threads(), calls)
                arrays = len(self.lasting) + 1 + len(self.arena_bytes)
                yield _Stretch(device, device.joined(whole, arrays), len(whole.launches))

    def run(
        self,
        memory: Memory,
        arenas: Arenas,
        floats: Sequence[float] = (),
        on_failure: Callable[[int], None] | None = None,
    ) -> list[HostArray]:
        """It adds what it makes to `memory`, and gives the values that came late."""
        arrays = memory.arrays
        for buffer in self._made:
            arrays[buffer] = buffer.device.empty(buffer.form)
        addresses = [arrays[buffer].address for buffer in self.lasting]
        return self.run_at(addresses, arrays, arenas, floats, on_failure)

    def run_at(
        self,
        addresses: list[int],
        owner: object,
        arenas: Arenas,
        floats: Sequence[float] = (),
        on_failure: Callable[[int], None] | None = None,
    ) -> list[HostArray]:
        """`run`, with the `lasting` buffers at these addresses, which `owner` keeps alive."""
        for device in self._gpus:
            if device.is_capturing():
                self._prepare_capture(device)
        blocks = [arenas.take(device, nbytes) for device, nbytes in self.arena_bytes.items()]
        addresses += 0, *[block.address for block in blocks]
        drawn = []
        for stage in self.stages:
            if isinstance(stage, _Stretch):
                door.submit(Planned(stage.device, stage.plan, addresses, stage.launches))
            elif not isinstance(stage, Opaque):
                if isinstance(stage, Late):
                    drawn.append(values := stage.values())
                else:
                    values = door.on_host(stage.make(floats[stage.number]))
                array, offset = self._places[stage.outputs[0].buffer]
                ctypes.memmove(addresses[array] + offset, values.tobytes(), values.nbytes)
            else:
                try:
                    self._run_opaque(stage, addresses, (owner, blocks))
                except BaseException:
                    if on_failure is not None:
                        on_failure(stage.moment)
                    raise
        for device, block in zip(self.arena_bytes, blocks, strict=True):
            arenas.give_back(device, block)
        return drawn

    def _run_opaque(self, step: Opaque, addresses: list[int], owner: object) -> None:
        memory = Memory({}, {})
        for buffer in buffers_of(step.given + step.outputs):
            array, offset = self._places[buffer]
            memory.arrays[buffer] = Array(owner, addresses[array] + offset, buffer.form)
        found = step.work(*map(memory.tensor, step.given + step.written))
        for result, target in zip(found, map(memory.tensor, step.results), strict=True):
            if (result.shape, result._layout) != (target.shape, target._layout):
                raise RuntimeError(
                    "an operation in a compiled function gave a result whose shape or algebra "
                    "depends on values; call that operation outside the function"
                )
            moving.copy_into(target, result)
