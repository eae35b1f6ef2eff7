"""A recording as data: a flat list of steps on buffers, with no tensor in it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from gentensor._core.tensor import Tensor
from gentensor._engine.recording import Work
from gentensor.algebras.protocol.nesting import Layout
from gentensor.kernels.programs.loops import Nest
from gentensor.kernels.programs.primitives import Program
from gentensor.kernels.runtime.arrays import Array, Form, HostArray
from gentensor.kernels.runtime.device import Device


@dataclass(eq=False, slots=True)
class Buffer:
    """Some memory. It has a new address at each replay, unless it is a `constant`."""

    device: Device
    form: Form
    constant: Array | None = None


class Operand(NamedTuple):
    """The elements that begin `offset` bytes into a buffer."""

    buffer: Buffer
    offset: int
    form: Form
    layout: Layout


class Launch(NamedTuple):
    program: Program
    nest: Nest
    inputs: tuple[Operand, ...]
    outputs: tuple[Operand, ...]


class Late(NamedTuple):
    """Puts values that Python gives, such as a learning rate, into a buffer on the host."""

    values: Callable[[], HostArray]
    outputs: tuple[Operand]
    inputs: tuple[()] = ()


class Bound(NamedTuple):
    """Puts the value with some number, of those that follow from a call's floats, into a buffer."""

    number: int
    make: Callable[[float], Tensor]
    outputs: tuple[Operand]
    inputs: tuple[()] = ()


class Opaque(NamedTuple):
    """Plain Python, which no pass moves anything across, since it may raise.

    `work` takes the `given` and the `written` operands, and what it returns is copied to `results`.
    If it raises, tensors get the gradients of that `moment`, which need the `spared` operands.
    """

    work: Work
    given: tuple[Operand, ...]
    written: tuple[Operand, ...]
    results: tuple[Operand, ...]
    spared: tuple[Operand, ...] = ()
    moment: int = 0

    @property
    def inputs(self) -> tuple[Operand, ...]:
        return self.given + self.spared

    @property
    def outputs(self) -> tuple[Operand, ...]:
        return self.written + self.results


Step: TypeAlias = Launch | Late | Bound | Opaque


def buffers_of(operands: tuple[Operand, ...]) -> set[Buffer]:
    return {operand.buffer for operand in operands}


def renamed(operands: tuple[Operand, ...], names: Mapping[Buffer, Buffer]) -> tuple[Operand, ...]:
    return tuple([x._replace(buffer=names[x.buffer]) if x.buffer in names else x for x in operands])
