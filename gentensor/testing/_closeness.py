"""Compares tensors within a tolerance."""

from __future__ import annotations

from typing import Any

import numpy as np

from gentensor._core.tensor import GenTensor, Tensor
from gentensor._ops import conversion, creation
from gentensor.kernels.scalars import FLOAT64, promote


def _limbs(t: Tensor) -> np.ndarray[Any, Any]:
    """The stored scalars on the host, as (element, component, limb)."""
    layout = t._layout
    return t._device.download(t._array).reshape(t.size, layout.width, layout.scalar.limbs)


def _errors(actual: Tensor, expected: Tensor, equal_nan: bool) -> tuple[Any, Any]:
    """For each element, its largest error and its largest finite expected component."""
    common = actual._layout.over(promote(actual._layout.scalar, expected._layout.scalar))
    scalars = actual._layout.scalar, expected._layout.scalar
    if not any(x.is_float or x.objects for x in scalars) and not common.infinities:
        # No machine type holds every difference of two integers.
        a, e = (_limbs(t)[..., 0].astype(object) for t in (actual, expected))
        return abs(a - e).astype(np.float64).max(-1), abs(e).astype(np.float64).max(-1)
    a, e = (_limbs(conversion.convert(t.detach().to("cpu"), common)) for t in (actual, expected))
    same = (a == e).all(-1) | (equal_nan & (a != a).any(-1) & (e != e).any(-1))
    if common.scalar.objects:
        return np.where(same, 0, np.inf).max(-1), np.zeros(len(a))
    a, e = a.astype(np.float64), e.astype(np.float64)
    with np.errstate(all="ignore"):
        errors = np.nan_to_num(np.abs((a - e).sum(-1)), nan=np.inf, posinf=np.inf)
    # Integers that differ may round to one float.
    errors = np.where(same, 0, errors if common.scalar.is_float else np.maximum(errors, 1))
    return errors.max(-1), np.nan_to_num(np.abs(e[..., 0]), nan=0, posinf=0).max(-1)


def _as_tensor(data: Any, other: Any) -> Tensor:
    """Data read in the other side's algebra, and no less precisely than it is written."""
    if isinstance(data, GenTensor) or not isinstance(other, GenTensor):
        return creation.asarray(data)
    layout = other._layout
    if layout.scalar.objects:
        return creation.asarray(data, layout.algebra)
    if layout.scalar.is_float:
        return creation.asarray(data, layout.over(promote(layout.scalar, FLOAT64)).algebra)
    if layout.validates:
        return creation.asarray(data, layout.algebra)
    return creation.asarray(data, layout.families[0] if layout.families else None)


def assert_close(
    actual: Any,
    expected: Any,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
) -> None:
    """Raise `AssertionError` unless the two have one algebra and shape, and are close.

    Either may be a tensor, on any device, or the data for one. An element's error may be
    `atol + rtol * size`, where error and size are those of its largest component.

    `rtol` defaults to three quarters of the digits of the less precise float scalar, and to 0
    for exact ones. With neither given, `atol` is `rtol` times the largest expected size, which
    allows for cancellation whatever the scale of the data.
    """
    __tracebackhide__ = True
    for name, tolerance in (("rtol", rtol), ("atol", atol)):
        if tolerance is not None and not 0 <= tolerance < np.inf:
            raise ValueError(f"{name} must be finite and not negative, got {tolerance}")
    actual, expected = _as_tensor(actual, expected), _as_tensor(expected, actual)
    if actual._layout.families != expected._layout.families:
        raise AssertionError(f"the algebras differ: {actual._layout}, expected {expected._layout}")
    if actual.shape != expected.shape:
        raise AssertionError(f"the shapes differ: {actual.shape}, expected {expected.shape}")
    errors, sizes = _errors(actual, expected, equal_nan)
    if rtol is None:
        epsilon = max(actual._layout.scalar.epsilon, expected._layout.scalar.epsilon)
        rtol = epsilon**0.75 if actual._layout.scalar.is_float else 0.0
        atol = rtol * sizes.max(initial=0) if atol is None else atol
    excess = errors - ((atol or 0) + rtol * sizes)
    if (excess > 0).any():
        worst = int(excess.argmax())
        index = tuple(map(int, np.unravel_index(worst, actual.shape)))
        raise AssertionError(
            f"{(excess > 0).sum()} of {actual.size} elements differ by more than rtol={rtol:.2g}, "
            f"atol={atol or 0:.2g}. The worst, at {index}, is off by {errors[worst]:.3g}:\n"
            f"  actual:   {actual[index].item()!r}\n  expected: {expected[index].item()!r}"
        )
