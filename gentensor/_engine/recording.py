"""What listens at the door: `gentensor._compile` while it records, or a batch of rows."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TypeAlias, TypeVar, cast

from gentensor._core.tensor import Tensor
from gentensor._engine import memory
from gentensor._engine.calls import Call
from gentensor.algebras.protocol.nesting import Layout
from gentensor.kernels.errors import TraceError
from gentensor.kernels.runtime.arrays import HostArray
from gentensor.kernels.runtime.device import Device

F = TypeVar("F", bound=Callable[..., object])

Work: TypeAlias = Callable[..., Sequence[Tensor]]
"""A function of tensors that gives new tensors."""


class AlongLastAxes(functools.partial[Sequence[Tensor]]):
    """Work that treats any further first axes of its tensors as a batch, and broadcasts those."""


class RowsReadError(TraceError):
    """Python asked for the values of a tensor that has other values in each row of a batch."""

    def __str__(self) -> str:
        return (
            "this tensor stands for the cotangents of all the rows of a Jacobian, and has no "
            "values of its own; a custom backward must not keep it, and can read it only while "
            "gt.jacobian or gt.hessian runs"
        )


class StandIn:
    """Takes the place of a float while a function is recorded."""

    __slots__ = ()

    def as_operand(self, make: Callable[[float], Tensor]) -> Tensor:
        """`make(value)`, in a way that lets the value change from one replay to the next."""
        raise NotImplementedError


class Recorder:
    """This base class hears everything, and keeps nothing."""

    def takes_over(self, call: Call) -> bool:
        """Whether it has done the work of a call, which then does not run."""
        return False

    def launch(self, call: Call) -> None:
        """A call is about to run."""

    def replay(self) -> None:
        """Kernels are about to run on bare addresses."""

    def read(self, t: Tensor) -> None:
        """Python is about to see a tensor's values."""

    def backward(self, t: Tensor) -> None:
        """A backward pass is about to begin at a tensor."""

    def step(
        self, work: Work, inputs: Sequence[Tensor], written: Sequence[Tensor], is_pure: bool
    ) -> Sequence[Tensor]:
        return work(*inputs, *written)

    def operation(
        self, function: Callable[..., object], args: Sequence[object], kwargs: Mapping[str, object]
    ) -> object:
        return function(*args, **kwargs)

    def late(self, values: Callable[[], HostArray], layout: Layout) -> Tensor:
        return memory.on_host(values(), layout)


class _Current(threading.local):
    recorder: Recorder | None = None


current = _Current()


@contextmanager
def heard_by(recorder: Recorder | None) -> Iterator[None]:
    outer, current.recorder = current.recorder, recorder
    try:
        yield
    finally:
        current.recorder = outer


@contextmanager
def for_all_calls(device: Device) -> Iterator[None]:
    """What is computed within it may be kept: it is a constant, to recordings and streams."""
    device.refuse_capture("what is worked out only once must be known before; run the code first")
    with heard_by(None):
        yield
    device.synchronize()


def as_step(
    work: Work, inputs: Sequence[Tensor], written: Sequence[Tensor] = (), is_pure: bool = True
) -> Sequence[Tensor]:
    """`work(*inputs, *written)`, off the tape, which a recording runs again as plain Python.

    It may read values and raise errors. It must hold no tensor itself, and the shapes and algebras
    of its results must not depend on values. If it `is_pure`, it depends on its inputs alone.
    """
    recorder = current.recorder
    if recorder is None:
        return work(*inputs, *written)
    return recorder.step(work, inputs, written, is_pure)


def reads_values(function: F) -> F:
    """Mark an operation that must read its operands, and so stays one step of a recording."""

    @functools.wraps(function)
    def operation(*args: object, **kwargs: object) -> object:
        recorder = current.recorder
        if recorder is None:
            return function(*args, **kwargs)
        return recorder.operation(function, args, kwargs)

    return cast(F, operation)


def refuse_frozen_values(device: Device) -> None:
    """For launches that take what `late` gives."""
    device.refuse_capture(
        "every replay would have the same random numbers, or the same rates of an optimiser; keep "
        "gentensor's optimisers outside the graph, and dropout and other draws too, unless a "
        "wrapped module makes them outside any compiled function"
    )


def late(values: Callable[[], HostArray], layout: Layout, device: Device) -> Tensor:
    """One element on the host for a kernel on `device`. A recording asks for it at each replay."""
    refuse_frozen_values(device)
    recorder = current.recorder
    return memory.on_host(values(), layout) if recorder is None else recorder.late(values, layout)


def about_to_read(t: Tensor) -> None:
    if t._version.is_example:
        raise RowsReadError
    if current.recorder is not None:
        current.recorder.read(t)
