"""Interval arithmetic."""

import math
import operator
from collections.abc import Callable
from fractions import Fraction
from functools import cache, reduce
from numbers import Number
from typing import Any, Self, TypeVar

from gentensor.algebras import protocol as gt
from gentensor.algebras.interval_functions import RANGES, angles, powers, sizes
from gentensor.algebras.interval_rounding import (
    WHOLE_LINE,
    Bounds,
    choose,
    hull,
    product,
    quotient,
    root,
    total,
)
from gentensor.algebras.toolkit import Value

_LAWS = gt.laws.additive_monoid | gt.laws.multiplicative_identities
_LAWS |= gt.laws.associative_multiplication | gt.laws.commutative_multiplication

_NO_REALS = "an Interval holds real numbers, so it cannot be [inf, inf] or [-inf, -inf], or NaN"

_BY_PRODUCTS = range(-1, 4)
"""The exponents for which the roundings of the products add up to only a few ulps."""

J = TypeVar("J", bound="Interval")


class Interval(gt.Algebra[gt.Scalar], laws=_LAWS):
    """All reals from lo to hi. A result holds every value that the operands could give.

    The ends of a sum, product, quotient or root are rounded outward, and only when they are not
    exact. Those of the other functions are within a few ulps. The product does not distribute over
    the sum, and intervals have no `<`.

    Args:
        lo: The lower end, which may be -inf.
        hi: The upper end, which may be inf.

    Raises:
        ValueError: If the interval would be empty: for `lo > hi`, NaN, or two equal infinities.

    >>> from gentensor.algebras import Interval
    >>> Interval(-1.0, 2.0) ** 2
    Interval(0, 4.0)
    >>> Interval(1.0, 2.0) / Interval(0.0, 4.0)
    Interval(0.25, inf)
    """

    lo: gt.Scalar
    hi: gt.Scalar
    zero, one = (0, 0), (1, 1)
    rounding = (-1, +1)

    def __post_init__(self) -> None:
        holds_reals = (self.lo < math.inf) & (self.hi > -math.inf)
        lo = gt.require(self.lo, self.lo <= self.hi, "an Interval needs lo <= hi, and no NaN")
        self.set_fields(gt.require(lo, holds_reals, _NO_REALS), self.hi)

    @classmethod
    def from_real(cls, value: object) -> Self:
        """The interval that holds just one finite number."""
        value = gt.require(value, gt.isfinite(value), _NO_REALS)
        return cls.unchecked(value, value)

    @classmethod
    def example(cls, *numbers: gt.Scalar) -> Self:
        """The interval between two numbers in either order."""
        return cls.unchecked(*[gt.minimum(*numbers), gt.maximum(*numbers)])

    def _meet_scalar(self, scalar: object, name: str, reflected: bool) -> object:
        """A matrix product cannot raise, so a traced real that is not finite gives the line."""
        if isinstance(scalar, Number | gt.Algebra):
            return super()._meet_scalar(scalar, name, reflected)
        result = super()._meet_scalar(self.unchecked(scalar, scalar), name, reflected)
        return gt.where(gt.isfinite(scalar), result, self.unchecked(*WHOLE_LINE))

    @property
    def _ends(self) -> Bounds:
        return self.lo, self.hi

    def __add__(self, other: Self) -> Self:
        return self.unchecked(total(self.lo, other.lo)[0], total(self.hi, other.hi)[1])

    def __neg__(self) -> Self:
        return self.unchecked(-self.hi, -self.lo)

    def __mul__(self, other: Self) -> Self:
        return self.unchecked(*hull(product(a, b) for a in self._ends for b in other._ends))

    def __truediv__(self, other: Self) -> Self:
        """The quotients by all divisors but 0. By [0, 0], which has no other, it is the line."""
        # An end at 0 gives way to the other end, and then the result is extended to infinity.
        lo, hi = other._ends
        stand_in = gt.where(lo != 0, lo, gt.where(hi != 0, hi, 1))
        ends = stand_in, gt.where(hi != 0, hi, stand_in)
        low, high = hull(quotient(a, b) for a in self._ends for b in ends)
        from_above, from_below = (lo <= 0) & (hi > 0), (lo < 0) & (hi >= 0)
        falls = (from_above & (self.lo < 0)) | (from_below & (self.hi > 0))
        rises = (from_above & (self.hi > 0)) | (from_below & (self.lo < 0))
        bounds = gt.where(falls, -math.inf, low), gt.where(rises, math.inf, high)
        return self.unchecked(*choose((lo == 0) & (hi == 0), WHOLE_LINE, bounds))

    def __abs__(self) -> Self:
        return self.unchecked(*sizes(self.lo, self.hi))

    def power(self, exponent: object) -> Self:
        """`self ** exponent`. Unless that is one whole number, the negative part is left out."""
        if isinstance(exponent, Interval):
            is_point = exponent.lo == exponent.hi
            parity = _parity(gt.where(is_point, exponent.lo, 0.5))
            return _power(self, exponent, parity)
        return _power(self, self.from_real(exponent), _parity(exponent))

    def integer_power(self, n: int) -> Self:
        """Tighter than a product, whose factors would vary apart. Rational ends stay exact."""
        is_exact = all(isinstance(end, int | Fraction) for end in self._ends)
        if n not in _BY_PRODUCTS and not is_exact:
            return _large_power(n % 2)(self, self.from_real(n))
        if n < 0:
            return self.integer_power(-n).inverse()
        if n < 2:
            return self if n else self.unchecked(1, 1)
        lo, hi = self._ends if n % 2 else sizes(self.lo, self.hi)
        if is_exact:
            return self.unchecked(lo**n, hi**n)
        low, high = (reduce(operator.mul, [self.unchecked(end, end)] * n) for end in (lo, hi))
        # A product that underflows is rounded to both sides of 0.
        return self.unchecked(
            gt.where(lo >= 0, gt.maximum(low.lo, 0), low.lo),
            gt.where(hi <= 0, gt.minimum(high.hi, 0), high.hi),
        )

    @gt.floating_point
    def sqrt(self) -> Self:
        """The roots of the part that is not negative."""
        roots = self.unchecked(root(gt.maximum(self.lo, 0))[0], root(self.hi)[1])
        checked: Self = gt.require(roots, self.hi >= 0, "a negative Interval has no square root")
        return checked

    def analytic(self, function: Callable[..., object]) -> Self:
        """Bounds on an elementary function, such as `gt.sin`, over this interval."""
        return _range_of(function)(self)

    @gt.in_float64
    def atan2(self, x: Self) -> Self:
        """Bounds on the angles of the points whose y is in this interval, and whose x is in x."""
        return self.unchecked(*angles(self._ends, x._ends))

    def maximum(self, other: Self) -> Self:
        """The interval of the greater of a number from each."""
        return self._fieldwise(gt.maximum, other)

    def minimum(self, other: Self) -> Self:
        """The interval of the lesser of a number from each."""
        return self._fieldwise(gt.minimum, other)

    def sign(self) -> Self:
        """The interval from the sign of `lo` to that of `hi`."""
        return self._fieldwise(gt.sign)

    def conj(self) -> Self:
        """The interval itself, since its numbers are real."""
        return self

    def normalize(self) -> Self:
        """The same as `sign`."""
        return self.sign()

    @classmethod
    def slope(cls, function: Callable[..., object], place: int, *operands: Any) -> Any:
        """For dual numbers: bounds on a function's derivative by the operand at `place`."""
        if function in _SLOPES:
            return _SLOPES[function](*operands)
        if function not in _PARTIAL_SLOPES:
            raise gt.AlgebraError(f"Interval has no bounds on the derivative of {function!r}")
        one = cls.from_real(1)  # It makes an interval of a real operand.
        return _PARTIAL_SLOPES[function][place](*(x * one for x in operands))


