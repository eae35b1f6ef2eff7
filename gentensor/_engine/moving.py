"""Copies and fills, as calls. Nothing here is on the tape."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from gentensor._core.tensor import Tensor
from gentensor._engine import door, memory
from gentensor._engine.calls import Call, Upload
from gentensor._engine.recording import AlongLastAxes, as_step
from gentensor.algebras.protocol.nesting import Layout
from gentensor.kernels.interning import interned
from gentensor.kernels.lowering.rewriting import stored
from gentensor.kernels.programs.loops import Shape, broadcast_nest
from gentensor.kernels.programs.primitives import Map
from gentensor.kernels.programs.recipes import real_addition
from gentensor.kernels.runtime.device import Device


def copy_into(target: Tensor, source: Tensor) -> None:
    """With broadcasting. The source is on the target's device, or is one element on the host."""
    program = door.copying(target._layout, source._device is not target._device)
    shape = target.shape
    door.submit(Call(program, broadcast_nest(shape, source.shape, shape), (source,), (target,)))


def copied(t: Tensor, device: Device) -> Tensor:
    """A dense copy on any device."""
    if t._device is device:
        result = memory.empty(t.shape, t._layout, device)
        copy_into(result, t)
        return result
    return as_step(AlongLastAxes(_transferred, device), [t])[0]


def _transferred(device: Device, t: Tensor) -> Sequence[Tensor]:
    values = door.on_host(t) if t._device.is_host else door.read(t)
    if device.is_host:
        return [memory.on_host(np.ascontiguousarray(values), t._layout)]
    return door.submit(Upload(values, t._layout, device))


@lru_cache(maxsize=256)
def clearing(layout: Layout) -> Map:
    """The program that sets every scalar to 0."""
    return Map(real_addition(stored(layout.slot)).start)


def clear(t: Tensor) -> None:
    door.submit(Call(clearing(t._layout), broadcast_nest(t.shape, t.shape), (), (t,)))


def real_zeros(shape: Shape, layout: Layout, device: Device) -> Tensor:
    """Elements whose scalars are 0, as a cotangent's are. They need not be the algebra's zero."""
    result = memory.empty(shape, layout, device)
    clear(result)
    return result


@interned
def lasting_zero(device: Device) -> Tensor:
    """An int64 for maps to read. A GPU has it in memory, so one kernel takes it or any tensor."""
    if device.is_host:
        return memory.constant(0, device)
    zero = memory.holding(device.upload(np.zeros(1, np.int64)), memory.INDICES, device)
    device.synchronize()  # Any stream may be the next to read it.
    return zero
