"""Tensors whose elements are all the same."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from gentensor._core.axes import as_shape
from gentensor._core.profiling import timed
from gentensor._core.tensor import AlgebraOf, Element, GenTensor
from gentensor._data import assignment
from gentensor._data.creation import asarray
from gentensor._engine import memory
from gentensor.algebras.protocol.families import identity_element
from gentensor.algebras.protocol.nesting import layout_of, parse
from gentensor.kernels.devices import find_device
from gentensor.kernels.errors import ShapeError
from gentensor.kernels.runtime.device import Device


@timed
def full(
    shape: int | Iterable[int],
    value: object,
    algebra: AlgebraOf[Element] = None,
    *,
    device: str | Device | None = None,
    requires_grad: bool = False,
) -> GenTensor[Element]:
    """A tensor in which every element is `value`.

    Args:
        shape: The size of each axis, or one size. It counts elements, not components.
        value: An element, or a real number that embeds in the algebra.
        algebra: An algebra or a scalar. The default is that of `value`.
        device: "cpu", which is the default, "cuda", "cuda:1" or "emulator".
        requires_grad: Whether the result is a leaf whose `grad` is filled by `backward`.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> gt.full(2, 3.0, Complex)
    GenTensor([(3., 0.), (3., 0.)], Complex[float64])
    """
    shape, target = as_shape(shape), find_device(device)
    if min(shape, default=0) < 0:
        raise ShapeError(f"sizes cannot be negative, got {shape}")
    layout = asarray(value)._layout if algebra is None else layout_of(algebra)
    result = memory.empty(shape, layout, target)
    assignment.assign(result, value)
    result.requires_grad = requires_grad or result.requires_grad
    return result


@timed
def zeros(
    shape: int | Iterable[int],
    algebra: AlgebraOf[Element] = np.float64,  # type: ignore[assignment]
    *,
    device: str | Device | None = None,
    requires_grad: bool = False,
) -> GenTensor[Element]:
    """A tensor filled with the algebra's zero, which need not be the number 0.

    Args:
        shape: The size of each axis, or one size. It counts elements, not components.
        algebra: An algebra or a scalar. An algebra without a scalar is over float64.
        device: "cpu", which is the default, "cuda", "cuda:1" or "emulator".
        requires_grad: Whether the result is a leaf whose `grad` is filled by `backward`.

    >>> import gentensor as gt
    >>> from gentensor.algebras import MinPlus
    >>> gt.zeros(2, MinPlus)
    GenTensor([inf, inf], MinPlus[float64])
    """
    zero = identity_element(parse(algebra)[0], "zero")
    return full(shape, zero, algebra, device=device, requires_grad=requires_grad)


@timed
def ones(
    shape: int | Iterable[int],
    algebra: AlgebraOf[Element] = np.float64,  # type: ignore[assignment]
    *,
    device: str | Device | None = None,
    requires_grad: bool = False,
) -> GenTensor[Element]:
    """A tensor filled with the algebra's one, which is the identity of its product.

    Args:
        shape: The size of each axis, or one size. It counts elements, not components.
        algebra: An algebra or a scalar. An algebra without a scalar is over float64.
        device: "cpu", which is the default, "cuda", "cuda:1" or "emulator".
        requires_grad: Whether the result is a leaf whose `grad` is filled by `backward`.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Quaternion
    >>> gt.ones(2, Quaternion).components.tolist()
    [[1.0, 0.0, 0.0, 0.0], [1.0, 0.0, 0.0, 0.0]]
    """
    one = identity_element(parse(algebra)[0], "one")
    return full(shape, one, algebra, device=device, requires_grad=requires_grad)
