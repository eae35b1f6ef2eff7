"""Making tensors from users' data."""

from __future__ import annotations

from collections.abc import Iterable, Sequence, Sized
from fractions import Fraction
from numbers import Rational
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gentensor._core import tape
from gentensor._core.profiling import timed
from gentensor._core.tensor import AlgebraOf, Element, GenTensor, Tensor
from gentensor._core.versions import shared_version
from gentensor._ops import (
    assignment,
    containers,
    conversion,
    joining,
    mapping,
    objects,
    operands,
    views,
)
from gentensor.algebras import Real
from gentensor.algebras.numpy_types import algebra_of, as_element, foreign_elements, held_as
from gentensor.algebras.protocol.algebra import Algebra
from gentensor.algebras.protocol.families import describe, identity_element
from gentensor.algebras.protocol.nesting import Layout, layout_for, layout_of, parse
from gentensor.algebras.protocol.vector_space import plain_vector
from gentensor.kernels.device import Array, Device
from gentensor.kernels.devices import find_device
from gentensor.kernels.errors import AlgebraError, ShapeError
from gentensor.kernels.loops import check_rank
from gentensor.kernels.objects import object_array
from gentensor.kernels.scalars import BOOL, FLOAT64, exact, floating, is_mpf, plain, type_of

Order: TypeAlias = str | Sequence[str] | None

_DLPACK_CUDA = 2


def needs_exactness(data: Any) -> bool:
    """Whether data holds numbers that are none of NumPy's, such as Fractions."""
    data = containers.opened_throughout(data, exactly=False)
    data = data.tolist() if isinstance(data, np.ndarray) and data.dtype == object else data
    usual = (int, float, complex, GenTensor, Algebra)
    return any(
        not (issubclass(kind, usual) or hasattr(kind, "__array__"))
        for kind in containers.kinds_in(data)
    )


def exactly(data: Any, like: Layout) -> Tensor:
    """Reals as the scalars of a layout, or as its elements if it decides how they round."""
    values = np.array(containers.opened_throughout(data, exactly=True), object)
    own = like.scalar.objects
    numbers = [objects.readable(x, own) if own else _as_value(x) for x in values.flat]
    layout = like if like.validates else like.real
    if not like.validates and any(isinstance(x, Fraction) and x % 1 for x in numbers):
        layout = layout.over(floating(layout.scalar))
    return of_elements(numbers, values.shape, layout)


def _boxed(data: Any) -> Any:
    """Nested lists with each element in an array, so that NumPy takes none for a sequence."""
    if isinstance(data, list | tuple):
        return [_boxed(item) for item in data]
    return object_array([data]).reshape(()) if isinstance(data, Algebra) else data


def _as_array(data: Any, exactly: bool) -> np.ndarray[Any, Any]:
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


def of_elements(values: Sequence[Any], shape: tuple[int, ...], layout: Layout) -> Tensor:
    """A tensor in host memory, from its elements in order."""
    scalars = (scalar for value in values for scalar in layout.encode(value))
    stored = np.fromiter(scalars, layout.scalar.dtype)
    stored = stored.reshape(*shape, layout.width * layout.scalar.limbs)
    return GenTensor(stored, layout, find_device(None))


def _as_value(item: Any) -> Any:
    """An item of an array of objects as a number or an element that gentensor knows."""
    if type(item) in (int, float):
        return item
    item = item[()] if isinstance(item, np.ndarray) else item
    if isinstance(item, Rational) and type_of(item) is None:  # As SymPy's are
        top, bottom = int(item.numerator), int(item.denominator)
        return top if bottom == 1 else Fraction(top, bottom)
    return exact(item) if isinstance(item, str) or is_mpf(item) else as_element(item)


def _from_values(array: np.ndarray[Any, Any], wanted: Layout, bare: bool, order: Order) -> Tensor:
    """A tensor of elements, or a real one of Fractions, decimal strings and other numbers."""
    if not (wanted.scalar.wide or wanted.validates) and any(isinstance(x, str) for x in array.flat):
        raise AlgebraError(f"{wanted} does not read strings; convert the text to numbers")
    values = list(map(_as_value, array.flat))
    kind, shape, families = operands.uniform_kind(values), array.shape, wanted.families
    if wanted.validates and not kind.families and values:
        # Rounding the numbers first would lose what the constructor needs to see.
        shape = views.element_shape(shape, wanted)
        rows = object_array(values).reshape(-1, wanted.width)[:, _arrangement(order, wanted)]
        values, own = [wanted.build(row, lambda cls: cls) for row in rows], families
    else:
        own = (
            families
            if kind.families and families[: len(kind.families)] == kind.families
            else kind.families
        )
    default = floating(kind.scalar) if kind.weak and (own or families) else kind.scalar
    return of_elements(values, shape, layout_for(own, default if bare else wanted.scalar))


