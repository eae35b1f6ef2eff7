"""Integer powers: by repeated squaring, and when that is accurate enough.

Each squaring doubles the relative error so far, so `x ** n` loses up to n / 2 units in the last
place. Large powers of floats are taken in a wider type, or by the `pow` function.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Protocol, Self, SupportsIndex, TypeVar

import numpy as np

from gentensor.kernels.scalar.scalars import FLOAT32, ScalarType


class _Multiplies(Protocol):
    def __mul__(self, other: Self, /) -> Self: ...


T = TypeVar("T", bound=_Multiplies)

BY_PRODUCTS = range(-2, 5)
"""The exponents for which squaring in a float's own type stays within two ulps."""

_MOST_FOR_WIDE = 128
"""Up to here a double word is squared, which keeps every power exact that it can hold."""


def by_squaring(
    base: T,
    exponent: SupportsIndex,
    one: Callable[[], T],
    inverse: Callable[[], T],
    times: Callable[[T, T], T] = operator.mul,
) -> T:
    """An integer power of anything that multiplies."""
    exponent = operator.index(exponent)
    if exponent == 0:
        return one()
    factor = base if exponent > 0 else inverse()
    result = factor
    for bit in f"{abs(exponent):b}"[1:]:
        result = times(result, result)
        if bit == "1":
            result = times(result, factor)
    return result


def exact_integers(scalar: ScalarType) -> int:
    """The size up to which one limb of a float holds every integer."""
    return 1 << (int(np.finfo(scalar.dtype).nmant) + 1)


def needs_float64(scalar: ScalarType, exponent: int) -> bool:
    """Whether squaring loses digits of this scalar, but would lose none of them in float64."""
    is_moderate = abs(exponent) < exact_integers(FLOAT32)
    return scalar is FLOAT32 and exponent not in BY_PRODUCTS and is_moderate


def has_pow(scalar: ScalarType, exponent: int) -> bool:
    """Whether the `pow` function may stand for this power of a real."""
    return scalar.is_float and not (scalar.wide and abs(exponent) <= _MOST_FOR_WIDE)
