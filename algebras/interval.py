"""Interval arithmetic."""

import math
from functools import reduce
from typing import Any, Self

from gentensor.algebras import protocol as gt
from gentensor.algebras.double_word import two_sum

Bounds = tuple[Any, Any]

_LAWS = gt.laws.additive_monoid | gt.laws.multiplicative_identities
_LAWS |= gt.laws.associative_multiplication | gt.laws.commutative_multiplication


def _bounds(rounded: Any, error: Any) -> Bounds:
    """The floats around `rounded + error`. A NaN error is of unknown sign."""
    return (
        gt.where(error >= 0, rounded, -gt.next_up(-rounded)),
        gt.where(error <= 0, rounded, gt.next_up(rounded)),
    )


def _unless_tiny(error: Any, size: Any, exact: Any) -> Any:
    """The error of a product of this size may have underflowed, unless it is known to be exact."""
    return gt.where(exact, 0, gt.where(size * 2.0**-106 == 0, math.nan, error))


def _product(a: Any, b: Any) -> Bounds:
    vanishes = (a == 0) | (b == 0)  # An infinite end is never reached, so 0 times it is 0.
    product = gt.where(vanishes, 0, a * b)
    return _bounds(product, _unless_tiny(gt.fma(a, b, -product), product, vanishes))


def _quotient(a: Any, b: Any) -> Bounds:
    vanishes = (a == 0) | (abs(b) == math.inf)
    quotient = gt.where(vanishes, 0, a / b)
    rest = gt.fma(-quotient, b, a)
    return _bounds(quotient, _unless_tiny(gt.where(b < 0, -rest, rest), a, vanishes))


def _root(x: Any) -> Bounds:
    root = gt.sqrt(x)
    return _bounds(root, _unless_tiny(gt.fma(-root, root, x), x, x == 0))


class Interval(gt.Algebra[gt.Scalar], laws=_LAWS):
    """All reals from lo to hi. A result holds every value that the operands could give.

    Ends are rounded outward, and only when they are not exact. Dividing by an interval that holds
    0 gives the whole line. The product does not distribute over the sum.
    """

    lo: gt.Scalar
    hi: gt.Scalar
    zero, one = (0, 0), (1, 1)
    rounding = (-1, +1)

    def __post_init__(self) -> None:
        message = "an Interval needs lo <= hi"
        self.set_fields(gt.require(self.lo, self.lo <= self.hi, message), self.hi)

    @classmethod
    def from_real(cls, value: Any) -> Self:
        return cls.unchecked(value, value)

    @classmethod
    def example(cls, *numbers: Any) -> Self:
        return cls.unchecked(*[gt.minimum(*numbers), gt.maximum(*numbers)])

    def _hull(self, bounds: list[Bounds]) -> Self:
        lows, highs = zip(*bounds, strict=True)
        return self.unchecked(reduce(gt.minimum, lows), reduce(gt.maximum, highs))

    def __add__(self, other: Self) -> Self:
        low, high = _bounds(*two_sum(self.lo, other.lo)), _bounds(*two_sum(self.hi, other.hi))
        return self.unchecked(low[0], high[1])

    def __neg__(self) -> Self:
        return self.unchecked(-self.hi, -self.lo)

    def __mul__(self, other: Self) -> Self:
        return self._hull(
            [_product(a, b) for a in (self.lo, self.hi) for b in (other.lo, other.hi)]
        )

    def __truediv__(self, other: Self) -> Self:
        holds_zero = (other.lo <= 0) & (other.hi >= 0)
        ends = [gt.where(holds_zero, 1, b) for b in (other.lo, other.hi)]
        quotient = self._hull([_quotient(a, b) for a in (self.lo, self.hi) for b in ends])
        return gt.where(holds_zero, self.unchecked(-math.inf, math.inf), quotient)  # type: ignore[no-any-return]

    @gt.floating_point
    def sqrt(self) -> Self:
        """The roots of the part that is not negative."""
        root = self.unchecked(_root(gt.maximum(self.lo, 0))[0], _root(self.hi)[1])
        return gt.require(root, self.hi >= 0, "a negative Interval has no square root")  # type: ignore[no-any-return]

    def conj(self) -> Self:
        return self
