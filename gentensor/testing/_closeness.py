"""Compares tensors within a tolerance."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gentensor._core.tensor import GenTensor, Tensor
from gentensor._data import conversion, creation
from gentensor._data.free_components import free_parts, free_places
from gentensor._engine import door
from gentensor.algebras import DoubleDouble
from gentensor.algebras.protocol.families import is_element
from gentensor.algebras.protocol.kinship import (
    are_alike,
    common,
    has_subspace,
    refuse_namesakes,
    wholes,
)
from gentensor.algebras.protocol.nesting import Layout, layout_for
from gentensor.kernels.runtime.arrays import HostArray
from gentensor.kernels.scalar.scalars import FLOAT64, encode, promote

_LOW_BITS = 0xFFF
"""Without these bits, a 64-bit integer is exactly a float64."""


def _stored(t: Tensor) -> HostArray:
    """The stored scalars on the host, as (element, component, limb), without integer fields."""
    layout = t._layout
    if not layout.has_integers:
        return door.read(t).reshape(t.size, layout.width, layout.scalar.limbs)
    stored = np.concatenate([door.read(part) for part in free_parts(t)], -2)
    return stored.reshape(t.size, len(free_places(layout)), layout.scalar.limbs)


def _integer_fields(t: Tensor) -> dict[str, HostArray]:
    """The values of each, by its name, for the elements in order."""
    layout = t._layout
    if not layout.has_integers:
        return {}
    records = np.ascontiguousarray(door.read(t)).view(np.uint8).reshape(t.size, layout.slot.nbytes)
    return {
        entry.name: records[:, at : at + entry.fixed.dtype.itemsize].view(entry.fixed.dtype)[:, 0]
        for entry, at in zip(layout.entries, layout.record.offsets, strict=True)
        if entry.fixed
    }


def _exactly(t: Tensor) -> NDArray[np.float64]:
    """As (element, component, limb), floats whose sum over the limbs is each component."""
    stored, layout = _stored(t), t._layout
    if not layout.scalar.is_integer:
        return stored.astype(np.float64)
    low = stored & _LOW_BITS if stored.itemsize == 8 else np.zeros_like(stored)
    high, rest = (stored - low).astype(np.float64), low.astype(np.float64)
    nearest = high + rest
    limbs = np.concatenate([nearest, (high - nearest) + rest], -1)
    places = free_places(layout)
    for place, infinity in layout.infinities:
        if place in places:
            n = places.index(place)
            limbs[stored[:, n, 0] == encode(infinity, layout.scalar)[0], n] = infinity, 0
    return limbs


def _errors(
    actual: Tensor, expected: Tensor, equal_nan: bool
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """For each element, its largest error and its largest finite expected component."""
    if actual._layout.scalar.objects or expected._layout.scalar.objects:
        shared = actual._layout.over(promote(actual._layout.scalar, expected._layout.scalar))
        a, e = (
            _stored(conversion.convert(t.detach().to("cpu"), shared)) for t in (actual, expected)
        )
        same = (a == e) | (equal_nan & (a != a) & (e != e))
        return np.where(same.all((1, 2)), 0, np.inf), np.zeros(len(a))
    a, e = _exactly(actual), _exactly(expected)
    count = max(a.shape[-1], e.shape[-1])
    a, e = (np.pad(x, [(0, 0), (0, 0), (0, count - x.shape[-1])]) for x in (a, e))
    same = (a == e).all(-1) | (equal_nan & np.isnan(a).any(-1) & np.isnan(e).any(-1))
    with np.errstate(all="ignore"):
        errors = np.nan_to_num(np.abs((a - e).sum(-1)), nan=np.inf, posinf=np.inf)
        sizes = np.nan_to_num(np.abs(e.sum(-1)), nan=0, posinf=0)
    return np.where(same, 0, errors).max(-1), sizes.max(-1)


def _in_fixed_scalar(data: object, layout: Layout) -> Tensor:
    """Data for an algebra that takes no other scalar, which must not be cut to fit."""
    t = creation.asarray(data, layout.algebra)
    if layout.has_integers:  # Its constructor has refused whatever does not fit.
        return t
    numbers = np.asarray(data)
    if numbers.dtype.kind == "f" and not layout.validates:
        given, held = numbers.reshape(-1), _exactly(t).sum(-1).reshape(-1)
        is_cut = np.isinf(held) != np.isinf(given) if layout.scalar.is_float else held != given
        if is_cut.any():
            raise AssertionError(f"{layout} cannot hold {given[is_cut][0]}")
    return t


def _holds_elements(data: object) -> bool:
    return any(map(_holds_elements, data)) if isinstance(data, list | tuple) else is_element(data)


def _as_tensor(data: object, other: object, is_expected: bool) -> Tensor:
    """Data read in the other side's algebra, and no less precisely than it is written."""
    if isinstance(data, GenTensor) or not isinstance(other, GenTensor):
        return creation.asarray(data)
    layout, scalar = other._layout, other._layout.scalar
    if has_subspace(layout.families) and _holds_elements(data):  # They may be of another one.
        layout = layout_for(wholes(layout.families), scalar)
    if scalar.objects:
        return creation.asarray(data, layout.algebra)
    if layout.families and layout.families[-1].scalar is not None:
        return _in_fixed_scalar(data, layout)
    widest = layout.over(promote(scalar, DoubleDouble.scalar_type))
    if scalar.is_float:
        return creation.asarray(data, (widest if scalar.wide else layout.over(FLOAT64)).algebra)
    if layout.validates:
        return creation.asarray(data, layout.algebra)
    t = creation.asarray(data, layout.bare if layout.families else None)
    # Integers beside a float or an infinity would round.
    return (
        creation.asarray(data, widest.algebra) if is_expected and t._layout.scalar.is_float else t
    )