@cache
def _range_of(function: Callable[..., object]) -> Callable[[J], J]:
    if function not in RANGES:
        raise gt.AlgebraError(f"Interval knows the range of no function such as {function!r}")
    return gt.in_float64(lambda x: x.unchecked(*RANGES[function](x.lo, x.hi)))


def _parity(n: Any) -> Value:
    """0 for an even number, 1 for an odd one, and else 1/2."""
    parity: Value = gt.where(gt.floor(n) == n, gt.where(n % 2 == 0, 0, 1), 0.5)
    return parity


@gt.in_float64
def _power(x: J, y: Interval, parity: Value) -> J:
    return x.unchecked(*powers(x._ends, y._ends, parity == 0, parity == 1))


@cache
def _large_power(parity: int) -> Callable[[J, Interval], J]:
    return gt.in_float64(
        lambda x, n: x.unchecked(*powers(x._ends, n._ends, not parity, parity > 0))
    )


def _log(n: int) -> Interval[float]:
    return Interval(math.nextafter(math.log(n), 0), math.nextafter(math.log(n), math.inf))


_TWO_OVER_ROOT_OF_PI = Interval(1.1283791670955123, 1.1283791670955128)

_SLOPES: dict[Callable[..., object], Callable[[Value], Value]] = {
    gt.sqrt: lambda x: 0.5 / gt.sqrt(x),
    gt.cbrt: lambda x: 1 / (3 * gt.cbrt(x) ** 2),
    gt.exp: gt.exp,
    gt.exp2: lambda x: gt.exp2(x) * _log(2),
    gt.expm1: gt.exp,
    gt.log: lambda x: 1 / x,
    gt.log2: lambda x: 1 / x / _log(2),
    gt.log10: lambda x: 1 / x / _log(10),
    gt.log1p: lambda x: 1 / (x + 1),
    gt.sin: gt.cos,
    gt.cos: lambda x: -gt.sin(x),
    gt.tan: lambda x: gt.tan(x) ** 2 + 1,
    gt.asin: lambda x: 1 / gt.sqrt(1 - x**2),
    gt.acos: lambda x: -1 / gt.sqrt(1 - x**2),
    gt.atan: lambda x: 1 / (x**2 + 1),
    gt.sinh: gt.cosh,
    gt.cosh: gt.sinh,
    gt.tanh: lambda x: (1 / gt.cosh(x)) ** 2,
    gt.asinh: lambda x: 1 / gt.sqrt(x**2 + 1),
    gt.acosh: lambda x: 1 / gt.sqrt(x**2 - 1),
    gt.atanh: lambda x: 1 / (1 - x**2),
    gt.erf: lambda x: gt.exp(-(x**2)) * _TWO_OVER_ROOT_OF_PI,
}


def _step(x: Value) -> Value:
    """The share of a maximum's slope that goes to the operand that leads by x."""
    return (gt.sign(x) + 1) / 2


_TINY = Interval(0.0, math.ulp(0.0))
"""It keeps a logarithm in its domain, for a constant exponent of a base that is not positive."""

_PARTIAL_SLOPES: dict[Callable[..., object], tuple[Callable[[Value, Value], Value], ...]] = {
    operator.pow: (
        lambda x, y: x ** (y - 1) * y,
        lambda x, y: x**y * gt.log(gt.maximum(abs(x), _TINY)),
    ),
    gt.atan2: (lambda y, x: x / (x**2 + y**2), lambda y, x: -y / (x**2 + y**2)),
    gt.maximum: (lambda a, b: _step(a - b), lambda a, b: _step(b - a)),
    gt.minimum: (lambda a, b: _step(b - a), lambda a, b: _step(a - b)),
}
