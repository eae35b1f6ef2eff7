"""Floats below and above the true result of an operation on floats."""

import math
import sys
from collections.abc import Callable, Iterable
from functools import reduce
from typing import TypeAlias

from gentensor.algebras import protocol as gt
from gentensor.algebras.double_word import two_sum
from gentensor.algebras.toolkit import Condition, Value

Bounds: TypeAlias = tuple[Value, Value]
"""A lower and an upper bound: numbers, or traced ones."""

WHOLE_LINE = (-math.inf, math.inf)

_USUAL_ULPS = 2
_MOST_ULPS: dict[Callable[..., object], int] = {
    gt.exp: 1,
    gt.exp2: 1,
    gt.expm1: 1,
    gt.log: 1,
    gt.log1p: 1,
    gt.asinh: 3,
    gt.acosh: 3,
    gt.cbrt: 4,
}
"""How far a float64 function may be from the correctly rounded value: the most of any back end.

- CUDA: the table of double-precision functions in the CUDA C++ Programming Guide has 3 for `asinh`
  and `acosh`, 1 for the exponentials and logarithms, and at most 2 for the others.
- The CPU: our polynomials are within 1 ulp, which tests/kernels/lowering/test_elementary.py checks.
- Lone elements use NumPy, whose validation sets allow 2 for `cbrt` and `tanh`, and else 1.
- NumPy on some processors, and the emulator, call the C library. glibc's `libm-test-ulps` has 4 for
  `cbrt`, and up to 2 for the hyperbolic functions, their inverses, `log2` and `log10`.
"""


def hull(parts: Iterable[Bounds]) -> Bounds:
    lows, highs = zip(*parts, strict=True)
    return reduce(gt.minimum, lows), reduce(gt.maximum, highs)


def choose(condition: Condition, first: Bounds, second: Bounds) -> Bounds:
    return gt.where(condition, first[0], second[0]), gt.where(condition, first[1], second[1])


def _around(rounded: Value, error: Value) -> Bounds:
    """The floats around `rounded + error`. A NaN error is of unknown sign."""
    return (
        gt.where(error >= 0, rounded, -gt.next_up(-rounded)),
        gt.where(error <= 0, rounded, gt.next_up(rounded)),
    )


def _unless_tiny(error: Value, size: Value, exact: Condition) -> Value:
    """The error of a product of this size may have underflowed, unless it is known to be exact."""
    is_tiny: Condition = size * 2.0**-106 == 0
    return gt.where(exact, 0, gt.where(is_tiny, math.nan, error))


def total(a: Value, b: Value) -> Bounds:
    return _around(*two_sum(a, b))


def product(a: Value, b: Value) -> Bounds:
    vanishes = (a == 0) | (b == 0)  # An infinite end is never reached, so 0 times it is 0.
    rounded = gt.where(vanishes, 0, a * b)
    return _around(rounded, _unless_tiny(gt.fma(a, b, -rounded), rounded, vanishes))


def quotient(a: Value, b: Value) -> Bounds:
    """For a divisor that is not 0."""
    vanishes = (a == 0) | (abs(b) == math.inf)
    rounded = gt.where(vanishes, 0, a / b)
    rest = gt.fma(-rounded, b, a)
    return _around(rounded, _unless_tiny(gt.where(b < 0, -rest, rest), a, vanishes))


def root(x: Value) -> Bounds:
    rounded = gt.sqrt(x)
    return _around(rounded, _unless_tiny(gt.fma(-rounded, rounded, x), x, x == 0))


def evaluated(function: Callable[..., Value], *operands: Value) -> Bounds:
    """Bounds on an elementary function of float64 operands, whichever back end computes it."""
    value, largest = function(*operands), sys.float_info.max
    # Just below a power of two, the true value may lie above it, where an ulp is twice as large.
    size = gt.minimum(abs(value) * (1 + 2.0**-49), 2.0**1023)
    ulps = _MOST_ULPS.get(function, _USUAL_ULPS) + 1  # One more covers the correct rounding.
    margin = ulps * (gt.next_up(size) - size)
    return gt.minimum(value, largest) - margin, gt.maximum(value, -largest) + margin
