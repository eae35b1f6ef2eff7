"""Changes of scalar, algebra and device, and the ways out to NumPy and Python."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from gentensor._core import tape
from gentensor._core.profiling import timed
from gentensor._core.tensor import GenTensor, Tensor
from gentensor._core.versions import shared_version
from gentensor._ops import mapping, objects
from gentensor.algebras.numpy_types import dtype_of
from gentensor.algebras.protocol.families import components_of
from gentensor.algebras.protocol.nesting import Layout, layout_for, parse
from gentensor.kernels.device import Device
from gentensor.kernels.devices import find_device
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.objects import object_array
from gentensor.kernels.scalars import FLOAT64, floating


@lru_cache(maxsize=1024)
def converter(layout: Layout) -> Callable[[Any], Any]:
    """The element function that converts to `layout`."""

    def astype(x: Any) -> Any:
        return layout.build(layout.convert(x))

    return astype


@lru_cache(maxsize=1024)
def reader(layout: Layout) -> Callable[[Any], Any]:
    """The element function that gives a plain vector's numbers to the layout's constructors."""

    def read(vector: Any) -> Any:
        return layout.build(layout.convert(layout.build(components_of(vector), lambda cls: cls)))

    return read


def convert(t: Tensor, layout: Layout) -> Tensor:
    own, scalar = t._layout.scalar, layout.scalar
    if t._layout is layout:
        return t
    if own is not scalar and (own.objects or (own.wide and scalar.objects)):
        t = objects.converted(t, layout)
    return mapping.apply(converter(layout), (t,))  # type: ignore[no-any-return]


def with_division(t: Tensor) -> Tensor:
    """The tensor over float64 in place of machine integers, and over Fractions for Python's."""
    return convert(t, t._layout.over(floating(t._layout.scalar)))


@lru_cache(maxsize=256)
def _caster(family: type) -> Callable[[Any], Any]:
    def astype(x: Any) -> Any:
        if (result := x.cast_to(family)) is NotImplemented:
            raise AlgebraError(
                f"{type(x).__name__} has no natural place in {family.__name__}; build the elements "
                "with gt.map, or define `cast_to(self, algebra)`"
            )
        return result

    return astype


@timed
def astype(t: Tensor, algebra: Any) -> Tensor:
    (families, scalar), own = parse(algebra), t._layout
    if scalar is None and families and families == own.families[: len(families)]:
        families, scalar = own.families, own.scalar
    inner = own.families[1:]
    if not set(own.families) <= set(families):
        if own.width == 1:
            return astype(t.components, algebra)
        if not families:
            raise AlgebraError(
                f"an element of {own} is not one number; take a field of it, or gt.abs"
            )
        t = mapping.apply(_caster(families[0]), (t,))
        families = (*families, *inner) if scalar is None and len(families) == 1 else families
    is_vector = layout_for(families, FLOAT64).is_vector_space
    layout = layout_for(families, scalar or (floating(own.scalar) if is_vector else own.scalar))
    if layout.scalar.objects:  # As with integers, to ask for them is to leave the tape.
        t = t.detach()
    return t.copy() if layout is t._layout else convert(t, layout)


def accumulating(accumulate: Any, operation: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
    """`operation` carried out in the scalar `accumulate`, and rounded once, as is its gradient."""
    families, wide = parse(accumulate)
    narrow = max((floating(t._layout.scalar) for t in tensors), key=lambda type_: -type_.epsilon)
    if families or wide is None or not 0 < wide.epsilon <= narrow.epsilon:
        raise AlgebraError(
            f"accumulate= takes a float scalar at least as precise as {narrow}, such as "
            f"DoubleFloat for float32 or DoubleDouble for float64; got {accumulate!r}"
        )
    result = operation(*(convert(t, t._layout.over(wide)) for t in tensors))
    return convert(result, result._layout.over(narrow))


@timed
def copy(t: Tensor, device: Device) -> Tensor:
    """A contiguous copy on `device`."""
    source = t._device
    array = device.empty(t.shape, t._layout.slot)
    device.assign(array, t._array if device is source else device.upload(source.download(t._array)))
    result: Tensor = GenTensor(array, t._layout, device)
    if tape.wanted([t]):
        tape.record("copy", [t], [result], lambda cotangent: [to(cotangent, source)])
    return result


def to(t: Tensor, device: str | Device) -> Tensor:
    target = find_device(device)
    return t if target is t._device else copy(t, target)


def positions(order: str | Sequence[str], layout: Layout) -> list[int]:
    """The component that each name of `order` stands for."""
    if sorted(order) != sorted(layout.names) or not layout.families:
        raise AlgebraError(
            f"order= must name each component of {layout} once ({', '.join(layout.names)}), as a "
            f"string of letters or a tuple; got {order!r}"
        )
    return [layout.names.index(name) for name in order]


def to_numpy(
    t: Tensor, order: str | Sequence[str] | None = None, *, read_only: bool = False
) -> np.ndarray[Any, Any]:
    layout, read_only = t._layout, read_only or t.requires_grad
    if layout.scalar.wide:
        t = convert(t.detach(), layout.over(FLOAT64))
    array = t._device.download(t._array)
    if array is t._array and order is None:
        shared_version(array, t._version)
        array = array.view()
        if read_only:
            array.flags.writeable = False
        else:
            t._version.expose(array, t._device)
    if order is not None:
        array = array[..., positions(order, layout)]
    elif (dtype := dtype_of(layout.families, array.dtype)) is not None:
        array = array.view(dtype)
    return array[..., 0] if array.shape[-1] == 1 else array


def to_list(t: Tensor) -> Any:
    layout, array = t._layout, t._device.download(t._array)
    if not (layout.families or layout.scalar.wide):
        return array[..., 0].tolist()
    elements = [layout.decode(stored) for stored in array.reshape(-1, array.shape[-1])]
    return object_array(elements).reshape(t.shape).tolist()


def state_of(t: Tensor) -> tuple[Any, ...]:
    """What pickling and copying keep: the values, but neither the tape nor the gradient."""
    return np.array(t._device.download(t._array), order="C"), t._layout, t.device, t._is_leaf


def restore(
    array: np.ndarray[Any, Any], layout: Layout, device: str, requires_grad: bool
) -> Tensor:
    target = find_device(device)
    result: Tensor = GenTensor(target.upload(array), layout, target)
    result.requires_grad = requires_grad
    return result