def _are_several(actual: Any, expected: Any) -> bool:
    """Whether these are sequences of tensors, each with a scalar and a scale of its own."""
    if not all(isinstance(side, list | tuple) for side in (actual, expected)):
        return False
    return any(isinstance(x, GenTensor) for x in (*actual, *expected))


def _in_one_algebra(actual: Tensor, expected: Tensor) -> list[Tensor]:
    """Subspaces of one algebra are widened to the same fields. Each keeps its scalar."""
    __tracebackhide__ = True
    nestings = actual._layout.families, expected._layout.families
    if not are_alike(*nestings):
        refuse_namesakes(*nestings)
        raise AssertionError(f"the algebras differ: {actual._layout}, expected {expected._layout}")
    families = common(nestings)
    return [
        conversion.convert(t.detach(), layout_for(families, t._layout.scalar))
        for t in (actual, expected)
    ]


def _pair(actual: Tensor, expected: Tensor, number: int) -> tuple[tuple[int, ...], str]:
    """The index of an element, and two lines that show it on each side."""
    index = tuple(map(int, np.unravel_index(number, actual.shape)))
    return index, f"  actual:   {actual[index].item()!r}\n  expected: {expected[index].item()!r}"


def _check_integer_fields(actual: Tensor, expected: Tensor) -> None:
    __tracebackhide__ = True
    wanted = _integer_fields(expected)
    for name, values in _integer_fields(actual).items():
        if (unequal := values != wanted[name]).any():
            index, lines = _pair(actual, expected, int(unequal.argmax()))
            raise AssertionError(
                f"{unequal.sum()} of {actual.size} elements differ in the integer field {name}. "
                f"The first is at {index}:\n{lines}"
            )


def assert_close(
    actual: Any,
    expected: Any,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
) -> None:
    """Assert that two tensors have one algebra and shape, and are close.

    An element's error may be `atol + rtol * size`, where the error and the expected size are those
    of its largest component. Integer fields must be equal, whatever the tolerance. Subspaces of one
    algebra are compared by the names of their fields, and a field that one lacks is 0.

    Args:
        actual: A tensor on any device, or the data for one. Sequences of tensors are compared pair
            by pair.
        expected: Likewise. Plain data is read in the other side's algebra.
        rtol: The tolerance relative to each expected element. By default, three quarters of the
            digits of the less precise float scalar must agree, and exact scalars must be equal.
        atol: The absolute tolerance. With neither given, it is `rtol` times the largest expected
            size, which allows for cancellation whatever the scale of the data. With only `rtol`, it
            is 0. Give it to compare with a tensor of zeros.
        equal_nan: Whether NaN counts as equal to NaN.

    Raises:
        AssertionError: If they differ. The message shows the worst element.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> from gentensor.testing import assert_close
    >>> z = gt.tensor([[0.1 + 0.2, 1.0]], Complex)
    >>> assert_close(z, [[0.3, 1.0]])
    >>> assert_close(z, [[0.3, 1.01]], atol=0.1)
    """
    __tracebackhide__ = True
    for name, tolerance in (("rtol", rtol), ("atol", atol)):
        if tolerance is not None and not 0 <= tolerance < np.inf:
            raise ValueError(f"{name} must be finite and not negative, got {tolerance}")
    if _are_several(actual, expected):
        if len(actual) != len(expected):
            raise AssertionError(f"the lengths differ: {len(actual)}, expected {len(expected)}")
        for pair in zip(actual, expected, strict=True):
            assert_close(*pair, rtol=rtol, atol=atol, equal_nan=equal_nan)
        return
    actual, expected = _as_tensor(actual, expected, False), _as_tensor(expected, actual, True)
    actual, expected = _in_one_algebra(actual, expected)
    if actual.shape != expected.shape:
        raise AssertionError(f"the shapes differ: {actual.shape}, expected {expected.shape}")
    _check_integer_fields(actual, expected)
    errors, sizes = _errors(actual, expected, equal_nan)
    if rtol is None:
        epsilon = max(actual._layout.scalar.epsilon, expected._layout.scalar.epsilon)
        rtol = epsilon**0.75 if actual._layout.scalar.is_float else 0.0
        atol = rtol * sizes.max(initial=0) if atol is None else atol
    with np.errstate(all="ignore"):
        excess = np.where(np.isinf(errors), np.inf, errors - ((atol or 0) + rtol * sizes))
    if (excess > 0).any():
        worst = int(excess.argmax())
        index, lines = _pair(actual, expected, worst)
        raise AssertionError(
            f"{(excess > 0).sum()} of {actual.size} elements differ by more than rtol={rtol:.2g}, "
            f"atol={atol or 0:.2g}. The worst, at {index}, is off by {errors[worst]:.3g}:\n"
            f"{lines}"
        )
