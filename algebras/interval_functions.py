"""The ranges of the elementary functions over an interval, from and to its two float64 ends.

As in IEEE 1788, a function sees only the part of an interval that lies in its domain. There is no
empty interval, so where no part does, that is an error.
"""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass

from gentensor.algebras import protocol as gt
from gentensor.algebras.interval_rounding import (
    WHOLE_LINE,
    Bounds,
    choose,
    evaluated,
    hull,
    product,
    quotient,
)
from gentensor.algebras.toolkit import Condition, Value

_SQUARED_BITS = 6
"""A whole power with an exponent of so many bits is also multiplied out, which can be exact."""


def sizes(lo: Value, hi: Value) -> Bounds:
    """The least and the greatest absolute value."""
    return gt.where(lo > 0, lo, gt.where(hi < 0, -hi, 0)), gt.maximum(abs(lo), abs(hi))


def _within(bounds: Bounds, limits: Bounds) -> Bounds:
    return gt.maximum(bounds[0], limits[0]), gt.minimum(bounds[1], limits[1])


def _required(bounds: Bounds, condition: Condition, message: str) -> Bounds:
    return gt.require(bounds[0], condition, message), gt.require(bounds[1], condition, message)


@dataclass(frozen=True)
class _Monotone:
    """A function that only rises or only falls. Its value at `anchor` is exactly `at_anchor`."""

    function: Callable[[Value], Value]
    anchor: int = 0
    at_anchor: int = 0
    domain: Bounds = WHOLE_LINE
    is_open: bool = False
    values: Bounds = WHOLE_LINE
    falls: bool = False

    def __call__(self, lo: Value, hi: Value) -> Bounds:
        least, most = _within((lo, hi), self.domain)
        if self.falls:
            least, most = most, least
        bounds = _within((self._at(least)[0], self._at(most)[1]), self.values)
        if self.domain == WHOLE_LINE:
            return bounds
        below = operator.lt if self.is_open else operator.le
        meets = below(self.domain[0], hi) & below(lo, self.domain[1])
        message = f"an Interval lies wholly outside the domain of {self.function.__name__}"
        return _required(bounds, meets, message)

    def _at(self, x: Value) -> Bounds:
        above, below = x >= self.anchor, x <= self.anchor
        if self.falls:
            above, below = below, above
        low, high = evaluated(self.function, x)
        return (
            gt.where(above, gt.maximum(low, self.at_anchor), low),
            gt.where(below, gt.minimum(high, self.at_anchor), high),
        )


def _cosh(lo: Value, hi: Value) -> Bounds:
    return _Monotone(gt.cosh, at_anchor=1)(*sizes(lo, hi))


def _quadrant(x: Value) -> Value:
    """0 to 3. The sine and cosine have small relative errors, so their signs are always right."""
    sine, cosine = gt.sin(x), gt.cos(x)
    quadrant: Value = gt.where(
        sine >= 0, gt.where(cosine > 0, 0.0, 1.0), gt.where(cosine < 0, 2.0, 3.0)
    )
    return quadrant


def _passes(lo: Value, hi: Value, quadrant: int) -> Condition:
    """Whether the interval passes an angle at which this quadrant begins."""
    first = _quadrant(lo)
    steps, needed = _quadrant(hi) - first, quadrant - first
    steps, needed = gt.where(steps < 0, steps + 4, steps), gt.where(needed > 0, needed, needed + 4)
    # The width is within one quarter turn of `steps` of them, or else a whole turn more.
    return (needed <= steps) | (hi - lo > (steps + 2) * (math.pi / 2))


def _wave(
    function: Callable[[Value], Value], at_zero: int, peak: int, lo: Value, hi: Value
) -> Bounds:
    """The sine or the cosine, which is 1 where the quadrant `peak` begins."""
    ends = hull(choose(x == 0, (at_zero, at_zero), evaluated(function, x)) for x in (lo, hi))
    low, high = _within(ends, (-1, 1))
    return gt.where(_passes(lo, hi, peak + 2), -1, low), gt.where(_passes(lo, hi, peak), 1, high)


def _tan(lo: Value, hi: Value) -> Bounds:
    low = gt.where(lo == 0, 0, evaluated(gt.tan, lo)[0])
    high = gt.where(hi == 0, 0, evaluated(gt.tan, hi)[1])
    return choose(_passes(lo, hi, 1) | _passes(lo, hi, 3), WHOLE_LINE, (low, high))