def _holds_more_than_floats(layout: Layout) -> bool:
    scalar = layout.scalar
    return scalar is not BOOL and bool(layout.validates or scalar.wide or scalar.is_integer)


def _gathered(data: Any, algebra: Any) -> Any:
    """The data out of its containers, with a list of tensors stacked."""
    if containers.is_plain(type(data)):
        return data
    wanted, kinds = layout_of(Real if algebra is None else algebra), containers.kinds_in(data)
    # An object may itself be a container.
    if not (wanted.scalar.objects or all(map(containers.is_plain, kinds))):
        data = containers.opened_throughout(data, _holds_more_than_floats(wanted))
        kinds = containers.kinds_in(data)
    if isinstance(data, list | tuple) and any(issubclass(kind, GenTensor) for kind in kinds):
        return joining.stack(asarray(x) if isinstance(x, list | tuple) else x for x in data)
    return data


def _from_host(data: Any, algebra: Any, order: Order) -> Tensor:
    """The data in whatever algebra it has by itself, sharing its memory if possible."""
    wanted = layout_of(Real if algebra is None else algebra)
    bare = algebra is None or parse(algebra)[1] is None
    if wanted.scalar.objects:
        return objects.from_data(data, wanted)
    array = _as_array(data, _holds_more_than_floats(wanted))
    if array.dtype == object:
        return _from_values(array, wanted, bare, order)
    dtype = held_as(array.dtype)
    if dtype.kind in "iu" and wanted.families and bare and not hasattr(data, "dtype"):
        dtype = FLOAT64.dtype
    check_rank(array.shape)
    return _adopted(np.require(array, dtype, ["ALIGNED", "ENSUREARRAY"]), find_device(None))


def _adopted(array: Array, device: Device) -> Tensor:
    array = array[..., None]
    if native := algebra_of(array.dtype):
        return GenTensor(array.view(native[1]), layout_of(native[0], plain(native[1])), device)
    return GenTensor(array, layout_for((), plain(array.dtype)), device)


def owning(array: NDArray[Any], device: str | Device | None) -> Tensor:
    """A tensor that takes over a host array, which nothing else may refer to."""
    return conversion.to(_from_host(array, None, None), find_device(device))


def _from_gpu(data: Any) -> Tensor | None:
    """Another library's array, if it lies on a GPU."""
    if isinstance(data, GenTensor) or not hasattr(data, "__dlpack_device__"):
        return None
    kind, number = data.__dlpack_device__()
    if kind != _DLPACK_CUDA:
        return None
    device = find_device(f"cuda:{number}")
    with device.current():
        array = device.xp.from_dlpack(data)
        return _adopted(array.astype(np.float32) if array.dtype == np.float16 else array, device)


def _arrangement(order: Order, layout: Layout) -> list[int]:
    """Where in the data each component is."""
    places = range(layout.width) if order is None else conversion.positions(order, layout)
    return sorted(range(layout.width), key=places.__getitem__)


def _from_reals(t: Tensor, layout: Layout, order: Order) -> Tensor:
    """The elements of `layout` whose components are on the last axis of `t`."""
    if t.shape == (0,) and layout.width > 1:
        t = views.reshape(t, (0, layout.width))
    views.element_shape(t.shape, layout)
    if order is not None and layout.width > 1:
        given, t = t, t.copy()
        for component, place in enumerate(_arrangement(order, layout)):
            t[..., component] = given[..., place]
    if layout.validates or layout.over(t._layout.scalar).scalar is not t._layout.scalar:
        vectors = views.from_components(
            t, layout_for((plain_vector(layout.width),), t._layout.scalar)
        )
        return mapping.apply(conversion.reader(layout), (vectors,))  # type: ignore[no-any-return]
    t = views.from_components(t, layout.over(t._layout.scalar)) if layout.families else t
    return conversion.convert(t, layout)


def _as_algebra(t: Tensor, algebra: Any, order: Order) -> Tensor:
    (families, scalar), own = parse(algebra), t._layout
    if not own.families:
        default = floating(own.scalar) if layout_of(algebra).is_vector_space else own.scalar
        return _from_reals(t, layout_for(families, scalar or default), order)
    if order is not None and not own.validates:
        raise AlgebraError(f"order= is for an axis of components, but the data is {own} already")
    if (
        not families
        or own.families[: len(families)] != families
        or (scalar and own.families != families)
    ):
        raise AlgebraError(
            f"the data is {own}, not {describe(families)}; use astype to convert it, or its "
            ".components to read them anew"
        )
    return conversion.convert(t, own.over(scalar or own.scalar))


