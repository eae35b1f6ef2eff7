"""What a device is: memory, and a way to turn a program and a walk into a launch."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache, partial
from operator import attrgetter
from time import perf_counter
from typing import Any, TypeAlias, TypeVar

import numpy as np

from gentensor.kernels.errors import DeviceError, ShapeError
from gentensor.kernels.graph import Slot
from gentensor.kernels.loops import (
    Loop,
    Nest,
    Shape,
    Walk,
    broadcast_nest,
    check_size,
    merged,
    points,
    resolve,
)
from gentensor.kernels.lowering import stored
from gentensor.kernels.programs import Contract, Fold, Map, Monoid, Program, Scan

Array: TypeAlias = Any
"""A NumPy or CuPy array whose last axis, contiguous, holds one element's stored scalars."""

Launch: TypeAlias = Callable[[Sequence[Array]], None]

Form: TypeAlias = tuple[Shape, Shape, Any]

form_of = attrgetter("shape", "strides", "dtype")
"""All that a plan depends on, of an array."""

T = TypeVar("T")

_MOST_PARTIAL_SUMS = 1 << 22


def chunk_length(monoid: Monoid, walk: Walk, wanted: int) -> int:
    """The terms that a sum takes at a time: `wanted`, if the laws and the memory allow."""
    terms, most_chunks = points(walk.reduced), max(1, _MOST_PARTIAL_SUMS // points(walk.kept))
    return max(wanted, -(-terms // most_chunks)) if monoid.associative else terms


def in_turn(launches: Sequence[Launch]) -> Launch:
    def launch(arrays: Sequence[Array]) -> None:
        for each in launches:
            each(arrays)

    return launch


def flipped(launch: Launch) -> Launch:
    """A contraction's launch, for its inputs in the other order."""
    return lambda arrays: launch((arrays[1], arrays[0], arrays[2]))


class _Stopwatch(threading.local):
    seconds: float | None = None
    """The time that this thread has spent in kernels, while that is being measured."""


stopwatch = _Stopwatch()


class Device(ABC):
    """A place where arrays live and programs run. By default the arrays are NumPy's."""

    name: str
    xp: Any = np
    launch_bytes = 150 << 10
    """What could be copied in the time that one more small launch takes."""

    def current(self) -> AbstractContextManager[Any]:
        """A context in which `xp` makes its arrays on this device."""
        return nullcontext()

    def allocator(self, shape: Shape, slot: Slot) -> Callable[[], Array]:
        """A quick way to make arrays of unset elements."""
        if slot.type.objects:
            self.for_objects()
        check_size(shape, slot.nbytes)
        return partial(self.xp.empty, (*shape, slot.scalars), slot.type.dtype)

    def empty(self, shape: Shape, slot: Slot) -> Array:
        """An array of unset elements."""
        return _allocator(self, shape, slot)()

    def upload(self, array: np.ndarray[Any, Any]) -> Array:
        """A host array on this device. It may share memory."""
        return array

    def download(self, array: Array) -> np.ndarray[Any, Any]:
        """An array of this device on the host. It may share memory."""
        return np.asarray(array)

    def address(self, array: Array) -> int:
        """Where in this device's memory an array's first element is."""
        return int(array.ctypes.data)

    def assign(self, target: Array, source: Array | int) -> None:
        """Copy, with broadcasting, as if the source were read before any of it is written."""
        self.timed(target.__setitem__, ..., source)

    def run(self, program: Program, nest: Nest, arrays: Sequence[Array]) -> None:
        """Run a program on arrays, inputs first. Plans are checked once and then remembered."""
        launch = plan(self, program, nest, tuple(map(form_of, arrays)))
        if stopwatch.seconds is None:
            launch(arrays)
        else:
            self.timed(launch, arrays)

    def map(self, program: Map, arrays: Sequence[Array]) -> None:
        """Run a map whose inputs broadcast to the shape of its outputs."""
        shapes = [array.shape[:-1] for array in arrays]
        self.run(program, broadcast_nest(shapes[-1], *shapes), arrays)

    def timed(self, work: Callable[..., T], *arguments: Any) -> T:
        """Call a kernel, or one of the array library's, and count its time if this thread asks."""
        if stopwatch.seconds is None:
            return work(*arguments)
        before, start = stopwatch.seconds, perf_counter()
        result = work(*arguments)
        self.synchronize()
        stopwatch.seconds = before + perf_counter() - start
        return result

    def synchronize(self) -> None:  # noqa: B027
        """Wait for the work that has been launched."""

    def for_objects(self) -> Device:
        """What runs programs on Python objects in this device's memory."""
        raise DeviceError(f"Python objects can only be on the CPU, not on {self.name}")

    @abstractmethod
    def plan_map(self, program: Map, walk: Walk) -> Launch: ...

    @abstractmethod
    def plan_fold(self, program: Fold, walk: Walk) -> Launch: ...

    @abstractmethod
    def plan_contract(self, program: Contract, walk: Walk) -> Launch: ...

    @abstractmethod
    def plan_scan(self, program: Scan, walk: Walk) -> Launch: ...

    def in_chunks(
        self, monoid: Monoid, walk: Walk, chunks: int, plan: Callable[[Walk, int], Launch]
    ) -> Launch:
        """A reduction in two passes: a sum for each chunk, then the sum of those.

        `plan(walk, stride)` plans the first pass, with the chunks' sums `stride` bytes apart.
        """
        if chunks == 1:
            return plan(walk, 0)
        (slot,) = monoid.combine.outputs
        first_loops: list[Loop] = []
        second_loops: list[Loop] = []
        stride = slot.nbytes
        for size, (*inputs, output) in reversed(walk.kept):
            first_loops.insert(0, Loop(size, (*inputs, stride)))
            second_loops.insert(0, Loop(size, (stride, output)))
            stride *= size
        first = plan(Walk((*walk.offsets[:-1], 0), first_loops, walk.reduced), stride)
        second = self.plan_fold(
            Fold.of(monoid),
            Walk((0, walk.offsets[-1]), merged(second_loops, 2), [Loop(chunks, (stride, 0))]),
        )
        allocate = self.allocator((chunks, points(walk.kept)), slot)

        def launch(arrays: Sequence[Array]) -> None:
            sums = allocate()
            first((*arrays[:-1], sums))
            second((sums, arrays[-1]))

        return launch

    def __repr__(self) -> str:
        return self.name


@lru_cache(maxsize=4096)
def _allocator(device: Device, shape: Shape, slot: Slot) -> Callable[[], Array]:
    return device.allocator(shape, slot)


@lru_cache(maxsize=4096)
def plan(device: Device, program: Program, nest: Nest, forms: tuple[Form, ...]) -> Launch:
    """The launch for arrays of these forms, and no others."""
    slots = map(stored, program.inputs + program.outputs)
    for slot, (shape, strides, dtype) in zip(slots, forms, strict=True):
        packed = slot.width == 1 or 0 in shape or strides[-1] == dtype.itemsize
        if dtype != slot.type.dtype or shape[-1] != slot.width or not packed:
            raise ShapeError(f"a kernel expects {slot.width} adjacent {slot.type} in each element")
    if any(slot.type.objects for slot in program.inputs + program.outputs):
        device = device.for_objects()
    shapes, steps = [form[0] for form in forms], [form[1] for form in forms]
    walk = resolve(nest, shapes, steps, len(program.inputs), isinstance(program, Scan))
    if not points(walk.kept):
        return lambda arrays: None
    if isinstance(program, Scan):
        return device.plan_scan(program, walk)
    if isinstance(program, Map):
        return device.plan_map(program, walk)
    if not points(walk.reduced):
        kept = [Loop(size, strides[-1:]) for size, strides in walk.kept]
        fill = device.plan_map(Map(program.monoid.start), Walk(walk.offsets[-1:], kept, []))
        return lambda arrays: fill(arrays[-1:])
    if isinstance(program, Fold):
        return device.plan_fold(program, walk)
    return device.plan_contract(program, walk)