_POSITIVE, _UNIT = (0, math.inf), (-1, 1)
_MONOTONE = (
    *(_Monotone(f) for f in (gt.sinh, gt.asinh, gt.atan, gt.cbrt)),
    *(_Monotone(f, at_anchor=1, values=_POSITIVE) for f in (gt.exp, gt.exp2)),
    *(_Monotone(f, anchor=1, domain=_POSITIVE, is_open=True) for f in (gt.log, gt.log2, gt.log10)),
    _Monotone(gt.expm1, values=(-1, math.inf)),
    _Monotone(gt.log1p, domain=(-1, math.inf), is_open=True),
    *(_Monotone(f, values=_UNIT) for f in (gt.tanh, gt.erf)),
    _Monotone(gt.asin, domain=_UNIT),
    _Monotone(gt.acos, anchor=1, domain=_UNIT, falls=True),
    _Monotone(gt.acosh, anchor=1, domain=(1, math.inf)),
    _Monotone(gt.atanh, domain=_UNIT, is_open=True),
)
RANGES: dict[Callable[..., object], Callable[[Value, Value], Bounds]] = {
    **{monotone.function: monotone for monotone in _MONOTONE},
    gt.cosh: _cosh,
    gt.sin: lambda lo, hi: _wave(gt.sin, 0, 1, lo, hi),
    gt.cos: lambda lo, hi: _wave(gt.cos, 1, 0, lo, hi),
    gt.tan: _tan,
}


def _angle(y: Value, x: Value) -> Bounds:
    """That of one corner. The origin has none, and adds nothing to a hull."""
    bounds = evaluated(gt.atan2, gt.where(y == 0, 0, y), x)
    return choose((y == 0) & (x >= 0), choose(x == 0, (math.inf, -math.inf), (0, 0)), bounds)


def angles(y: Bounds, x: Bounds) -> Bounds:
    """The range of `atan2` over a box."""
    half_turn = math.nextafter(math.pi, math.inf)
    corners = _within(hull(_angle(a, b) for a in y for b in x), (-half_turn, half_turn))
    crosses_cut = (x[0] < 0) & (y[0] < 0) & (y[1] >= 0)
    has_angle = (x[0] < 0) | (x[1] > 0) | (y[0] < 0) | (y[1] > 0)
    bounds = choose(crosses_cut, (-half_turn, half_turn), corners)
    return _required(bounds, has_angle, "atan2 of two Intervals that hold only 0 has no value")


def _multiplied_out(size: Value, exponent: Value) -> Bounds:
    """Bounds on a whole power by repeated squaring. They say nothing for any other exponent."""
    low: Value = 1
    high: Value = 1
    rest = abs(exponent)
    for bit in reversed(range(_SQUARED_BITS)):
        is_set = rest >= 2**bit
        rest, factor = gt.where(is_set, rest - 2**bit, rest), gt.where(is_set, size, 1)
        low = gt.maximum(product(product(low, low)[0], factor)[0], 0)
        high = product(product(high, high)[1], factor)[1]
    inverse = quotient(1, high)[0], gt.where(low == 0, math.inf, quotient(1, low)[1])
    return choose(rest == 0, choose(exponent < 0, inverse, (low, high)), _POSITIVE)


def _size_to_the(size: Value, exponent: Value) -> Bounds:
    bounds = _within(evaluated(operator.pow, size, exponent), _multiplied_out(size, exponent))
    grows = ((size >= 1) & (exponent >= 0)) | ((size <= 1) & (exponent <= 0))
    shrinks = ((size <= 1) & (exponent >= 0)) | ((size >= 1) & (exponent <= 0))
    vanishes = ((size == 0) & (exponent > 0)) | ((size == math.inf) & (exponent < 0))
    limits = gt.where(grows, 1, 0), gt.where(vanishes, 0, gt.where(shrinks, 1, math.inf))
    return _within(bounds, limits)


def powers(base: Bounds, exponent: Bounds, is_even: Condition, is_odd: Condition) -> Bounds:
    """The range of `x ** y`. Unless y is one whole number, it is over the x that are not negative.

    The parity is given apart, because a large integer lies between two floats.
    """
    lo, hi = base
    ends = choose(is_odd, base, choose(is_even, sizes(lo, hi), (gt.maximum(lo, 0), hi)))
    is_negative = is_odd & (lo < 0), is_odd & (lo < 0) & (hi <= 0)
    corners = []
    for end, flips in zip(ends, is_negative, strict=True):
        low, high = hull(_size_to_the(abs(end), y) for y in exponent)
        corners.append(choose(flips, (-high, -low), (low, high)))
    around_pole = (is_odd & (lo < 0) & (hi > 0)) | ((ends[0] == 0) & (ends[1] == 0))
    bounds = choose(around_pole & (exponent[1] < 0), WHOLE_LINE, hull(corners))
    if isinstance(is_odd, bool):
        return bounds
    message = "a negative Interval has powers only for an exponent that is one whole number"
    return _required(bounds, is_even | is_odd | (hi >= 0), message)