def unchecked(data: Any, layout: Layout, device: Device) -> Tensor:
    """A tensor whose components need not make valid elements, as a gradient's need not."""
    if not layout.validates or (isinstance(data, GenTensor) and data._layout.families):
        return tensor(data, layout.algebra, device=device)
    return views.from_components(tensor(data, layout.real.algebra, device=device), layout)


def asarray(
    data: Any,
    algebra: AlgebraOf[Element] = None,
    *,
    order: Order = None,
    device: str | Device | None = None,
    requires_grad: bool = False,
) -> GenTensor[Element]:
    """`gt.tensor`, but sharing the data's memory where it can, and a tensor's gradients too."""
    data = _gathered(data, algebra)
    if hasattr(data, "resolve_conj"):  # PyTorch may hold a conjugate or a negative as a mere flag.
        data = data.resolve_conj().resolve_neg()
    if (elements := foreign_elements(data)) is not None:
        data = asarray(*elements)
    t = data if (on_gpu := _from_gpu(data)) is None else on_gpu
    target = t._device if device is None and isinstance(t, GenTensor) else find_device(device)
    if not isinstance(t, GenTensor):
        t = _from_host(data, algebra, order)
        t._version = shared_version(t._array, t._version)
    if not isinstance(data, GenTensor | list | tuple | int | float | complex | Algebra):
        t._version.expose(t._array, t._device)
    if algebra is not None and not isinstance(data, GenTensor):
        containers.check_no_nan(t, layout_of(algebra))
    if algebra is not None or order is not None:
        t = _as_algebra(t, t.algebra if algebra is None else algebra, order)
    t = conversion.to(t, target)
    if requires_grad and not t.requires_grad:
        t = t.detach()
        t.requires_grad = True
    if not isinstance(data, GenTensor):
        t._view = None
    return t


def from_dlpack(
    x: Any, /, algebra: AlgebraOf[Element] = None, *, order: Order = None
) -> GenTensor[Element]:
    """`gt.asarray` of any array that speaks DLPack, on the CPU or a GPU where it lies."""
    if not hasattr(x, "__dlpack__"):
        raise TypeError(f"a {type(x).__name__} has no __dlpack__; use gt.asarray")
    needs_numpy = x.__dlpack_device__()[0] != _DLPACK_CUDA and not hasattr(x, "__array__")
    return asarray(np.from_dlpack(x) if needs_numpy else x, algebra, order=order)


@timed
def tensor(
    data: Any,
    algebra: AlgebraOf[Element] = None,
    *,
    order: Order = None,
    device: str | Device | None = None,
    requires_grad: bool = False,
) -> GenTensor[Element]:
    """A new tensor that holds a copy of `data`, off the tape. `gt.asarray` keeps gradients.

    `data` is nested elements, or real numbers whose last axis holds the components, in `order`
    if that is given ("xyzw", or a tuple of names). An algebra of one component has no such axis.
    A bare algebra takes its scalar from the data. Double-word algebras also take Fractions and
    decimal strings, exactly.
    """
    with tape.no_grad():
        result = asarray(data, algebra, order=order, device=device).forward()
    result.requires_grad = requires_grad
    return result


@timed
def full(
    shape: int | Iterable[int],
    value: Any,
    algebra: AlgebraOf[Element] = None,
    *,
    device: str | Device | None = None,
    requires_grad: bool = False,
) -> GenTensor[Element]:
    """A tensor in which every element is `value`, an element or a real that embeds in `algebra`."""
    shape, target = operands.as_shape(shape), find_device(device)
    if min(shape, default=0) < 0:
        raise ShapeError(f"sizes cannot be negative, got {shape}")
    layout = asarray(value)._layout if algebra is None else layout_of(algebra)
    result: Tensor = GenTensor(target.empty(shape, layout.slot), layout, target)
    assignment.assign(result, value)
    result.requires_grad = requires_grad or result.requires_grad
    return result


def zeros(
    shape: int | Iterable[int],
    algebra: AlgebraOf[Element] = np.float64,  # type: ignore[assignment]
    *,
    device: str | Device | None = None,
    requires_grad: bool = False,
) -> GenTensor[Element]:
    """A tensor of the algebra's `zero`. A bare algebra is over float64."""
    zero = identity_element(parse(algebra)[0], "zero")
    return full(shape, zero, algebra, device=device, requires_grad=requires_grad)


def ones(
    shape: int | Iterable[int],
    algebra: AlgebraOf[Element] = np.float64,  # type: ignore[assignment]
    *,
    device: str | Device | None = None,
    requires_grad: bool = False,
) -> GenTensor[Element]:
    """A tensor of the algebra's `one`. A bare algebra is over float64."""
    one = identity_element(parse(algebra)[0], "one")
    return full(shape, one, algebra, device=device, requires_grad=requires_grad)
