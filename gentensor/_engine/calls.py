"""What can be submitted. A call is data, so that it can be counted, recorded and run again."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from gentensor._core.tensor import Tensor
from gentensor.algebras.protocol.nesting import Layout
from gentensor.kernels.errors import Failure
from gentensor.kernels.programs.loops import Nest
from gentensor.kernels.programs.primitives import Program
from gentensor.kernels.runtime.arrays import HostArray
from gentensor.kernels.runtime.device import Device
from gentensor.kernels.runtime.plans import Plan


class Checks(NamedTuple):
    """What a map may raise, and the operation to name if that is raised later."""

    operation: str
    failures: tuple[Failure, ...]


class Call(NamedTuple):
    """A primitive over a loop nest. It acts as if all inputs were read before anything is written.

    A map with `checks` has a last input and a last output for its flag, which the door supplies.
    """

    program: Program
    nest: Nest
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]
    checks: Checks | None = None


class Part(NamedTuple):
    """A call whose inputs and outputs are given by their numbers."""

    program: Program
    nest: Nest
    inputs: Sequence[int]
    outputs: Sequence[int]
    checks: Checks | None = None


class Parts(tuple[Part, ...]):
    """It counts by its identity, so that it is a quick key. Keep it, and its plan is kept too."""

    __hash__, __eq__ = object.__hash__, object.__eq__


class Series(NamedTuple):
    """Many small calls on the same tensors, which are planned together and launched as one.

    No call may write where it reads, except that a map may write the element that it has just read.
    No call writes to the memory of the tensors whose numbers are `steady`.
    """

    parts: Parts
    tensors: Sequence[Tensor]
    steady: tuple[int, ...] = ()


class Upload(NamedTuple):
    """Makes a tensor of the host's values, whose last axis holds each element's scalars."""

    values: HostArray
    layout: Layout
    device: Device


class Routine(NamedTuple):
    """`function(library, *arrays)`, which gives new arrays of the device's array library.

    Elements are reals, or complex numbers if they have two scalars. It `waits` if the host must see
    a value meanwhile, such as the size of a result. Any further first axes must count as a batch.
    """

    function: Callable[..., Sequence[HostArray]]
    inputs: Sequence[Tensor]
    waits: bool = False


class HostLoop(NamedTuple):
    """`function(inputs, outputs)` on NumPy's views of tensors on the CPU, for another compiler."""

    function: Callable[[list[HostArray], list[HostArray]], None]
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]


class Planned(NamedTuple):
    """A part of a recording, which is so many `launches`, on memory that is known to fit it."""

    device: Device
    plan: Plan
    addresses: Sequence[int]
    launches: int


AnyCall: TypeAlias = Call | Series | Planned | Upload | Routine | HostLoop
