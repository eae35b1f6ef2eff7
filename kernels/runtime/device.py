"""What a device is: memory, and a way to turn a program and a walk into a plan."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from types import ModuleType

import numpy as np

from gentensor.kernels.errors import AlgebraError, DeviceError, ShapeError
from gentensor.kernels.programs.loops import (
    FirstAxis,
    Loop,
    Nest,
    Walk,
    ceil_div,
    merged,
    points,
    resolve,
)
from gentensor.kernels.programs.primitives import (
    Contract,
    Fold,
    Gather,
    Indexed,
    Map,
    Monoid,
    Program,
    RaggedFold,
    Relaxation,
    Scan,
    SegmentedFold,
    WithEpilogue,
)
from gentensor.kernels.runtime import host
from gentensor.kernels.runtime.arrays import Array, Form, HostArray, Role, dense_form
from gentensor.kernels.runtime.plans import Packing, Place, Plan, Temporaries, in_turn, places
from gentensor.kernels.scalar.graph import Slot
from gentensor.kernels.scalar.scalars import plain

BYTE = Slot(plain(np.uint8), 1)

_MOST_PARTIAL_SUMS = 1 << 22


def chunk_length(monoid: Monoid, walk: Walk, wanted: int) -> int:
    """The terms that a sum takes at a time: `wanted`, if the laws and the memory allow."""
    terms, most_chunks = points(walk.reduced), max(1, _MOST_PARTIAL_SUMS // points(walk.kept))
    return max(wanted, ceil_div(terms, most_chunks)) if monoid.associative else terms


class Device(ABC):
    """A place where arrays live and programs run. By default its memory is the host's."""

    name: str
    is_host = True
    """Whether Python can reach its memory, and a kernel has finished when its launch returns."""
    library: ModuleType = np
    """The array library that sorts and factorises on it."""
    launch_bytes = 150 << 10
    """What could be copied in the time that one more small launch takes."""
    has_tensor_cores = False
    """Whether it has a use for a contraction's `factors`."""
    fuses_epilogues = False
    """Whether it gains by running a map inside the contraction before it."""
    has_queues = False
    """Whether it runs a `Relaxation`, in which each search has only one thread."""

    def current(self) -> AbstractContextManager[object]:
        """A context in which `library` makes its arrays on this device."""
        return nullcontext()

    def stream(self) -> Hashable:
        """What tells the calling thread's queue of work from others, which may run beside it."""
        return None

    def is_capturing(self) -> bool:
        """Whether the calling thread's launches go into a graph, and run only at its replays."""
        return False

    def refuse_capture(self, reason: str) -> None:
        """For what no graph can hold. The `reason` ends the error's sentence."""
        if self.is_capturing():
            raise DeviceError(f"a CUDA graph is being captured on {self.name}, and {reason}")

    def keep_for_graph(self, owner: object) -> None:  # noqa: B027
        """Keep some memory alive for as long as the graph that is being captured may run."""

    def empty(self, form: Form) -> Array:
        """An array of unset elements, in a dense form."""
        values = np.empty(form.nbytes // form.dtype.itemsize, form.dtype)
        return Array(values, values.ctypes.data, form)

    def upload(self, values: HostArray) -> Array:
        """The host's array on this device, where its last axis is hidden. It may share memory."""
        return host.from_numpy(values)

    def download(self, array: Array) -> HostArray:
        """An array of this device on the host, after a wait for it. It may share memory."""
        return host.as_numpy(array)

    def to_library(self, array: Array) -> HostArray:
        """A view that is an array of `library`, with the scalars on its last axis."""
        return host.as_numpy(array)

    def from_library(self, values: HostArray) -> Array:
        """The inverse of `to_library`."""
        return host.from_numpy(values)

    def synchronize(self) -> None:  # noqa: B027
        """Wait for the work that has been launched."""

    def run(self, program: Program, nest: Nest, arrays: Sequence[Array]) -> None:
        """Run a program on arrays, inputs first."""
        found = plan(self, program, nest, *[array.form for array in arrays])
        self.launch(found, [array.address for array in arrays])

    def launch(self, plan: Plan, addresses: Sequence[int]) -> None:
        if plan.only:
            plan.only.run(addresses)
            return
        scratch = self.take_scratch(plan.scratch)
        starts = [*addresses, scratch.address]
        for kernel, own in plan.launches:
            kernel.run([starts[array] + offset for array, offset in own])
        self.keep_scratch(scratch)

    def joined(self, plan: Plan, arrays: int) -> Plan:
        """The same plan on so many arrays, with as little Python between its kernels as can be."""
        return plan

    def aligned(self, nbytes: int) -> Array:
        """Unset bytes that begin on a cache line."""
        return self.empty(dense_form((nbytes,), BYTE))

    def release(self) -> None:  # noqa: B027
        """Give back the freed memory that is being kept for new arrays."""

    def take_scratch(self, nbytes: int) -> Array:
        return self.aligned(nbytes)

    def keep_scratch(self, scratch: Array) -> None:  # noqa: B027
        """The launches that needed it have been made."""

    def for_objects(self) -> Device:
        """What runs programs on Python objects in this device's memory."""
        raise DeviceError(f"Python objects can only be on the CPU, not on {self.name}")

    @abstractmethod
    def plan_map(self, program: Map, walk: Walk) -> Plan: ...

    @abstractmethod
    def plan_fold(self, program: Fold, walk: Walk) -> Plan: ...

    @abstractmethod
    def plan_contract(self, program: Contract, walk: Walk) -> Plan: ...

    def plan_with_epilogue(self, program: WithEpilogue, walk: Walk) -> Plan:
        """The contraction, and then the map."""
        last = len(walk.offsets) - 1
        of_map = [last, *range(2, last)]
        first = self.plan_contract(program.contract, program.walk_of_contract(walk))
        second = self.plan_map(program.epilogue, walk.of_arrays(of_map)._replace(reduced=[]))
        return in_turn([(first, places(0, 1, last)), (second, places(*of_map))])

    def plan_packing(self, program: Contract, walk: Walk, shared: int) -> Packing | None:
        """The contraction with one of its inputs packed beforehand, if that is quicker."""
        return None

    @abstractmethod
    def plan_scan(self, program: Scan, walk: Walk) -> Plan: ...

    @abstractmethod
    def plan_gather(self, program: Gather, walk: Walk, source: Loop) -> Plan:
        """`source` runs along the first axis of the source, and of no other array."""

    @abstractmethod
    def plan_segments(self, program: SegmentedFold, walk: Walk, terms: Loop, output: Loop) -> Plan:
        """`terms` runs along the first axis of three inputs, and `output` along the outputs'."""

    @abstractmethod
    def plan_ragged(self, program: RaggedFold, walk: Walk, axes: Sequence[FirstAxis]) -> Plan: ...

    def plan_relaxation(self, program: Relaxation, walk: Walk, axes: Sequence[FirstAxis]) -> Plan:
        raise DeviceError(f"{self.name} does not work from queues")

    def in_chunks(
        self, monoid: Monoid, walk: Walk, chunks: int, plan: Callable[[Walk, int], Plan]
    ) -> Plan:
        """A reduction in two passes: a sum for each chunk, then the sum of those.

        `plan(walk, stride)` plans the first pass, with the chunks' sums `stride` bytes apart.
        """
        if chunks == 1:
            return plan(walk, 0)
        first_loops: list[Loop] = []
        second_loops: list[Loop] = []
        stride = monoid.combine.outputs[0].nbytes
        for size, (*inputs, output) in reversed(walk.kept):
            first_loops.insert(0, Loop(size, (*inputs, stride)))
            second_loops.insert(0, Loop(size, (stride, output)))
            stride *= size
        first = plan(Walk((*walk.offsets[:-1], 0), first_loops, walk.reduced), stride)
        second = self.plan_fold(
            Fold.of(monoid),
            Walk((0, walk.offsets[-1]), merged(second_loops, 2), [Loop(chunks, (stride, 0))]),
        )
        temporaries, last = Temporaries(), len(walk.offsets) - 1
        sums = temporaries.add(chunks * stride)
        parts = [(first, (*places(*range(last)), sums)), (second, (sums, Place(last)))]
        return in_turn(parts, temporaries)

    def __repr__(self) -> str:
        return self.name


def walk_of(program: Program, nest: Nest, forms: Sequence[Form]) -> Walk:
    """The nest laid over arrays of these forms, which it is checked to stay inside."""
    for slot, form in zip(program.inputs + program.outputs, forms, strict=True):
        if form.dtype != slot.type.dtype or form.scalars != slot.scalars:
            raise ShapeError(f"a kernel expects {slot.width} adjacent {slot.type} in each element")
    if isinstance(program, Map | Indexed):
        kept = set(range(len(nest.sizes)))
    else:
        kept = {loop for index in nest.accesses[-1] for loop, _ in index.steps}
        kept -= {len(nest.sizes) - 1} if isinstance(program, Scan) else set()
    shapes, strides = [form.shape for form in forms], [form.strides for form in forms]
    return resolve(nest, shapes, strides, len(program.inputs), kept)


def _first_axis(forms: Sequence[Form], moving: Sequence[int]) -> Loop:
    sizes = {forms[n].shape[0] for n in moving}
    if len(sizes) > 1:
        raise ShapeError(f"a kernel expects first axes of one size, got {sorted(sizes)}")
    strides = (form.strides[0] if n in moving else 0 for n, form in enumerate(forms))
    return Loop(sizes.pop(), tuple(strides))


def _first_axes(forms: Sequence[Form]) -> list[FirstAxis]:
    return [FirstAxis(*(form.shape[:1] + form.strides[:1] or (1, 0))) for form in forms]


def ranks_of(program: RaggedFold, axes: Sequence[FirstAxis]) -> int:
    """How many ranks are inside all the arrays."""
    return min((axes[n].size for n in program.ranked), default=sys.maxsize)


@lru_cache(maxsize=1 << 14)
def plan(device: Device, program: Program, nest: Nest, *forms: Form) -> Plan:
    """The plan for arrays of these forms, and no others. It is checked once and remembered."""
    walk = walk_of(program, nest, forms)
    counted = tuple(n for n, form in enumerate(forms) if form.role is Role.COUNTER)
    if counted and not isinstance(program, Map):
        raise ShapeError("only a map can read a counter")
    halves = [slot.type for slot in program.outputs if slot.type.is_half]
    if halves and isinstance(program, Fold | Contract | Scan | RaggedFold):
        raise AlgebraError(f"this operation would sum in {halves[0]}; convert to float32 first")
    if any(slot.type.objects for slot in program.inputs + program.outputs):
        device = device.for_objects()
    if not points(walk.kept):
        return Plan()
    match program:
        case Map():
            return device.plan_map(program._replace(counted=counted), walk)
        case WithEpilogue():
            return device.plan_with_epilogue(program, walk)
        case Scan():
            return device.plan_scan(program, walk)
        case Gather():
            return device.plan_gather(program, walk, _first_axis(forms, [0]))
        case SegmentedFold():
            outputs = range(len(program.inputs), len(forms))
            terms, output = _first_axis(forms, [0, 1, 2]), _first_axis(forms, outputs)
            return device.plan_segments(program, walk, terms, output)
        case RaggedFold():
            return device.plan_ragged(program, walk, _first_axes(forms))
        case Relaxation():
            return device.plan_relaxation(program, walk, _first_axes(forms))
        case _ if not points(walk.reduced):
            kept = [Loop(size, strides[-1:]) for size, strides in walk.kept]
            fill = device.plan_map(Map(program.monoid.start), Walk(walk.offsets[-1:], kept, []))
            return in_turn([(fill, places(len(forms) - 1))])
        case Fold():
            return device.plan_fold(program, walk)
        case _:
            return device.plan_contract(program, walk)
