"""Making tensors from users' data."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from gentensor._core import tape
from gentensor._core.profiling import timed
from gentensor._core.tensor import AlgebraOf, Element, GenTensor, Tensor
from gentensor._data import containers, conversion, copying, dlpack, host_data, maps, views, writing
from gentensor._data.concatenation import stacked
from gentensor._data.copying import device_of
from gentensor._data.exposure import expose, shared_version
from gentensor._data.host_data import Order
from gentensor._engine import memory
from gentensor.algebras import Real
from gentensor.algebras.numpy_types import foreign_elements
from gentensor.algebras.protocol.algebra import Algebra
from gentensor.algebras.protocol.families import describe
from gentensor.algebras.protocol.kinship import are_alike, common, refuse_namesakes
from gentensor.algebras.protocol.nesting import Layout, layout_for, layout_of, parse
from gentensor.algebras.protocol.vector_space import plain_vector
from gentensor.kernels.devices import find_device
from gentensor.kernels.errors import AlgebraError, ShapeError
from gentensor.kernels.runtime.arrays import HostArray
from gentensor.kernels.runtime.device import Device
from gentensor.kernels.scalar.scalars import (
    common_type,
    floating,
)


def _names_half(algebra: AlgebraOf) -> bool:
    """Other libraries' halves become float32 unless it does."""
    return algebra is not None and layout_of(algebra).scalar.is_half


def _gathered(data: object, algebra: AlgebraOf) -> object:
    """The data out of its containers, with a list of tensors stacked."""
    if containers.is_plain(type(data)):
        return data
    if _names_half(algebra) and (half := containers.shared_half(data)) is not None:
        return half
    wanted, kinds = layout_of(Real if algebra is None else algebra), containers.kinds_in(data)
    # An object may itself be a container.
    if not (wanted.scalar.objects or all(map(containers.is_plain, kinds))):
        data = containers.opened_throughout(data, host_data.holds_more_than_floats(wanted))
        kinds = containers.kinds_in(data)
    if isinstance(data, list | tuple) and any(issubclass(kind, GenTensor) for kind in kinds):
        return stacked(alike([asarray(x) if isinstance(x, list | tuple) else x for x in data]), 0)
    return data


def owning(array: HostArray, device: str | Device | None) -> Tensor:
    """A tensor that takes over a host array, which nothing else may refer to."""
    return copying.to(host_data.from_host(array, None, None), find_device(device))


def _from_gpu(data: Any, algebra: AlgebraOf) -> Tensor | None:
    """Another library's array, if it lies on a GPU."""
    if isinstance(data, GenTensor) or not hasattr(data, "__dlpack_device__"):
        return None
    if (name := dlpack.gpu_of(data)) is None:
        return None
    device, incoming = find_device(name), dlpack.Incoming(data)
    with device.current():
        t = host_data.adopted(incoming.as_array(device.library), device)
    if incoming.is_read_only:
        t = memory.viewing(t, t._array.read_only(), t._layout)
    t._version = shared_version(t)
    return t if _names_half(algebra) else conversion.convert(t, t._layout.computed)


def _from_reals(t: Tensor, layout: Layout, order: Order) -> Tensor:
    """The elements of `layout` whose components are on the last axis of `t`."""
    if t.shape == (0,) and layout.width > 1:
        t = views.reshape(t, (0, layout.width))
    views.element_shape(t.shape, layout)
    if order is not None and layout.width > 1:
        given, t = t, t.copy()
        for component, place in enumerate(host_data.arrangement(order, layout)):
            writing.write(views.index(t, (..., component)), views.index(given, (..., place)))
    is_read = layout.validates or layout.has_integers
    if is_read or layout.over(t._layout.scalar).scalar is not t._layout.scalar:
        vectors = views.from_components(
            t, layout_for((plain_vector(layout.width),), t._layout.scalar)
        )
        return maps.of_tensors(conversion.reader(layout), vectors)
    t = views.from_components(t, layout.over(t._layout.scalar)) if layout.families else t
    return conversion.convert(t, layout)


