"""Reads lists, arrays and exact numbers into a tensor on the host."""

from __future__ import annotations

from collections.abc import Sequence, Sized
from fractions import Fraction
from numbers import Rational
from typing import TypeAlias

import numpy as np

from gentensor._core.tensor import AlgebraOf, GenTensor, Tensor
from gentensor._data import containers, conversion, objects, singles, views
from gentensor._data.elements import of_elements
from gentensor._engine import memory
from gentensor.algebras import Real
from gentensor.algebras.numpy_types import algebra_of, as_element, held_as
from gentensor.algebras.protocol.algebra import Algebra
from gentensor.algebras.protocol.kinship import are_alike
from gentensor.algebras.protocol.nesting import CHECKED, Layout, layout_for, layout_of, parse
from gentensor.kernels.devices import find_device
from gentensor.kernels.errors import AlgebraError, ShapeError
from gentensor.kernels.programs.loops import check_rank
from gentensor.kernels.runtime.arrays import HostArray
from gentensor.kernels.runtime.device import Device
from gentensor.kernels.scalar.objects import object_array
from gentensor.kernels.scalar.scalars import BOOL, FLOAT64, exact, floating, is_mpf, plain, type_of

Order: TypeAlias = str | Sequence[str] | None


def needs_exactness(data: object) -> bool:
    """Whether data holds numbers that are none of NumPy's, such as Fractions."""
    data = containers.opened_throughout(data, exactly=False)
    data = data.tolist() if isinstance(data, np.ndarray) and data.dtype == object else data
    usual = (int, float, complex, GenTensor, Algebra)
    return any(
        not (issubclass(kind, usual) or hasattr(kind, "__array__"))
        for kind in containers.kinds_in(data)
    )


def exactly(data: object, like: Layout) -> Tensor:
    """Reals as the scalars of a layout, or as its elements if it decides how they round."""
    values = np.array(containers.opened_throughout(data, exactly=True), object)
    own = like.scalar.objects
    numbers = [objects.readable(x, own) if own else _as_value(x) for x in values.flat]
    layout = like if like.validates else like.real
    if not like.validates and any(isinstance(x, Fraction) and x % 1 for x in numbers):
        layout = layout.over(floating(layout.scalar))
    return of_elements(numbers, values.shape, layout)


def _boxed(data: object) -> object:
    """Nested lists with each element in an array, so that NumPy takes none for a sequence."""
    if isinstance(data, list | tuple):
        return [_boxed(item) for item in data]
    return object_array([data]).reshape(()) if isinstance(data, Algebra) else data


def _as_array(data: object, exactly: bool) -> HostArray:
    """With `exactly`, Python's numbers stay objects, which NumPy would take through a float."""
    if any(
        issubclass(kind, Algebra) and issubclass(kind, Sized) for kind in containers.kinds_in(data)
    ):
        data = _boxed(data)
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ShapeError(f"the data's rows must all have one length: {error}") from None
    containers.check_numeric(array)
    if array.dtype.kind == "U" or (exactly and not hasattr(data, "dtype")):
        return np.array(data, object)
    return array


def _as_value(item: object) -> object:
    """An item of an array of objects as a number or an element that gentensor knows."""
    if type(item) in (int, float):
        return item
    item = item[()] if isinstance(item, np.ndarray) else item
    if isinstance(item, Rational) and type_of(item) is None:  # As SymPy's are
        top, bottom = int(item.numerator), int(item.denominator)
        return top if bottom == 1 else Fraction(top, bottom)
    return exact(item) if isinstance(item, str) or is_mpf(item) else as_element(item)


def arrangement(order: Order, layout: Layout) -> list[int]:
    """Where in the data each component is."""
    places = range(layout.width) if order is None else conversion.positions(order, layout)
    return sorted(range(layout.width), key=places.__getitem__)


def _from_values(array: HostArray, wanted: Layout, bare: bool, order: Order) -> Tensor:
    """A tensor of elements, or a real one of Fractions, decimal strings and other numbers."""
    if not (wanted.scalar.wide or wanted.validates) and any(isinstance(x, str) for x in array.flat):
        raise AlgebraError(f"{wanted} does not read strings; convert the text to numbers")
    values = list(map(_as_value, array.flat))
    kind, shape, families = singles.uniform_kind(values), array.shape, wanted.families
    if (wanted.validates or wanted.has_integers) and not kind.families and values:
        # Rounding the numbers first would lose what the constructor needs to see.
        shape = views.element_shape(shape, wanted)
        rows = object_array(values).reshape(-1, wanted.width)[:, arrangement(order, wanted)]
        values, own = [wanted.build(row, CHECKED) for row in rows], families
    elif kind.families and are_alike(families[: len(kind.families)], kind.families):
        own = families
    else:
        own = kind.families
    default = floating(kind.scalar) if kind.weak and (own or families) else kind.scalar
    return of_elements(values, shape, layout_for(own, default.computed if bare else wanted.scalar))


def holds_more_than_floats(layout: Layout) -> bool:
    scalar = layout.scalar
    return scalar is not BOOL and bool(
        layout.validates or layout.has_integers or scalar.wide or scalar.is_integer
    )


def from_host(data: object, algebra: AlgebraOf, order: Order) -> Tensor:
    """The data in whatever algebra it has by itself, sharing its memory if possible."""
    wanted = layout_of(Real if algebra is None else algebra)
    bare = algebra is None or parse(algebra)[1] is None
    if wanted.scalar.objects:
        return objects.from_data(data, wanted)
    array = _as_array(data, holds_more_than_floats(wanted))
    if array.dtype == object:
        return _from_values(array, wanted, bare, order)
    dtype = array.dtype if array.dtype == wanted.scalar.dtype else held_as(array.dtype)
    if dtype.kind in "iu" and wanted.families and bare and not hasattr(data, "dtype"):
        dtype = FLOAT64.dtype
    check_rank(array.shape)
    return adopted(np.require(array, dtype, ["ALIGNED", "ENSUREARRAY"]), find_device(None))


def adopted(values: HostArray, device: Device) -> Tensor:
    """An array of the device's library as a tensor of reals, or of the algebra of its dtype."""
    values = values[..., None]
    if native := algebra_of(values.dtype):
        values, layout = values.view(native[1]), layout_of(native[0], plain(native[1]))
    else:
        layout = layout_for((), plain(values.dtype))
    return memory.holding(device.from_library(values), layout, device)
