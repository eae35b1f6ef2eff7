"""Making tensors from users' data."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from gentensor._core import tape
from gentensor._core.tensor import GenTensor, Tensor
from gentensor._ops import assignment, conversion, operands, views
from gentensor.algebras.numpy_types import algebra_of, as_element
from gentensor.algebras.protocol.algebra import Families, describe, identity_element
from gentensor.algebras.protocol.nesting import layout_for, layout_of, parse
from gentensor.kernels.device import Device
from gentensor.kernels.devices import find_device
from gentensor.kernels.errors import AlgebraError, ShapeError
from gentensor.kernels.scalars import FLOAT64, ScalarType, exact, floating, plain


def _unwrapped(data: Any) -> Any:
    """Nested lists, with any tensors in them replaced by their elements."""
    if isinstance(data, list | tuple) and data and isinstance(data[0], list | tuple | GenTensor):
        return [_unwrapped(item) for item in data]
    return data.tolist() if isinstance(data, GenTensor) else data


def _as_array(data: Any, scalar: ScalarType | None) -> np.ndarray[Any, Any]:
    if np.ma.is_masked(data):
        raise ValueError("a tensor has no mask; fill the masked entries first, with data.filled(x)")
    data = _unwrapped(data)
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ShapeError(f"the data's rows must all have one length: {error}") from None
    # NumPy would take Python's numbers through a float, where these types can hold them exactly.
    exactly = scalar is not None and (scalar.wide or scalar.is_integer)
    if array.dtype.kind == "U" or (exactly and not hasattr(data, "dtype")):
        return np.array(data, object)
    return array


def _from_objects(
    array: np.ndarray[Any, Any], families: Families, scalar: ScalarType | None
) -> Tensor:
    """A tensor of elements, or a real one of Fractions, decimal strings and other numbers."""
    if not (scalar and scalar.wide) and any(isinstance(item, str) for item in array.flat):
        raise AlgebraError("only a double-word algebra reads strings; convert the text to numbers")
    values = [exact(item) if isinstance(item, str) else as_element(item) for item in array.flat]
    kind = operands.uniform_kind(values)
    own = (
        families
        if kind.families and families[: len(kind.families)] == kind.families
        else kind.families
    )
    default = floating(kind.scalar) if kind.weak and (own or families) else kind.scalar
    layout = layout_for(own, scalar or default)
    stored = np.array([layout.encode(value) for value in values], layout.scalar.dtype)
    shape = (*array.shape, layout.width * layout.scalar.limbs)
    return GenTensor(stored.reshape(shape), layout, find_device(None))


def _from_host(data: Any, families: Families, scalar: ScalarType | None) -> Tensor:
    """The data in whatever algebra it has by itself, sharing its memory if possible."""
    array = _as_array(data, scalar)
    if array.dtype == object:
        return _from_objects(array, families, scalar)
    dtype = (
        np.dtype(np.float32) if array.dtype.type is np.float16 else array.dtype.newbyteorder("=")
    )
    if dtype.kind in "iu" and families and scalar is None and not hasattr(data, "dtype"):
        dtype = FLOAT64.dtype
    array = np.require(array, dtype, ["ALIGNED", "ENSUREARRAY"])[..., None]
    if native := algebra_of(dtype):
        layout = layout_of(native[0], plain(native[1]))
        return GenTensor(array.view(native[1]), layout, find_device(None))
    return GenTensor(array, layout_for((), plain(dtype)), find_device(None))


def _as_algebra(t: Tensor, algebra: Any, order: str | Sequence[str] | None) -> Tensor:
    families, scalar = parse(algebra)
    own = t._layout
    if own.families:
        if order is not None:
            raise AlgebraError(
                f"order= is for an axis of components, but the data is {own} already"
            )
        if (
            not families
            or (own.families[: len(families)] != families)
            or (scalar and own.families != families)
        ):
            raise AlgebraError(
                f"the data is {own}, not {describe(families)}; use astype to convert it, or its "
                ".components to read them anew"
            )
        return conversion.convert(t, own.over(scalar or own.scalar))
    layout = layout_for(families, own.scalar)
    if t.shape == (0,) and layout.width > 1:
        t = views.reshape(t, (0, layout.width))
    t = views.from_components(t, layout) if families else t
    if order is not None:
        arranged, given = t.copy(), t.components
        for place, component in enumerate(conversion.positions(order, layout)):
            if layout.width > 1:
                arranged.components[..., component] = given[..., place]
        t = arranged
    default = floating(own.scalar) if layout.is_vector_space else own.scalar
    return conversion.convert(t, layout.over(scalar or default))


def asarray(
    data: Any,
    algebra: Any = None,
    *,
    order: str | Sequence[str] | None = None,
    device: str | Device | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """`gt.tensor`, but sharing the data's memory where it can, and a tensor's gradients too."""
    target = data._device if device is None and isinstance(data, GenTensor) else find_device(device)
    t = data
    if not isinstance(data, GenTensor):
        t = _from_host(data, *(((), None) if algebra is None else parse(algebra)))
        t._version = tape.shared_version(t._array, t._version)
    if algebra is not None or order is not None:
        t = _as_algebra(t, t.algebra if algebra is None else algebra, order)
    t = conversion.to(t, target)
    if requires_grad and not t.requires_grad:
        t = t.detach()
        t.requires_grad = True
    if not isinstance(data, GenTensor):
        t._view = None
    return t


def tensor(
    data: Any,
    algebra: Any = None,
    *,
    order: str | Sequence[str] | None = None,
    device: str | Device | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A new tensor that holds a copy of `data`.

    `data` is nested elements, or real numbers whose last axis holds the components, in `order`
    if that is given ("xyzw", or a tuple of names). An algebra of one component has no such axis.
    A bare algebra takes its scalar from the data. Double-word algebras also take Fractions and
    decimal strings, exactly.
    """
    data = data.detach() if isinstance(data, GenTensor) else data
    result = asarray(data, algebra, order=order, device=device).copy()
    result.requires_grad = requires_grad
    return result


def full(
    shape: int | Iterable[int],
    value: Any,
    algebra: Any = None,
    *,
    device: str | Device | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A tensor in which every element is `value`, an element or a real that embeds in `algebra`."""
    shape, target = operands.as_shape(shape), find_device(device)
    if min(shape, default=0) < 0:
        raise ShapeError(f"sizes cannot be negative, got {shape}")
    layout = asarray(value)._layout if algebra is None else layout_of(algebra)
    result: Tensor = GenTensor(target.empty(shape, layout.slot), layout, target)
    assignment.assign(result, value)
    result.requires_grad = requires_grad
    return result


def zeros(
    shape: int | Iterable[int],
    algebra: Any = np.float64,
    *,
    device: str | Device | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A tensor of the algebra's `zero`. A bare algebra is over float64."""
    zero = identity_element(parse(algebra)[0], "zero")
    return full(shape, zero, algebra, device=device, requires_grad=requires_grad)


def ones(
    shape: int | Iterable[int],
    algebra: Any = np.float64,
    *,
    device: str | Device | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A tensor of the algebra's `one`. A bare algebra is over float64."""
    one = identity_element(parse(algebra)[0], "one")
    return full(shape, one, algebra, device=device, requires_grad=requires_grad)