def _as_algebra(t: Tensor, algebra: AlgebraOf, order: Order) -> Tensor:
    (families, scalar), own = parse(algebra), t._layout
    if not own.families:
        default = floating(own.scalar) if layout_of(algebra).is_vector_space else own.scalar
        return _from_reals(t, layout_for(families, scalar or default), order)
    if order is not None and not own.validates:
        raise AlgebraError(f"order= is for an axis of components, but the data is {own} already")
    leading = own.families[: len(families)]
    if not families or not are_alike(leading, families) or (scalar and own.families != leading):
        refuse_namesakes(own.families, families)
        raise AlgebraError(
            f"the data is {own}, not {describe(families)}; use astype to convert it, or its "
            ".components to read them anew"
        )
    nesting = (*families, *own.families[len(families) :])
    return conversion.convert(t, layout_for(nesting, scalar or own.scalar))


def unchecked(data: object, layout: Layout, device: Device) -> Tensor:
    """A tensor whose components need not make valid elements, as a gradient's need not."""
    is_free = not layout.validates or layout.has_integers
    if is_free or (isinstance(data, GenTensor) and data._layout.families):
        return tensor(data, layout.algebra, device=device)
    return views.from_components(tensor(data, layout.real.algebra, device=device), layout)


def asarray(
    data: object,
    algebra: AlgebraOf[Element] = None,
    *,
    order: Order = None,
    device: str | Device | None = None,
    requires_grad: bool = False,
) -> GenTensor[Element]:
    """The data as a tensor, which shares its memory where the layout allows.

    Unlike `gt.tensor`, it lets gradients pass back to a tensor that is given as data.

    Args:
        data: Anything that `gt.tensor` takes. For an algebra of several components, the last axis
            of real data holds the components.
        algebra: An algebra or a scalar, as for `gt.tensor`. Another scalar than the data's needs a
            copy.
        order: The names of the components as they lie on the last axis, such as "xyzw".
        device: "cpu", "cuda", "cuda:1" or "emulator". The default is where the data is.
        requires_grad: Whether to make the result a leaf, if it requires no gradient already.

    >>> import numpy as np
    >>> import gentensor as gt
    >>> from gentensor.algebras import Quaternion
    >>> array = np.zeros((2, 4))
    >>> gt.asarray(array, Quaternion).w = 1
    >>> array.tolist()
    [[1.0, 0.0, 0.0, 0.0], [1.0, 0.0, 0.0, 0.0]]
    """
    data = _gathered(data, algebra)
    if hasattr(data, "resolve_conj"):  # PyTorch may hold a conjugate or a negative as a mere flag.
        data = data.resolve_conj().resolve_neg()
    if (elements := foreign_elements(data)) is not None:
        data = asarray(*elements)
    t = data if (on_gpu := _from_gpu(data, algebra)) is None else on_gpu
    target = t._device if device is None and isinstance(t, GenTensor) else find_device(device)
    if not isinstance(t, GenTensor):
        t = host_data.from_host(data, algebra, order)
        t._version = shared_version(t)
    if not isinstance(data, GenTensor | list | tuple | int | float | complex | Algebra):
        expose(t)
    if algebra is not None and not isinstance(data, GenTensor):
        containers.check_no_nan(t, layout_of(algebra))
    if algebra is not None or order is not None:
        t = _as_algebra(t, t.algebra if algebra is None else algebra, order)
    t = copying.to(t, target)
    if requires_grad and not t.requires_grad:
        t = t.detach()
        t.requires_grad = True
    if not isinstance(data, GenTensor):
        t._view = None
    return t


def _address_of(x: dlpack.Producer) -> int:
    """Where another library's array begins."""
    device = find_device(dlpack.gpu_of(x))
    with device.current():
        values = dlpack.Incoming(x).as_array(device.library)
    return device.from_library(values[..., None]).address


def from_dlpack(
    x: Any,
    /,
    algebra: AlgebraOf[Element] = None,
    *,
    order: Order = None,
    device: str | Device | None = None,
    copy: bool | None = None,
) -> GenTensor[Element]:
    """A tensor on the memory of any array that supports DLPack, on the CPU or a GPU.

    Args:
        x: The array. For an algebra of several components, its last axis holds those.
        algebra: How to read it, as for `gt.tensor`.
        order: The order of its components, as for `gt.tensor`.
        device: Where the result goes. By default it is where `x` lies.
        copy: With True the result has memory of its own, and with False it has that of `x`. By
            default memory is shared where it can be.

    Raises:
        BufferError: If `copy` is False, and the device, the algebra or the layout needs a copy.

    >>> import numpy as np
    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> gt.from_dlpack(np.eye(2), Complex, copy=False)
    GenTensor([(1., 0.), (0., 1.)], Complex[float64])
    """
    if not hasattr(x, "__dlpack__"):
        raise TypeError(f"a {type(x).__name__} has no __dlpack__; use gt.asarray")
    needs_numpy = dlpack.gpu_of(x) is None and not hasattr(x, "__array__")
    make = tensor if copy else asarray
    t = make(dlpack.imported(x) if needs_numpy else x, algebra, order=order, device=device)
    if copy is False and t.size:
        start = x._array.address if isinstance(x, GenTensor) else _address_of(x)
        if t._array.address != start:
            raise BufferError(f"this array cannot be {t._layout} on {t.device} without a copy")
    return t


