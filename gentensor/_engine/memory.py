"""Tensors that take no launch to make, and what can be told of their memory without reading it."""

from __future__ import annotations

from functools import lru_cache

from gentensor._core.tensor import GenTensor, Tensor
from gentensor.algebras.protocol.nesting import Layout, layout_for
from gentensor.kernels.devices import find_device
from gentensor.kernels.programs.loops import Shape
from gentensor.kernels.runtime import arrays, host
from gentensor.kernels.runtime.arrays import Array, Form, HostArray, Key, Role, dense_form
from gentensor.kernels.runtime.device import Device
from gentensor.kernels.scalar.scalars import INT64

INDICES = layout_for((), INT64)


@lru_cache(maxsize=4096)
def form_for(shape: Shape, layout: Layout) -> Form:
    return dense_form(shape, layout.slot)


def empty(shape: Shape, layout: Layout, device: Device) -> Tensor:
    """A tensor of unset elements."""
    return GenTensor(device.empty(form_for(shape, layout)), layout, device)


def holding(array: Array, layout: Layout, device: Device) -> Tensor:
    """A tensor on memory that has its values already."""
    result: Tensor = GenTensor(array, layout, device)
    result._version.writes = 1
    return result


def on_host(values: HostArray, layout: Layout) -> Tensor:
    """A tensor on NumPy's memory, whose last axis holds the adjacent scalars of each element."""
    return holding(host.from_numpy(values), layout, find_device(None))


def counter(shape: Shape, steps: Shape, device: Device, start: int = 0) -> Tensor:
    """The int64 that is `start` plus each index times its step.

    It takes no memory, and is good only as the input of a map.
    """
    return holding(arrays.counter(shape, steps, start), INDICES, device)


def constant(number: int, device: Device) -> Tensor:
    """A counter that stands still."""
    return counter((), (), device, number)


def viewing(t: Tensor, array: Array, layout: Layout) -> Tensor:
    """A tensor on some of t's memory, off the tape."""
    result: Tensor = GenTensor(array, layout, t._device)
    result._version = t._version
    return result


def part(t: Tensor, key: Key) -> Tensor:
    """`t[key]`, off the tape."""
    return viewing(t, t._array.indexed(key), t._layout)


def made_read_only(t: Tensor, why: str) -> Tensor:
    """A tensor that nothing else refers to, after which a write to it is an error that says why."""
    own = t._array.form
    form = arrays.form(own.shape, own.strides, own.dtype, own.scalars, Role.READ_ONLY)
    t._array, t._version.why_read_only = t._array.viewed(form), why
    return t


def is_whole(t: Tensor) -> bool:
    """Whether a tensor is all of its memory, in C order."""
    array = t._array
    return array.form.nbytes == array.whole.form.nbytes and array.form.is_dense


def view_of(t: Tensor) -> object:
    """What a tensor has in common with its `detach()`, until either is given other memory."""
    return t._array


def rebind(t: Tensor, like: Tensor) -> None:
    """Give a tensor the memory, the scalar and the device of another. It keeps its version."""
    t._array, t._layout, t._device, t._view = like._array, like._layout, like._device, None