@timed
def tensor(
    data: object,
    algebra: AlgebraOf[Element] = None,
    *,
    order: Order = None,
    device: str | Device | None = None,
    requires_grad: bool = False,
) -> GenTensor[Element]:
    """A new tensor that holds a copy of `data`. No gradient passes back to the data.

    Args:
        data: Nested lists of numbers or elements, a tensor, or another library's array. For an
            algebra of several components, the last axis of real data holds the components.
            Double-word algebras also read Fractions and decimal strings, without going through a
            float.
        algebra: An algebra such as `Quaternion[gt.float32]`, or a scalar such as `gt.float32`.
            Without a scalar, an array keeps its dtype, though a vector space reads integers as
            float64. Python's numbers give float64, or int64 if they are integers and there is no
            algebra.
        order: The names of the components as they lie on the last axis, such as "xyzw" or a tuple
            of names. The default is the order of the algebra's fields.
        device: "cpu", "cuda", "cuda:1" or "emulator". The default is where the data is.
        requires_grad: Whether the result is a leaf whose `grad` is filled by `backward`.

    Raises:
        ShapeError: If the rows differ in length, or the last axis does not hold the components. To
            embed real numbers in an algebra, use `astype`.
        AlgebraError: If the data is not numbers or elements, or is of another algebra.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Quaternion
    >>> gt.tensor([[1, 2, 3, 4], [0, 1, 0, 0]], Quaternion).shape
    (2,)
    >>> gt.tensor([0, 0, 0, 1], Quaternion, order="xyzw").item()
    Quaternion(1.0, 0.0, 0.0, 0.0)
    """
    with tape.no_grad():
        result = asarray(data, algebra, order=order, device=device).forward()
    result.requires_grad = requires_grad
    return result


def as_tensor(operand: object) -> Tensor:
    return operand if isinstance(operand, GenTensor) else asarray(operand)


def as_tensors(*operands: object) -> list[Tensor]:
    """The operands as tensors on one device. An array of reals is never read as components."""
    device = device_of(operands) if any(isinstance(x, GenTensor) for x in operands) else None
    return [x if isinstance(x, GenTensor) else beside(x, operands, device) for x in operands]


def _names_dtype(data: object, name: str) -> bool:
    return str(getattr(data, "dtype", "")).removeprefix("torch.") == name


def beside(data: object, operands: Sequence[object], device: Device | None) -> Tensor:
    """Data as a tensor. Fractions and the like stay exact beside a tensor that can hold them.

    Another library's halves stay halves beside a tensor of the same.
    """
    for layout in (x._layout for x in operands if isinstance(x, GenTensor)):
        if layout.scalar.is_half and _names_dtype(data, layout.scalar.name):
            return asarray(data, layout.real.algebra, device=device)
        holds_more = layout.scalar.objects or layout.scalar.wide or layout.validates
        if holds_more and host_data.needs_exactness(data):
            return copying.to(host_data.exactly(data, layout), device or find_device(None))
    return asarray(data, device=device)


def alike(values: Sequence[object]) -> list[Tensor]:
    """The values as tensors of the one algebra and scalar that holds them all."""
    if not values:
        raise ShapeError("there must be at least one tensor to join")
    tensors = as_tensors(*values)
    weak = [type(value) in (int, float) for value in values]
    scalars = [t._layout.scalar for t in tensors]
    scalar = common_type(
        itertools.compress(scalars, (not flag for flag in weak)), itertools.compress(scalars, weak)
    )
    layout = layout_for(common(t._layout.families for t in tensors), scalar)
    return [conversion.convert(t, layout) for t in tensors]
